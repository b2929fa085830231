"""Where the shipped files lie, and how files are written."""

import hashlib
import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parent


def shipped(folder: str) -> Path:
    """`models`, `datasets` or `results`: inside the package when installed from a wheel, else in the checkout."""
    installed = PACKAGE / "builtin"
    return (installed if installed.is_dir() else PACKAGE.parents[1]) / folder


def plugin_folders(folder: str) -> list[Path]:
    """The shipped folder, then the one of that name in the working directory."""
    return list(dict.fromkeys([shipped(folder), Path(folder).resolve()]))


@cache
def builtin_names() -> dict[str, list[str]]:
    return tomllib.loads((PACKAGE / "builtin.toml").read_text(encoding="utf-8"))


def reserved_names(kind: str) -> list[str]:
    """The built-in models or datasets whose names no user's own may have."""
    return [name for name in builtin_names()[kind] if name not in builtin_names()["yielding"]]


def table_order(name: str, kind: str) -> tuple[int, str]:
    """A sort key: built-in models or datasets in the paper's order, then the user's."""
    names = builtin_names()[kind]
    return (names.index(name) if name in names else len(names), name)


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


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


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
