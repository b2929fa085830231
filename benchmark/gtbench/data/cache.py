"""A disk cache of named arrays, without pickle."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from gtbench._files import digest, replacing
from gtbench._messages import notice
from gtbench.data.archives import DamagedError, read_arrays

Arrays = dict[str, np.ndarray]

# Raise when a reader or a preprocessing step changes what it returns.
_VERSION = 2


def data_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "gtbench"
    return Path(os.environ.get("GTBENCH_DATA") or default).expanduser()


def cached(kind: str, settings: Any, compute: Callable[[], Arrays]) -> Arrays:
    """`compute()`, kept under everything that it depends on. Workers wait for each other and compute it once."""
    path = _path_of(kind, settings)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if (arrays := stored(kind, settings)) is None:
            keep(kind, settings, arrays := compute())
        return arrays


def stored(kind: str, settings: Any) -> Arrays | None:
    try:
        return read_arrays(path := _path_of(kind, settings))
    except FileNotFoundError:
        return None
    except DamagedError:
        notice(f"rebuilding the damaged cache entry {path}")
        return None


def keep(kind: str, settings: Any, arrays: Arrays) -> None:
    with replacing(_path_of(kind, settings)) as partial, partial.open("wb") as target:
        np.savez(target, allow_pickle=False, **arrays)


def forget(kind: str, settings: Any) -> None:
    _path_of(kind, settings).unlink(missing_ok=True)


def _path_of(kind: str, settings: Any) -> Path:
    return data_folder() / "cache" / f"{kind}-{digest([_VERSION, settings])}.npz"
