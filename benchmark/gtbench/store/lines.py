"""A store's files as lines. A line that is damaged costs that line alone."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from gtbench._messages import GtbenchError, notice
from gtbench.store.record import FORMAT, Run


class _Header(msgspec.Struct):
    format: int


_HEADER = msgspec.json.Decoder(_Header)


def read_lines(path: Path, decoders: Mapping[int, Callable[[bytes], Any]], start: int = 0) -> Iterator[Any]:
    """Each line from byte `start` on, through the decoder of its format."""
    for number, line in enumerate(path.read_bytes()[start:].removeprefix(b"\xef\xbb\xbf").splitlines(), start=1):
        try:
            if line.strip():
                require_known_format(version := _HEADER.decode(line).format, path)
                if version not in decoders:
                    raise msgspec.ValidationError(f"no such line has format {version}")
                yield decoders[version](line)
        except ValueError as error:
            cause = error if isinstance(error, msgspec.ValidationError) else "it is not a whole record"
            if not start:
                notice(f"ignoring line {number} of {path}: {cause}")


def require_known_format(version: int, path: Path) -> None:
    if version > FORMAT:
        raise GtbenchError(f"{path} has format {version}, and this gtbench reads up to {FORMAT}. Upgrade gtbench")


def append(path: Path, run: Run) -> None:
    """All of it, on the disk, or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size = path.stat().st_size if path.exists() else 0
    try:
        with path.open("ab") as file:
            file.write(b'{"format":%d,%s\n' % (FORMAT, msgspec.json.encode(run)[1:]))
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
