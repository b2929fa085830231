"""From columns of text to numeric features."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gtbench._messages import GtbenchError, notice, plural
from gtbench.data.tables.numbers import MARKS, VECTOR, readings_of, vectors_of
from gtbench.data.tables.table import Table, distinct, flags, matches

MISSING = {"", "na", "n/a", "nan", "null", "none", "nil", "?", "-", "--", "–", "—", ".", "#n/a", "<na>", "\\n"}
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0}
MAX_CATEGORIES = 100
_SCALE_RATIO = 100  # between the columns' sizes, beyond which they are standardised
_MISSING = pa.array(sorted(MISSING))


def loosely(text: str) -> str:
    """Without the differences that people do not mean: case, spacing, full-width letters and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".") or text


@dataclass(frozen=True)
class Hints:
    """What the dataset's TOML file settles."""

    decimal: str | None = None
    categorical: set[str] = field(default_factory=set)
    vectors: set[str] = field(default_factory=set)


@dataclass
class Feature:
    name: str  # of its column
    kind: Literal["number", "answer", "category"]
    values: np.ndarray  # for each of the column's distinct texts; NaN where it is missing
    codes: np.ndarray  # each row's text


class _Column:
    def __init__(self, table: Table, position: int, name: str) -> None:
        self.table, self.name = table, name
        self.texts, self.codes = distinct(table.column(position))
        self.present = ~flags(pc.is_in(pc.utf8_lower(self.texts), _MISSING))
        self.readings = readings_of(self.texts)
        point, comma = (~np.isnan(self.readings[mark]) for mark in MARKS)
        self.words = self.present & ~point & ~comma
        alone = {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}
        self.shown = sorted(filter(alone.get, MARKS), key=lambda mark: -alone[mark])  # marks that it cannot do without
        self.unclear = point & comma & (self.readings["."] != self.readings[","])

    def error(self, wrong: np.ndarray, cause: str) -> GtbenchError:
        """About the first of the flagged texts, which takes the place of {} in `cause`."""
        row = self.table.first(wrong[self.codes])
        return self.table.error(row, cause.replace("{}", f"'{self.texts[self.codes[row]].as_py()[:40]}'", 1))


def read_features(table: Table, positions: dict[str, int], hints: Hints) -> list[Feature]:
    """Sorted by the columns' names, so that their order changes nothing."""
    features: dict[str, list[Feature]] = {}
    shown, waiting, empty = dict[str, list[str]](), [], []
    for name in sorted(positions, key=str.casefold):
        column, features[name] = _Column(table, positions[name], name), []
        if not column.present.any():
            empty.append(name)
        elif name in hints.categorical:
            features[name] = _categories(column)
        elif name in hints.vectors or (column.words.any() and matches(column.texts, VECTOR)[column.present].all()):
            features[name] = _vector(column)
        elif column.words.any():
            features[name] = _text(column)
        elif hints.decimal or column.shown or not column.unclear.any():
            features[name] = [_numbers(column, hints.decimal or next(iter(column.shown), "."))]
            for mark in column.shown:
                shown.setdefault(mark, []).append(name)
        else:
            waiting.append(name)
    _require_one_mark(table, positions, shown, hints)
    for name in waiting:  # a column that does not show its own decimal mark takes the file's
        column = _Column(table, positions[name], name)
        # 1.234 is a decimal in a file that commas separate. Anywhere else, and 1,234 everywhere, could be either.
        unclear = column.unclear & (matches(column.texts, ",") | (table.separator == ";"))
        # Commas that separate the cells make a decimal comma too unusual to settle another column's points.
        if "," in shown and table.separator in (",", ""):
            unclear = column.unclear & matches(column.texts, r"\.")
        elif shown:
            unclear[:] = False
        if unclear.any():
            advice = 'set decimal = "." or "," in a dataset TOML file'
            raise column.error(unclear, f"{{}} in the column {name} may be a decimal or thousands; {advice}")
        features[name] = [_numbers(column, next(iter(shown), "."))]
    if empty:
        notice(f"{table.path}: ignoring {_named(empty)}, with no values")
    return [feature for own in features.values() for feature in own]


def _require_one_mark(table: Table, positions: dict[str, int], shown: dict[str, list[str]], hints: Hints) -> None:
    """A cell such as 2,20 is a decimal, or a pair of numbers."""
    if "," not in shown or hints.decimal:
        return
    name, as_pairs = shown[","][0], "list it under [columns] vectors in a dataset TOML file"
    if "." in shown:
        column = _Column(table, positions[name], name)
        raise column.error(
            column.present & np.isnan(column.readings["."]),
            f"{{}} in the column {name} has a comma, where {shown['.'][0]} has a decimal point. If it holds several "
            f"numbers, {as_pairs}; otherwise use one decimal mark",
        )
    if table.separator in (",", ""):
        notice(f"{table.path}: commas in {_named(shown[','])} are read as decimal marks. For a pair, {as_pairs}")


