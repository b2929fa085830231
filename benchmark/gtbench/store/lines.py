"""A store's files as lines. A line that is damaged costs that line alone."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from gtbench._messages import GtbenchError, notice
from gtbench.store.record import FORMAT


class _Header(msgspec.Struct):
    format: int


_HEADER = msgspec.json.Decoder(_Header)


def read_lines(path: Path, decoders: Mapping[int, Callable[[bytes], Any]], quiet: bool = False) -> Iterator[Any]:
    """Each line, through the decoder of its format."""
    for number, line in enumerate(path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines(), start=1):
        try:
            if line.strip():
                version = _HEADER.decode(line).format
                require_known_format(version, path, decoders)
                yield decoders[version](line)
        except ValueError as error:
            cause = error if isinstance(error, msgspec.ValidationError) else "it is not a whole record"
            if not quiet:
                notice(f"ignoring line {number} of {path}: {cause}")


def require_known_format(version: int, path: Path, known: Iterable[int]) -> None:
    if version > FORMAT:
        raise GtbenchError(f"{path} has format {version}, and this gtbench reads up to {FORMAT}. Upgrade gtbench")
    if version not in known:
        raise msgspec.ValidationError(f"no such line has format {version}")


def encoded(lines: Iterable[msgspec.Struct]) -> bytes:
    return b"".join(b'{"format":%d,%s\n' % (FORMAT, msgspec.json.encode(line)[1:]) for line in lines)


def append(path: Path, lines: Iterable[msgspec.Struct]) -> None:
    """All of them, on the disk, or none."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(encoded(lines))
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        if path.exists():
            os.truncate(path, size)
        raise


def drop_torn_line(path: Path) -> None:
    """What a killed command left half written, so that it is told once and not for ever."""
    content = path.read_bytes()
    if tail := content.rpartition(b"\n")[2]:
        try:
            msgspec.json.decode(tail)
        except ValueError:
            os.truncate(path, len(content) - len(tail))
