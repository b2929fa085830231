"""From columns of text to numeric features."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from gtbench._messages import GtbenchError, notice, plural
from gtbench.data.tables.text import TextTable

MISSING = {"", "na", "n/a", "nan", "null", "none", "nil", "?", "-", "--", "–", "—", ".", "#n/a", "<na>", "\\n"}
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_MAX_CATEGORIES = 100
_SCALE_RATIO = 100  # between the columns' sizes, beyond which they are standardised
_DECORATION = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:{re.escape(group)}\d\d)+"
        rf"{re.escape(group)}\d{{3}})(?:{re.escape(mark)}\d*)?|{re.escape(mark)}\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in ((".", ","), (",", "."))
}


def loosely(text: str) -> str:
    """Without the differences that people do not mean: case, spacing, full-width letters and a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".") or text


def parse_number(text: str, decimal: str) -> float | None:
    """With that decimal mark, and any usual grouping, sign, currency or percent sign."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    sign = -1 if text[:1] == "-" or text[-1:] == "-" or (text[:1], text[-1:]) == ("(", ")") else 1
    bare = _DECORATION.sub("", text[1:-1] if text[:1] == "(" and sign < 0 else text.strip("-") if sign < 0 else text)
    if text.count("-") - len(re.findall("[eE]-", text)) > 1 or not _NUMBER[decimal].fullmatch(bare):
        return None
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", bare).replace(",", "."))
    return sign * value / (100 if text.endswith("%") else 1)


@dataclass
class _Column:
    name: str
    values: list[str]  # distinct, in order of first use
    codes: np.ndarray  # each row's value

    def __post_init__(self) -> None:
        self.present = [value for value in self.values if value.casefold() not in MISSING]
        self.readings = {mark: {value: parse_number(value, mark) for value in self.present} for mark in _NUMBER}
        self.words = [value for value in self.present if all(self.readings[mark][value] is None for mark in _NUMBER)]

    def only_as(self, mark: str) -> list[str]:
        """The values that are numbers with this decimal mark and not with the other."""
        other = self.readings["," if mark == "." else "."]
        return [value for value, number in self.readings[mark].items() if number is not None and other[value] is None]

    def first_row(self, value: str) -> int:
        return int(np.argmax(self.codes == self.values.index(value)))


def encode_features(
    table: TextTable, cells: dict[str, list[str]], lines: list[int], decimal: str | None
) -> sparse.csr_array:
    """The numbers, and one column for each value of a text feature, sorted by name: their order changes nothing."""
    columns = []
    for name, texts in sorted(cells.items(), key=lambda item: item[0].casefold()):
        codes, values = pd.factorize(np.array(texts, dtype=object))
        columns.append(_Column(name, list(values), codes))
    if empty := [column.name for column in columns if not column.present]:
        notice(f"{table.path}: ignoring {_named(empty)}, with no values")
    columns = [column for column in columns if column.present]
    if not columns:
        raise GtbenchError(f"{table.path} has no feature column beside the id, the label and the split")
    numeric = [column for column in columns if not column.words]
    # A column that does not show its own decimal mark takes the file's.
    shown = {mark for mark in _NUMBER for column in numeric if column.only_as(mark)}
    usual = shown.pop() if len(shown) == 1 else None
    blocks = {
        column.name: _text_block(table, column, lines)
        if column.words
        else _numbers(table, column, lines, decimal, usual)
        for column in columns
    }
    _fill_and_scale(table, {column.name: blocks[column.name] for column in numeric})
    if encoded := [column.name for column in columns if column.words]:
        notice(f"{table.path}: encoded the text in {_named(encoded)} as 0 and 1")
    return sparse.hstack([sparse.csc_array(block.astype(np.float32)) for block in blocks.values()], format="csr")


def _numbers(table: TextTable, column: _Column, lines: list[int], decimal: str | None, usual: str | None) -> np.ndarray:
    def error(value: str, cause: str) -> GtbenchError:
        return table.error(lines[column.first_row(value)], f"'{value}' in the column {column.name} {cause}")

    shown = sorted((mark for mark in _NUMBER if column.only_as(mark)), key=lambda mark: -len(column.only_as(mark)))
    mark = decimal or (shown[0] if shown else usual)
    if mark is None:
        unclear = [value for value in column.present if column.readings["."][value] != column.readings[","][value]]
        # 1.234 is a decimal in a file that commas separate. Anywhere else, and 1,234 everywhere, could be either.
        if unclear := [value for value in unclear if "," in value or table.separator == ";"]:
            raise error(unclear[0], 'may be a decimal or thousands; set decimal = "." or "," in a dataset TOML file')
        mark = "."
    readings = column.readings[mark]
    for value, number in readings.items():
        if number is None:
            raise error(value, f"does not use the decimal mark '{mark}'")
        if abs(number) > float(np.finfo(np.float32).max):
            raise error(value, "is too large")
    return np.array([readings.get(value, np.nan) for value in column.values], float)[column.codes, None]


def _text_block(table: TextTable, column: _Column, lines: list[int]) -> np.ndarray:
    spelled = list(map(loosely, column.values))
    if {value.casefold() for value in column.present} <= {*_TRUTH, "0", "1"}:
        return np.array([_TRUTH.get(value, value == "1") for value in spelled], float)[column.codes, None]
    counts = Counter(dict(zip(column.values, np.bincount(column.codes).tolist(), strict=True)))
    words, filled = (sum(counts[value] for value in values) for values in (column.words, column.present))
    if 2 * words < filled or len(column.present) - len(column.words) > max(len(column.words), 10):
        stray = min(column.words, key=lambda value: lines[column.first_row(value)])
        raise table.error(
            lines[column.first_row(stray)], f"'{stray}' is not a number, but the column {column.name} holds numbers"
        )
    categories = sorted(set(spelled) - {""})
    if len(categories) > min(_MAX_CATEGORIES, max(5, filled // 2)):
        raise table.error(
            lines[column.first_row(column.words[0])],
            f"the column {column.name} is free text, with {len(categories):,} different values such as "
            f"'{column.words[0][:40]}'. Remove it, or list it under [columns] ignore in a dataset TOML file",
        )
    return (np.array(spelled)[:, None] == np.array(categories))[column.codes]


def _fill_and_scale(table: TextTable, blocks: dict[str, np.ndarray]) -> None:
    if gaps := {name: int(np.isnan(block).sum()) for name, block in blocks.items() if np.isnan(block).any()}:
        count = plural(sum(gaps.values()), "missing number")
        for name in gaps:
            np.nan_to_num(blocks[name], copy=False, nan=np.nanmedian(blocks[name]))
        notice(f"{table.path}: filled {count} in {_named(list(gaps))} with the median")
    # A size is that of the values that are not zero, so that rare words do not count as another scale.
    sizes = [np.median(np.abs(block[block != 0])) for block in blocks.values() if block.any()]
    if sizes and max(sizes) > _SCALE_RATIO * min(*sizes, 1):
        for block in blocks.values():
            block[:] = (block - block.mean()) / (block.std() or 1)
        notice(f"{table.path}: the numeric columns are on very different scales, so they were standardised")


def _named(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more columns" if len(names) > 5 else "")
