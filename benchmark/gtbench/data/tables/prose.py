"""Columns of dates, and of free text. Each function takes a column's distinct texts."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

MOST_WORDS = 500
MONTH = r"^(0?[1-9]|1[0-2])\.(19|20)\d\d$"  # such as 01.2019, which would pass for a number


def readings_as_times(texts: list[str]) -> list[np.ndarray]:
    """Days since 1970, with NaN for what is no date: one array, or two where day and month can change places.

    There is none unless nearly all are dates.
    """
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(text, dayfirst) for text in texts[:20] for dayfirst in (False, True)]
    layouts = ["ISO8601", "%m.%Y", "%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y"]
    readings = []
    for layout in dict.fromkeys([*layouts, *(one for one in guesses if one and not one.startswith("%Y-%d"))]):
        if pd.to_datetime(texts[:50], format=layout, errors="coerce", utc=True).notna().mean() > 0.3:
            times = pd.to_datetime(texts, format=layout, errors="coerce", utc=True)
            readings.append(((times - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float))
    most = max((np.isfinite(one).sum() for one in readings), default=0)
    best = [one for one in readings if np.isfinite(one).sum() == most >= 0.9 * len(texts)]
    return best[:1] + [one for one in best if not np.array_equal(one, best[0], equal_nan=True)][:1]


def common_words(texts: list[str], repeats: np.ndarray) -> list[np.ndarray]:
    """For each of the commonest words, which texts have it. A word needs two rows, and must be missing from one.

    Counts are exact, so the graph and its hash are the same on every machine.
    """
    from sklearn.feature_extraction.text import CountVectorizer

    if not any(re.search(r"\w", text) for text in texts):
        return []
    # Chinese and Japanese have no spaces, so each of their characters counts as a word.
    pattern = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+"
    present = CountVectorizer(binary=True, token_pattern=pattern).fit_transform(texts).tocsc()
    rows = repeats @ present
    useful = np.flatnonzero((rows >= 2) & (rows < repeats.sum()))
    kept = np.sort(useful[np.argsort(-rows[useful], kind="stable")[:MOST_WORDS]])
    return [present[:, [word]].toarray().ravel().astype(bool) for word in kept]
