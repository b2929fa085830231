"""The data files that a user's model reads, beside its code or below the working directory. They are part of it."""

import hashlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

_NOT_DATA = (".py", ".pyc")


@dataclass
class _Watch:
    folder: Path
    ignored: list[Path]
    read: dict[str, str] = field(default_factory=dict)  # each file's hash, by its path from the folder
    met: set[Path] = field(default_factory=set)

    def note(self, path: Path, flags: int) -> None:
        roots = [root for root in (self.folder, Path.cwd()) if path.is_relative_to(root) and root != root.parent]
        if not roots or path.suffix in _NOT_DATA or any(map(path.is_relative_to, self.ignored)):
            return
        name, is_new = Path(os.path.relpath(path, self.folder)).as_posix(), path not in self.met
        self.met.add(path)
        if flags & (os.O_WRONLY | os.O_RDWR):  # its own log or checkpoint
            self.read.pop(name, None)
        elif is_new and path.is_file() and not any(part[0] == "." for part in path.relative_to(roots[0]).parts):
            self.read[name] = _content_hash(path)


_watches: list[_Watch] = []


@contextmanager
def watching(folder: Path, *ignored: Path) -> Iterator[None]:
    _listen()
    libraries = [one.resolve() for one in (Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parent, *ignored)]
    _watches.append(_Watch(folder, [one for one in libraries if not folder.is_relative_to(one)]))
    try:
        yield
    finally:
        _watches.pop()


def files_read() -> dict[str, str]:
    return dict(_watches[-1].read) if _watches else {}


def changed(read: Mapping[str, str], folder: Path) -> list[str]:
    """A file that is not here, as with a colleague's model, has not changed."""
    return [name for name in read if (folder / name).is_file() and _content_hash(folder / name) != read[name]]


@cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watches and not isinstance(arguments[0], int):
            _watches[-1].note(Path(os.path.abspath(os.fsdecode(arguments[0]))), arguments[2])

    sys.addaudithook(hear)


def _content_hash(path: Path) -> str:
    status = path.stat()
    return _hash_of(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@lru_cache
def _hash_of(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
