"""Where the shipped files lie, and how files are written."""

import hashlib
import json
import os
import re
import tomllib
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from gtbench._messages import GtbenchError

PACKAGE = Path(__file__).resolve().parent
_CANONICAL = json.JSONEncoder(sort_keys=True)


def shipped(folder: str) -> Path:
    """`models`, `datasets`, `results` or the README: in the package if installed from a wheel, else in the checkout."""
    installed = PACKAGE / "builtin"
    return (installed if installed.is_dir() else PACKAGE.parents[1]) / folder


def plugin_folders(folder: str) -> list[Path]:
    """The shipped folder, then the one of that name in the working directory."""
    return list(dict.fromkeys([shipped(folder), Path(folder).resolve()]))


def plugin_files(folder: Path, pattern: str) -> list[Path]:
    """In a clone of the project, its own copies of the shipped files are not a user's."""
    ours = shipped(folder.name)
    in_a_clone = folder != ours and (folder.parent / "benchmark" / "gtbench" / "builtin.toml").is_file()
    return [path for path in sorted(folder.glob(pattern)) if not (in_a_clone and (ours / path.name).exists())]


@cache
def builtin_names() -> dict[str, list[str]]:
    return tomllib.loads((PACKAGE / "builtin.toml").read_text(encoding="utf-8"))


def table_order(name: str, kind: str) -> tuple[int, str]:
    """A sort key: built-in models or datasets in the paper's order, then the user's."""
    names = builtin_names()[kind]
    return (names.index(name) if name in names else len(names), name)


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(_CANONICAL.encode(value).encode()).hexdigest()[:16]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once written, so that no reader meets half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_target(path: Path, content: str, holds_it: Callable[[Path], bool]) -> None:
    """A file that the user names may be new, or an earlier output of the same kind. Told before any long work."""
    if path.is_dir() or (path.is_file() and path.stat().st_size and not holds_it(path)):
        raise GtbenchError(f"{path} exists and does not hold {content}; name another file")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise GtbenchError(f"{path} cannot be written: {folder} is not a folder that you may write to")


def begins_with(pattern: bytes) -> Callable[[Path], bool]:
    """For `require_target`."""

    def holds_it(path: Path) -> bool:
        with path.open("rb") as file:
            return re.match(pattern, file.read(2**12)) is not None

    return holds_it


def members_of(archive: Path) -> list[str]:
    """None, if it is no zip archive."""
    try:
        with zipfile.ZipFile(archive) as opened:
            return opened.namelist()
    except zipfile.BadZipFile, OSError, NotImplementedError, ValueError:
        return []


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())
