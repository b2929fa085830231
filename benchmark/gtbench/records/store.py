"""Records on disk: JSON lines, one file for each dataset, split and model, only ever appended to."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from gtbench._messages import GtbenchError, notice
from gtbench.records.cell import FORMAT, Record

_REQUIRED = {"format", "key", "kind", "status"}


class Store:
    """Reads all its folders, a later one overriding an earlier one, and writes to the last."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = list(dict.fromkeys(folder.resolve() for folder in reversed(folders)))[::-1]
        self.home = self.folders[-1]
        self.records: dict[str, Record] = {}
        self._sizes: dict[Path, int] = {}
        for folder in self.folders:
            if folder.exists() and not folder.is_dir():
                raise GtbenchError(f"{folder} is a file, and results need a folder")
            for path in sorted(folder.glob("records/*/*/*.jsonl")):
                self._read(path)

    def refresh(self, dataset: str, split: str, model: str) -> None:
        """Take in what another command has added meanwhile."""
        path = self._path(dataset, split, model)
        if path.exists() and path.stat().st_size != self._sizes.get(path):
            with self.locked():
                self._read(path)

    def add(self, record: Record) -> None:
        """Keep a record, unless another command was first with it. Only a failure can be superseded."""
        path = self._path(record["dataset"], record["split"], record["conditions"]["model"])
        with self.locked():
            if path.exists():
                self._read(path)
            known = self.records.get(record["key"])
            if known and (known["status"] != "failed" or known.get("error") == record.get("error")):
                return
            _append(path, json.dumps(record, allow_nan=False, separators=(",", ":")))
            self._read(path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.home.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home / "store.lock"):
            yield

    def _path(self, dataset: str, split: str, model: str) -> Path:
        folder, name = (quote(text, safe="").replace(".", "%2E") for text in (dataset, model))
        return self.home / "records" / folder / split / f"{name}.jsonl"

    def _read(self, path: Path) -> None:
        content = path.read_bytes()
        first_time = path not in self._sizes
        self._sizes[path] = len(content)
        for number, line in enumerate(content.splitlines(), start=1):
            if record := _parse(line):
                require_known_format(record["format"], path)
                known = self.records.get(record["key"])
                if known is None or record["status"] != "failed" or known["status"] == "failed":
                    self.records[record["key"]] = record
            elif first_time and line.strip():
                notice(f"ignoring line {number} of {path}: it is not a whole record")


def require_known_format(version: object, path: Path) -> None:
    if version != FORMAT:
        raise GtbenchError(f"{path} has format {version}, and this gtbench reads format {FORMAT}. Upgrade gtbench")


def _parse(line: bytes) -> Record | None:
    try:
        record = json.loads(line)
    except ValueError:
        return None
    return record if isinstance(record, dict) and record.keys() >= _REQUIRED else None


def _append(path: Path, line: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    content = path.read_bytes() if path.exists() else b""
    tail = content.rpartition(b"\n")[2]
    whole = _parse(tail) is not None
    end = len(content) if whole else len(content) - len(tail)  # a torn last line is written over
    try:
        with path.open("ab") as file:
            file.truncate(end)
            file.write(b"\n" * whole + line.encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        if path.exists():
            os.truncate(path, end)
        raise
