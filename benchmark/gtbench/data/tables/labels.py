"""A table's classes, and its given split."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa

from gtbench._messages import GtbenchError, notice
from gtbench.data.graph import TEST, TRAIN, UNLABELLED, UNUSED, VALIDATION
from gtbench.data.limits import FEW_CLASSES, too_many_classes
from gtbench.data.tables.features import MISSING, TRUTH, loosely
from gtbench.data.tables.numbers import readings_of
from gtbench.data.tables.roles import plain
from gtbench.data.tables.table import Table, distinct

_PARTS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_MOST_COMBINATIONS = 100_000
_MASK = re.compile(rf"(is|in|mask)?({'|'.join(_PARTS)})(masks?)?(\d*)")

SEVERAL_LABELS = "several labels, and gtbench predicts one class for each. Keep one, or make a dataset for each label"
Masks = dict[int, tuple[int, int]]  # by position, the split and the part that a column of true and false marks


def read_labels(table: Table, position: int, unlabelled: set[str] | None) -> tuple[np.ndarray, list[str]]:
    """Each row's class number, and the classes' names in order. `unlabelled` is None unless a TOML file sets it."""
    assert table.header is not None
    values, codes = distinct(table.column(position))
    texts, counts = values.to_pylist(), np.bincount(codes).tolist()
    unlabelled = _minus_one(texts) if unlabelled is None else unlabelled
    sizes = {text: count for text, count in zip(texts, counts, strict=True) if text and loosely(text) not in unlabelled}

    def error(text: str, cause: str) -> GtbenchError:
        return table.error(table.first(codes == texts.index(text)), f"the label '{text}' {cause}")

    if len(sizes) <= _MOST_COMBINATIONS and (several := _with_several(list(sizes))):
        raise error(several, f"gives a node {SEVERAL_LABELS}")
    if cause := too_many_classes(len(sizes), sum(sizes.values())) or _measurements(list(sizes)):
        raise GtbenchError(
            f"{table.path}: the column {table.header[position]} {cause}{_other_classes(table, position)}"
        )
    spellings: dict[str, str] = {}
    for name in sorted(sorted(sizes), key=sizes.__getitem__, reverse=True):
        key = re.sub(r"^(\d+)\.0+$", r"\1", loosely(name))
        if spellings.setdefault(key, name) != name:
            raise error(name, f"is nearly '{spellings[key]}'; spell one class in one way")
        if re.fullmatch(r"[+-]?inf(inity)?", key) and all(re.search(r"\d", other) for other in set(sizes) - {name}):
            raise error(name, "is infinite. Labels are classes, and blank for an unlabelled node")
        if key in {*MISSING, "unknown", "unlabelled", "unlabeled", "missing", "-1"}:
            advice = f'leave it blank, or set unlabelled = ["{name}"] in a dataset TOML file'
            notice(f"{table.path}: '{name}' is read as a class. If it marks unlabelled nodes, {advice}")
    if lonely := [name for name, count in sizes.items() if count == 1]:
        notice(f"{table.path}: the class {lonely[0]!r} has only one node. Is it misspelt?")
    numbers = {name: number for number, name in enumerate(sorted(sizes))}
    return np.array([numbers.get(text, UNLABELLED) for text in texts])[codes], list(numbers)


def _minus_one(texts: list[str]) -> set[str]:
    """Among class numbers it means no label, as in an array. −1 and 1, or −1, 0 and 1, are classes."""
    marks = {text for text in texts if re.fullmatch(r"-1(\.0+)?", text)}
    others = [text for text in texts if text and text not in marks]
    are_numbers = marks and all(re.fullmatch(r"\d+(\.0+)?", text) for text in others)
    return marks if are_numbers and len(others) > 1 and max(map(float, others)) > 1 else set()


def _with_several(names: list[str]) -> str:
    """One that lists classes which also occur without each other."""
    parts = {name: re.split(r"\s*[;|,]\s*", re.sub(r"[\[\]{}()'\"]", "", name)) for name in names}
    uses = Counter(part for own in parts.values() for part in set(own))
    alone = {own[0] for own in parts.values() if len(own) == 1}
    for name, own in parts.items():
        is_list, is_number = name[0] + name[-1] in ("[]", "{}"), re.fullmatch(r"-?\d+,\d+", name)
        if len(own) > 1 and (
            is_list or alone.issuperset(own) or (not is_number and all(uses[part] > 1 for part in own))
        ):
            return name
    return ""


def _measurements(names: list[str]) -> str:
    """A few fractions, such as ratings in half stars, may be classes."""
    numbers = np.fmin(*readings_of(pa.array(names, pa.string())).values())
    fractions = np.isfinite(numbers) & (np.nan_to_num(numbers) % 1 != 0)
    if len(names) <= FEW_CLASSES or np.isnan(numbers).mean() > 0.1 or not fractions.any():
        return ""
    return f"has {len(names):,} different numbers such as {names[fractions.argmax()]}: measurements, not classes"


def _other_classes(table: Table, label_at: int) -> str:
    """Such as in Gephi's files, whose `Label` is a node's name."""
    offers = []
    for position, name in enumerate((table.header or [])[:200]):
        values, _ = distinct(table.column(position))
        if name and position != label_at and len(values) > 1 and not too_many_classes(len(values), len(table)):
            numbers = np.fmin(*readings_of(values).values())
            if not (np.nan_to_num(numbers) % 1).any() and not _MASK.fullmatch(plain(name)):
                offers.append((not np.isnan(numbers).all(), name))
    if not (names := [name for _, name in sorted(offers)[:3]]):
        return ""
    return (
        f'. If the class is {" or ".join(names)}, set label = "{names[0]}" and ignore = '
        f'["{(table.header or [])[label_at]}"] under [columns] in a dataset TOML file'
    )


def mask_columns(header: list[str]) -> Masks:
    """A bare `test` is a mask only beside the other two, and `is_test` beside one."""
    found = {at: match for at, name in enumerate(header) if (match := _MASK.fullmatch(plain(name)))}
    parts = len({_PARTS[match[2]] for match in found.values()})
    return {
        at: (int(match[4] or 0), _PARTS[match[2]])
        for at, match in found.items()
        if "mask" in match[0] or parts >= (2 if match[1] else 3)
    }


def read_split(table: Table, position: int | None, masks: Masks) -> np.ndarray | None:
    """Splits × rows: each row's part, from a column of names or from masks."""
    if position is not None:
        if masks:
            notice(f"{table.path}: the split comes from its own column, and the masks are ignored")
        parts = _decoded(table, position, {"": UNUSED, **_PARTS}, "the split {} is not train, val, test or blank")
        return parts[None] if parts.any() else None
    numbers = sorted({number for number, _ in masks.values()})
    if len(set(masks.values())) < 3 * max(1, len(numbers)):
        if masks:
            notice(f"{table.path}: a given split needs masks for train, val and test, so splits are drawn at random")
        return None
    splits = np.zeros((len(numbers), len(table)), np.int8)
    for at, (number, part) in masks.items():
        parts = splits[numbers.index(number)]
        meanings = {"": 0, "1.0": 1, "0.0": 0, "t": 1, "f": 0, **TRUTH}
        marked = _decoded(table, at, meanings, "the mask {} is not true or false") > 0
        if (twice := marked & (parts != UNUSED)).any():
            raise table.error(table.first(twice), "the masks put this node in two parts of the split")
        parts[marked] = part
    return splits


def _decoded(table: Table, position: int, meanings: dict[str, float], complaint: str) -> np.ndarray:
    values, codes = distinct(table.column(position))
    numbers = np.array([meanings.get(text.casefold(), -1) for text in values.to_pylist()], np.int8)[codes]
    if (numbers < 0).any():
        row = table.first(numbers < 0)
        raise table.error(row, complaint.format(f"'{values[codes[row]].as_py()[:40]}'"))
    return numbers
