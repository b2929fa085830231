"""From a text file to a table: compression, the separator, and the lines around the table."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gtbench._messages import GtbenchError, notice
from gtbench.data import limits
from gtbench.data.tables.table import Table, flags

_SEPARATORS = ("\t", ";", ",", "|", " ")
_ENCODINGS, _WIDE_ENCODINGS = ["utf_8", "cp1252"], ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_LINES_TO_JUDGE, _CELLS_AT_ONCE = 200, 100_000

IsHeader = Callable[[list[str]], bool]


def read_text(path: Path, is_header: IsHeader) -> Table:
    """The rows below the header, or all rows if there is none. Empty rows go, and so do titles above the header."""
    content = _clean_text(path).encode()
    stated = re.match(rb'"?sep=([^"\n])"?[ \t]*\n', content)  # Excel's hint
    separator = stated[1].decode() if stated else _separator(content, is_header)
    table = _parse(path, content, separator)
    del content
    table = table.rows(table.filled_from(0)).rows(slice(bool(stated), None))
    for index in range(min(len(table), _LINES_TO_JUDGE)):
        if is_header(names := _as_names(cells := table.row(index))):
            table = table.rows(slice(index + 1, None))
            # Files that were joined repeat their header.
            repeats = flags(pc.equal(table.column(0), cells[0])) & (table.lengths == len(cells))
            repeats[repeats] = [table.row(row) == cells for row in np.flatnonzero(repeats).tolist()]
            table = table.rows(~repeats)
            table.header = names[1:] if separator == " " and not names[0] else names  # "# source target"
            break
    return table


def _as_names(cells: list[str]) -> list[str]:
    return [cells[0].lstrip("#% "), *cells[1:]]


def _clean_text(path: Path) -> str:
    try:
        limits.require_bytes(path.stat().st_size)
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            with gzip.open(path) as file:  # measured first, so that one past the limit is never held
                limits.require_bytes(file.seek(limits.MAX_BYTES + 1))
            content = gzip.decompress(content)
    except (GtbenchError, OSError, EOFError, zlib.error) as error:
        raise GtbenchError(f"{path} cannot be read: {error}") from None
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise GtbenchError(f"{path} is a workbook or an archive, not text; save it as CSV")
    # The library ranks by likeness to prose, which a table of names is not. So nothing is too odd, and Unicode wins.
    candidates = _ENCODINGS + (_WIDE_ENCODINGS if b"\0" in content else [])
    readings = charset_normalizer.from_bytes(content, threshold=100.0, cp_isolation=candidates)
    if (decoded := min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)) is None:
        raise GtbenchError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as UTF-8")
    if decoded.encoding == "cp1252" and not content.isascii():
        notice(f"{path} is not UTF-8, and is read as Windows-1252")
    text = str(decoded)
    del content, readings, decoded
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise GtbenchError(f"{path}, line {line}: it holds a NUL byte, so it is damaged or is not text")
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").replace("\u200b", "").rstrip("\x1a")
    return unicodedata.normalize("NFC", text)  # macOS and Windows spell é differently


def _reader(content: bytes, separator: str) -> Any:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="\n")
    if separator == " ":
        lines = (line.replace("\t", " ").rstrip(" \n") + "\n" for line in lines)
    # The last line is there to be swallowed by a quote that is never closed.
    return csv.reader(chain(lines, ["\0"]), delimiter=separator, skipinitialspace=True)


def _parse(path: Path, content: bytes, separator: str) -> Table:
    """The cells are packed as they come, since Python's own strings would take ten times the room."""
    reader, packed, offsets = _reader(content, separator), bytearray(), bytearray(4)
    lengths, ends, cells = list[int](), [0], list[str]()
    packed_lengths, packed_ends = bytearray(), bytearray()

    def pack() -> None:
        trimmed = pc.utf8_trim_whitespace(pa.array(cells, pa.string()))
        stops = np.frombuffer(trimmed.buffers()[1], np.int32, len(cells) + 1)
        offsets.extend((stops[1:] + len(packed)).tobytes())
        packed.extend(trimmed.buffers()[2][: stops[-1]])
        packed_lengths.extend(np.array(lengths, np.int32).tobytes())
        packed_ends.extend(np.array(ends[:-1], np.int32).tobytes())
        del cells[:], lengths[:], ends[:-1]

    unclosed = "a quote is not closed, or text follows it"
    try:
        for row in reader:
            if len(cells) > _CELLS_AT_ONCE:
                pack()
            cells += row
            lengths.append(len(row))
            ends.append(reader.line_num)
    except csv.Error:
        too_long = f"a cell is longer than the limit of {csv.field_size_limit():,} characters"
        cause = unclosed if reader.line_num > ends[-1] + 1 else too_long
        raise GtbenchError(f"{path}, line {ends[-1] + 1}: {cause}") from None
    if cells[-1] != "\0":
        raise GtbenchError(f"{path}, line {ends[-2] + 1}: {unclosed}")
    pack()
    texts = pa.StringArray.from_buffers(len(offsets) // 4 - 1, pa.py_buffer(offsets), pa.py_buffer(packed))
    sizes, lines = (np.frombuffer(array, np.int32)[:-1] for array in (packed_lengths, packed_ends))
    return Table(path, separator, texts, np.cumsum(sizes, dtype=np.int32) - sizes, sizes, lines + 1)


def _separator(content: bytes, is_header: IsHeader) -> str:
    """The one that reveals a header; failing that, the one that splits most lines."""
    sample = b"".join(islice(io.BytesIO(content), _LINES_TO_JUDGE))
    sample = sample[: sample.find(b"\n", 2**20) + 1 or None]

    def merit(separator: str) -> tuple[bool, bool, int]:
        rows = []
        with suppress(csv.Error):  # told when the whole file is read
            for row in _reader(sample, separator):
                if any(cells := [cell.strip().rstrip("\0") for cell in row]):
                    rows.append(cells)
        split = Counter(any(cells[1:]) for cells in rows if not cells[0].startswith(("#", "%")))
        fits = split[True] > split[False]
        return fits and any(is_header(_as_names(cells)) for cells in rows), fits and separator != " ", split[True]

    return max(_SEPARATORS, key=merit)
