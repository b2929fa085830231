"""Numbers as people write them. Plain ones are parsed a whole column at a time."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench.data.tables.table import matches

MARKS = (".", ",")
_DECORATION = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|[1-9]\d?(?:{re.escape(group)}\d\d)+"
        rf"{re.escape(group)}\d{{3}})(?:{re.escape(mark)}\d*)?|{re.escape(mark)}\d+)(?:[eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, group in (MARKS, MARKS[::-1])
}
_PLAIN = {mark: rf"[+-]?(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?" for mark in MARKS}
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}([eE]|$)"
_GAP = r"\s*[,;]\s*|\s+"
_ITEM = rf"(?:{_PLAIN['.']}|nan|NaN)"
_ITEMS = rf"{_ITEM}(?:(?:{_GAP}){_ITEM})"
VECTOR = rf"^(?:[\[{{]\s*{_ITEMS}*\s*[\]}}]|\(\s*{_ITEMS}+\s*\)|{_ITEMS}+)$"


def parse_number(text: str, decimal: str) -> float | None:
    """With that decimal mark, and any usual grouping, sign, currency or percent sign."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-").replace("–", "-")
    sign = -1 if text[:1] == "-" or text[-1:] == "-" or (text[:1], text[-1:]) == ("(", ")") else 1
    bare = _DECORATION.sub("", text[1:-1] if text[:1] == "(" and sign < 0 else text.strip("-") if sign < 0 else text)
    if text.count("-") - len(re.findall("[eE]-", text)) > 1 or not _NUMBER[decimal].fullmatch(bare):
        return None
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", bare).replace(",", "."))
    return sign * value / (100 if text.endswith("%") else 1)


def readings_of(texts: pa.Array) -> dict[str, np.ndarray]:
    """By decimal mark, each text's number, or NaN."""
    plain = {mark: matches(texts, f"^{_PLAIN[mark]}$") for mark in MARKS}
    # A plain number has no reading with the other mark, unless its own could be separating thousands.
    settled, readings = (plain["."] | plain[","]) & ~matches(texts, _THOUSANDS), {}
    for mark in MARKS:
        numbers, odd, own = np.full(len(texts), np.nan), ~plain[mark] & ~settled, texts.filter(plain[mark])
        numbers[plain[mark]] = (own if mark == "." else pc.replace_substring(own, ",", ".")).cast(pa.float64())
        numbers[odd] = [parse_number(text, mark) for text in texts.filter(odd).to_pylist()]
        readings[mark] = numbers
    return readings


def vectors_of(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """For texts that match `VECTOR`: all their numbers in a row, and how many each has."""
    items = pc.ascii_split_whitespace(
        pc.utf8_trim(pc.replace_substring(pc.replace_substring(texts, ",", " "), ";", " "), "[](){} \t\n")
    )
    return items.flatten().cast(pa.float64()).to_numpy(), items.value_lengths().to_numpy()