def _numbers(column: _Column, mark: str) -> Feature:
    numbers, name = column.readings[mark], column.name
    if (wrong := column.present & np.isnan(numbers)).any():
        raise column.error(wrong, f"{{}} in the column {name} does not use the decimal mark '{mark}'")
    _require_range(column, numbers[:, None])
    words, known = re.findall("[A-Z]?[a-z]+|[A-Z]+", name), numbers[column.present]
    if (known % 1 == 0).all() and len(known) > 2:
        counter = len(known) == len(column.codes) > 20 and np.ptp(known) == len(known) - 1
        if counter or (words and words[-1].lower() in ("id", "key", "uid", "index")):
            advice = "list it under [columns] ignore, or categorical, in a dataset TOML file"
            notice(f"{column.table.path}: {name} looks like an id, but is read as a quantity. If it is one, {advice}")
        elif words and words[-1].lower() in ("code", "zip", "postcode", "type", "category", "group"):
            advice = "list it under [columns] categorical in a dataset TOML file"
            notice(f"{column.table.path}: {name} looks like a code, but is read as a quantity. If it is one, {advice}")
    return Feature(name, "number", numbers, column.codes)


def _require_range(column: _Column, numbers: np.ndarray) -> None:
    if (wrong := (np.abs(numbers) > np.finfo(np.float32).max).any(axis=1)).any():
        raise column.error(wrong, f"{{}} in the column {column.name} is too large")


def _vector(column: _Column) -> list[Feature]:
    if (wrong := column.present & ~matches(column.texts, VECTOR)).any():
        raise column.error(wrong, f"{{}} in the column {column.name} is not a list of numbers")
    numbers, sizes = vectors_of(column.texts.filter(column.present))
    usual, wrong = int(np.bincount(sizes).argmax()), column.present.copy()
    wrong[column.present] = sizes != usual
    if wrong.any():
        raise column.error(wrong, f"{{}} does not have {usual} numbers, as the other lists in {column.name} do")
    matrix = np.full((len(column.texts), usual), np.nan)
    matrix[column.present] = numbers.reshape(-1, usual)
    _require_range(column, matrix)
    notice(f"{column.table.path}: each cell of {column.name} is a list, which gives {plural(usual, 'feature')}")
    return [Feature(column.name, "number", values, column.codes) for values in matrix.T]


def _text(column: _Column) -> list[Feature]:
    known = column.texts.filter(column.present)
    if flags(pc.is_in(pc.utf8_lower(known), pa.array(list(TRUTH)))).all():
        answers = [TRUTH.get(text.lower(), np.nan) for text in column.texts.to_pylist()]
        return [Feature(column.name, "answer", np.array(answers), column.codes)]
    words, filled = (int(texts[column.codes].sum()) for texts in (column.words, column.present))
    if 2 * words < filled or len(known) - column.words.sum() > max(column.words.sum(), 10):
        raise column.error(column.words, f"{{}} is not a number, but the column {column.name} holds numbers")
    return _categories(column, min(MAX_CATEGORIES, max(5, filled // 2)))


def _categories(column: _Column, most: int = MAX_CATEGORIES) -> list[Feature]:
    spelled = np.array(list(map(loosely, column.texts.to_pylist())), object)
    if len(categories := sorted(set(spelled) - {""})) > most:
        kind = "is free text, with" if column.words.any() else f"may have {most} categories, and has"
        raise column.error(
            column.words if column.words.any() else column.present,
            f"the column {column.name} {kind} {len(categories):,} different values such as {{}}. Remove it, or list "
            "it under [columns] ignore in a dataset TOML file",
        )
    return [Feature(column.name, "category", (spelled == one).astype(float), column.codes) for one in categories]


def feature_matrix(features: list[Feature], path: object) -> sparse.csr_array:
    """Gaps are filled and scales evened, each with a notice. It empties `features`, to keep the memory low."""
    # A median would turn every blank answer into the commoner one.
    for kind, name, fill in (("number", "median", np.nanmedian), ("answer", "mean", np.nanmean)):
        gaps = [one for one in features if one.kind == kind and np.isnan(one.values).any()]
        count = sum(int(np.isnan(one.values)[one.codes].sum()) for one in gaps)
        for one in gaps:
            one.values = np.nan_to_num(one.values, nan=fill(one.values[one.codes]))
        if gaps:
            notice(f"{path}: filled {plural(count, f'missing {kind}')} in {_names(gaps)} with the {name}")
    # A size is that of the values that are not zero, so that rare words do not count as another scale.
    columns = (one.values[one.codes] for one in features if one.kind == "number")
    sizes = [np.median(np.abs(column[column != 0])) for column in columns if column.any()]
    if uneven := bool(sizes) and max(sizes) > _SCALE_RATIO * min(*sizes, 1):
        notice(f"{path}: the numeric columns are on very different scales, so they were standardised")
    if encoded := [one for one in features if one.kind != "number"]:
        notice(f"{path}: encoded the text in {_names(encoded)} as 0 and 1")
    rows, values, pointers = bytearray(), bytearray(), [0]
    for column in _drained(features, uneven):
        filled = np.flatnonzero(column)
        rows += filled.astype(np.int32).tobytes()
        values += column[filled].tobytes()
        pointers.append(pointers[-1] + len(filled))
    pieces = np.frombuffer(values, np.float32), np.frombuffer(rows, np.int32), np.array(pointers, np.int32)
    return sparse.csc_array(pieces, (len(column), len(pointers) - 1)).tocsr()


def _drained(features: list[Feature], standardised: bool) -> Iterator[np.ndarray]:
    features.reverse()
    while features:
        column = (one := features.pop()).values[one.codes]
        if standardised and one.kind == "number":
            column = (column - column.mean()) / (column.std() or 1)
        yield column.astype(np.float32)


def _names(features: list[Feature]) -> str:
    return _named(list(dict.fromkeys(feature.name for feature in features)))


def _named(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more columns" if len(names) > 5 else "")
