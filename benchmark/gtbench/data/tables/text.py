"""From a file's bytes to rows of text: compression, encoding, separator, and the lines around the table."""

import codecs
import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from gtbench._messages import GtbenchError, notice
from gtbench.data import limits

_SEPARATORS = ("\t", ";", ",", "|", " ")
_LINES_TO_JUDGE = 200
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)

Row = tuple[int, list[str]]  # the line's number in the file, and its cells


@dataclass
class TextTable:
    path: Path
    separator: str
    header: list[str] | None
    rows: list[Row]

    def error(self, line: int, cause: str) -> GtbenchError:
        return GtbenchError(f"{self.path}, line {line}: {cause}")


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> TextTable:
    """The rows below the header, or all rows if there is none. Empty rows go, and so do titles above the header."""
    text = _decode(path)
    stated = re.match(r'"?sep=(.)"?[ \t]*\n', text)  # Excel's hint
    separator = stated[1] if stated else _separator(text, is_header)
    rows = []
    try:
        for row in _rows(text, separator):
            rows.append(row)
    except csv.Error as error:
        line = rows[-1][0] + 1 if rows else 1
        raise GtbenchError(f"{path}, line {line}: a quote is not closed, or text follows it ({error})") from None
    rows = rows[bool(stated) :]
    for index, (_, cells) in enumerate(rows[:_LINES_TO_JUDGE]):
        if is_header(names := [cells[0].lstrip("#% "), *cells[1:]]):
            if separator == " " and not names[0]:
                names = names[1:]  # "# source target"
            # Files that were joined repeat their header.
            return TextTable(path, separator, names, [row for row in rows[index + 1 :] if row[1] != cells])
    return TextTable(path, separator, None, rows)


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
        limits.require_bytes(path.stat().st_size)
        with gzip.open(path) if zipped else path.open("rb") as file:
            content = b"".join(islice(iter(lambda: file.read(2**20), b""), limits.MAX_BYTES // 2**20 + 1))
        limits.require_bytes(len(content))
    except (GtbenchError, OSError, EOFError, zlib.error) as error:
        raise GtbenchError(f"{path} cannot be read: {error}") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise GtbenchError(f"{path} is a workbook or an archive, not text; save it as CSV")
    encoding = next((name for mark, name in _MARKS if content.startswith(mark)), None)
    if encoding is None and 5 * content[:100].count(0) > len(content[:100]):  # UTF-16 without its mark
        encoding = "utf-16-le" if content[1:100:2].count(0) >= content[:100:2].count(0) else "utf-16-be"
    try:
        text = content.decode(encoding or "utf-8-sig")
    except UnicodeDecodeError:
        if encoding:
            raise GtbenchError(f"{path} is not text, or is cut short") from None
        notice(f"{path} is not UTF-8, so it is read as Windows-1252. If names look wrong, save it as UTF-8")
        text = "\n".join(map(_legacy_line, content.removeprefix(codecs.BOM_UTF8).splitlines()))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise GtbenchError(f"{path}, line {line}: it holds a NUL byte, so it is damaged or is not text")
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").replace("\u200b", "").rstrip("\x1a")
    return unicodedata.normalize("NFC", text)  # macOS and Windows spell é differently


def _legacy_line(line: bytes) -> str:
    for encoding in ("utf-8", "cp1252"):  # line by line, since joined files may mix them
        try:
            return line.decode(encoding)
        except UnicodeDecodeError:
            continue
    return line.decode("latin-1")


def _rows(text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    text = text.replace("\t", " ") if separator == " " else text
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    for cells in reader:
        # Without this, a quote that is never closed would swallow the rest of the file in silence.
        if strict and reader.line_num > line and any(cell.count(separator) and cell.endswith("\n") for cell in cells):
            raise csv.Error("it runs to the end of the file")
        if any(cells := [cell.strip() for cell in cells]):
            yield line, cells
        line = reader.line_num + 1


def _separator(text: str, is_header: Callable[[list[str]], bool]) -> str:
    """The one that reveals a header; failing that, the one that splits most lines."""
    sample = "".join(islice(io.StringIO(text[: 2**22]), _LINES_TO_JUDGE))

    def merit(separator: str) -> tuple[bool, bool, int]:
        try:
            rows = [cells for _, cells in _rows(sample, separator, strict=False)]
        except csv.Error:
            return False, False, 0
        split = Counter(any(cells[1:]) for cells in rows if not cells[0].startswith(("#", "%")))
        fits = split[True] > split[False]
        found = any(is_header([cells[0].lstrip("#% "), *cells[1:]]) for cells in rows)
        return fits and found, fits and separator != " ", split[True]

    return max(_SEPARATORS, key=merit)
