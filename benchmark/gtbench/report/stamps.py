"""What a report was made from, so that what has not changed is not made again. This imports nothing heavy."""

import hashlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec

from gtbench._files import PACKAGE, digest, shipped, write_bytes

_LIBRARIES = ("matplotlib", "seaborn", "textalloc", "pandas", "scipy", "numpy")


class Summary(msgspec.Struct):
    """A report as the terminal shows it."""

    whole: str
    models: dict[str, str]  # of each of the user's own
    datasets: dict[str, str]  # likewise

    def about(self, models: list[str], datasets: list[str]) -> str:
        """What is the user's own among these. Without any, the whole."""
        texts = [self.datasets[name] for name in datasets if name in self.datasets]
        texts += [self.models[name] for name in models if name in self.models]
        return "\n\n".join(texts) or self.whole


class Stamp(msgspec.Struct):
    inputs: str  # a hash of all that the files depend on
    files: dict[str, str]  # the hash of each, by its path in the reports folder
    words: list[str]  # what goes with them

    @classmethod
    def of(cls, inputs: str, files: dict[str, bytes], words: list[str]) -> Stamp:
        return cls(inputs, {name: _hash(content) for name, content in files.items()}, words)

    def contents(self, folder: Path, inputs: str) -> dict[str, bytes] | None:
        """The files, if they are still as they would be made now."""
        if inputs == self.inputs:
            with suppress(OSError):
                found = {name: (folder / name).read_bytes() for name in self.files}
                return found if {name: _hash(content) for name, content in found.items()} == self.files else None
        return None


def read_stamps(path: Path) -> dict[str, Stamp]:
    with suppress(OSError, ValueError):
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Stamp])
    return {}


def write_stamps(path: Path, stamps: dict[str, Stamp]) -> None:
    write_bytes(path, msgspec.json.encode(stamps))


def states_of(paths: list[Path]) -> list[tuple[str, int, int]]:
    return [(str(path), (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]


@cache
def product_state() -> str:
    """Changes with gtbench's own files, and with the libraries that shape a report."""
    folders = (PACKAGE, shipped("models"), shipped("datasets"))
    files = [path for folder in folders for path in sorted(folder.rglob("*.*")) if "__pycache__" not in path.parts]
    return digest([states_of(files), [version(name) for name in _LIBRARIES]])


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
