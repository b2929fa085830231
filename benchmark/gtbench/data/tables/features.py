"""From columns of text to numeric features."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gtbench._messages import GtbenchError, Problems, errors_about, notice, plural
from gtbench.data.cautions import copies_the_label
from gtbench.data.graph import UNLABELLED
from gtbench.data.limits import require_shape
from gtbench.data.tables.numbers import MARKS, VECTOR, readings_of, vectors_of
from gtbench.data.tables.prose import MONTH, common_words, readings_as_times
from gtbench.data.tables.table import Table, distinct, flags, matches

MISSING = {"", "na", "n/a", "nan", "null", "none", "nil", "?", "-", "--", "–", "—", ".", "#n/a", "<na>", "\\n"}
TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "1": 1.0, "0": 0.0}
FEW_CATEGORIES, MAX_CATEGORIES = 100, 1000
_SCALE_RATIO = 100  # between the columns' sizes, beyond which they are standardised
_FLAGS = (["1"], ["1.0"], ["true"], ["yes"])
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
    kind: Literal["number", "answer", "category", "time", "word"]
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

    @property
    def known(self) -> list[str]:
        return self.texts.filter(self.present).to_pylist()

    @property
    def is_flag(self) -> bool:
        """Only ever true, or blank."""
        return len(self.texts) == 2 and "" in self.texts.to_pylist() and [one.lower() for one in self.known] in _FLAGS

    def error(self, wrong: np.ndarray, cause: str) -> GtbenchError:
        """About the first of the flagged texts, which takes the place of {} in `cause`."""
        row = self.table.first(wrong[self.codes])
        return self.table.error(row, cause.replace("{}", f"'{self.texts[self.codes[row]].as_py()[:40]}'", 1))


def read_features(table: Table, positions: dict[str, int], hints: Hints, labels: Any = None) -> list[Feature]:
    """Sorted by the columns' names, so that their order changes nothing. `labels` has each row's class."""
    features: dict[str, list[Feature]] = {}
    shown, waiting, empty, problems = dict[str, list[str]](), [], [], Problems()
    for name in sorted(positions, key=str.casefold):
        column, features[name] = _Column(table, positions[name], name), []
        with problems.noted():
            if not column.present.any():
                empty.append(name)
            elif labels is not None and _copies_the_label(column, labels, hints):
                notice(f"{table.path}: {name} is left out, since it gives away the label of every node that has both")
            elif name in hints.categorical:
                features[name] = _categories(column)
            elif column.is_flag:
                notice(f"{table.path}: {name} is only ever {column.known[0]} or blank, so a blank is read as 0")
                features[name] = [Feature(name, "number", column.present.astype(float), column.codes)]
            elif name in hints.vectors or (column.words.any() and matches(column.texts, VECTOR)[column.present].all()):
                features[name] = _vector(column)
            elif column.words.any():
                features[name] = _text(column)
            elif not hints.decimal and matches(column.texts, MONTH)[column.present].all():
                features[name] = _times(column)
            elif hints.decimal or column.shown or not column.unclear.any():
                features[name] = [_numbers(column, hints.decimal or next(iter(column.shown), "."))]
                for mark in column.shown:
                    shown.setdefault(mark, []).append(name)
            else:
                waiting.append(name)
        _require_few(table, sum(map(len, features.values())) if len(features[name]) > 1 else 0)
    with problems.noted():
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
        with problems.noted():
            if unclear.any():
                advice = 'set decimal = "." or "," in a dataset TOML file'
                raise column.error(unclear, f"{{}} in the column {name} may be a decimal or thousands; {advice}")
            features[name] = [_numbers(column, next(iter(shown), "."))]
    problems.require_none()
    _require_few(table, sum(map(len, features.values())))
    if empty:
        notice(f"{table.path}: ignoring {_named(empty)}, with no values")
    return [feature for own in features.values() for feature in own]


def _require_few(table: Table, features: int) -> None:
    with errors_about(table.path):
        require_shape(features=features)


def _copies_the_label(column: _Column, labels: np.ndarray, hints: Hints) -> bool:
    """A category may also be finer than the classes. A quantity that parts them cleanly is only a good feature."""
    if len(column.texts) > min(MAX_CATEGORIES, len(labels) // 2):
        return False
    known, is_category = labels != UNLABELLED, column.name in hints.categorical or bool(column.words.any())
    filled = known & column.present[column.codes]
    return copies_the_label(column.codes[known], labels[known], is_category) or (
        0 < filled.sum() < known.sum() and copies_the_label(column.codes[filled], labels[filled], is_category)
    )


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
    is_grouped = matches(column.texts, r"^\d{1,3}(,\d{3}){2,}$")[column.present].all()
    if is_grouped and len({text.count(",") for text in column.known}) == 1:
        advice = "If each is a list, name it under [columns] vectors in a dataset TOML file"
        notice(f"{column.table.path}: cells of {name}, such as {column.known[0]}, are read as one number. {advice}")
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
    _require_few(column.table, usual)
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
    values = len({loosely(text) for text in column.texts.slice(0, 2 * MAX_CATEGORIES).to_pylist()} - {""})
    if values <= min(FEW_CATEGORIES, max(5, filled // 2)):
        return _categories(column)
    return _times(column) or (_categories(column) if values <= min(MAX_CATEGORIES, filled // 2) else _words(column))


def _categories(column: _Column) -> list[Feature]:
    spelled = np.array(list(map(loosely, column.texts.to_pylist())), object)
    if len(categories := sorted(set(spelled) - {""})) > MAX_CATEGORIES:
        raise column.error(
            column.present,
            f"the column {column.name} may have {MAX_CATEGORIES:,} categories, and has {len(categories):,} different "
            "values such as {}. Remove it, or list it under [columns] ignore in a dataset TOML file",
        )
    return [Feature(column.name, "category", spelled == one, column.codes) for one in categories]


def _times(column: _Column) -> list[Feature]:
    """None if it holds no dates."""
    if not (readings := readings_as_times(column.known)):
        return []
    days = np.full((len(readings), len(column.texts)), np.nan)
    days[:, column.present] = readings
    if (wrong := column.present & np.isnan(days[0])).any():
        raise column.error(wrong, f"{{}} is not a date like the others in the column {column.name}")
    if len(days) > 1:
        advice = "write its dates as 2024-12-31, or list it under [columns] ignore in a dataset TOML file"
        raise column.error(
            column.present & (days[0] != days[1]),
            f"in {{}}, {column.name} may have the day or the month first; {advice}",
        )
    # Whole seconds from the first, and one division, give the same features on every machine.
    seconds = np.round((days[0] - np.nanmin(days)) * 86400)
    return [Feature(column.name, "time", seconds / (np.nanmax(seconds) or 1), column.codes)]


def _words(column: _Column) -> list[Feature]:
    texts = [text if there else "" for text, there in zip(column.texts.to_pylist(), column.present, strict=True)]
    if not (words := common_words(texts, np.bincount(column.codes))):
        notice(f"{column.table.path}: ignoring {column.name}, in which no word tells some nodes from the others")
    return [Feature(column.name, "word", present, column.codes) for present in words]


def feature_matrix(features: list[Feature], path: object) -> sparse.csr_array:
    """Gaps are filled and scales evened, each with a notice. It empties `features`, to keep the memory low."""
    # A median would turn every blank answer into the commoner one.
    for kind, name, fill in (
        ("number", "median", np.nanmedian),
        ("answer", "mean", np.nanmean),
        ("time", "median", np.nanmedian),
    ):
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
    if encoded := [one for one in features if one.kind in ("answer", "category")]:
        notice(f"{path}: encoded the text in {_names(encoded)} as 0 and 1")
    if times := [one for one in features if one.kind == "time"]:
        notice(f"{path}: encoded the dates in {_names(times)} as a time, from 0 for the first to 1 for the last")
    if words := [one for one in features if one.kind == "word"]:
        notice(
            f"{path}: encoded the free text in {_names(words)} by which of {plural(len(words), 'common word')} it has"
        )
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
