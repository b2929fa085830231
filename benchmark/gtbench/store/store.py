"""Records on disk. Every command writes files of its own, so stores combine by copying, and git sees no conflict."""

import io
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import msgspec
import numpy as np
from filelock import FileLock
from msgspec.structs import replace

from gtbench._files import digest, write_bytes
from gtbench._machine import without_collection
from gtbench._messages import GtbenchError
from gtbench.data.archives import DamagedError, read_arrays
from gtbench.data.cache import Arrays
from gtbench.store.descriptions import ProtocolDescription
from gtbench.store.lines import append, drop_torn_line, read_lines
from gtbench.store.listing import Listed, listed_at
from gtbench.store.migration import DECODERS, migrate
from gtbench.store.record import FORMAT, Cell, Run, Trial
from gtbench.store.versions import current_versions

_DECODERS = {FORMAT: msgspec.json.Decoder(Run).decode, **DECODERS}
_LONGEST_NAME = 200  # file systems allow 255 bytes, and a writer's mark follows the name


class Store:
    """Reads all its folders, and writes to the last."""

    @without_collection()
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = list(dict.fromkeys(folder.resolve() for folder in reversed(folders)))[::-1]
        self.home, self._writer = self.folders[-1], secrets.token_hex(4)
        # In each of these, later records come last.
        self.runs: list[Run] = []
        self.places: dict[tuple[str, ...], list[Run]] = defaultdict(list)
        self.fits: dict[str, list[Run]] = defaultdict(list)  # by the key of the chosen fit
        self.searches: dict[str, list[Run]] = defaultdict(list)  # by search key
        self.protocols: dict[str, ProtocolDescription] = {}  # by identity
        self.next_order, self._sizes = 1, dict[Path, int]()
        runs, older = [], dict[Path, list[object]]()
        for folder in self.folders:
            if folder.exists() and not folder.is_dir():
                raise GtbenchError(f"{folder} is a file, and results need a folder")
            lines = {path: self._new_lines(path) for path in record_files(folder)}
            own = (line for found in lines.values() for line in found if isinstance(line, Run))
            runs += sorted(own, key=lambda run: run.order)
            older |= {path: [line for line in found if not isinstance(line, Run)] for path, found in lines.items()}
        migrated, self._unfinished = migrate(self.folders, older)
        for run in migrated + runs:
            self._take(run)
        self.settle_versions()

    def settle_versions(self) -> None:
        self.models = current_versions(run.cell.model for run in self.runs)
        self.datasets = current_versions(run.cell.dataset for run in self.runs)

    def listed(self, cell: Cell) -> Listed | None:
        """What the tables show in this cell's place."""
        return listed_at(self.places.get(cell.place, [])).get(cell.variant)

    def shows(self, run: Run) -> bool:
        """Whether the tables have this run, as it is described. What is built in is not recorded again for a word."""

        def words(cell: Cell) -> object:
            own = [(one.revision, one.order) if one.builtin else one for one in (cell.model, cell.dataset)]
            return cell.identity, cell.study, cell.notes, own

        listed = self.listed(run.cell)
        if not listed or run.number not in listed.runs or words(listed.cell) != words(run.cell):
            return False
        return listed.runs[run.number].outcome == run.outcome

    def refresh(self, cell: Cell) -> None:
        """Take in what another command has added meanwhile."""
        if any(path.stat().st_size != self._sizes.get(path) for path in self._files_of(cell)):
            with self.locked():
                self._catch_up(cell)

    def add(self, run: Run, predictions: Arrays | None = None) -> None:
        """Keep a run, unless another command was first with it."""
        stem = _stem_of(run.cell)
        with self.locked():
            self._catch_up(run.cell)
            if not self.shows(run):
                if predictions:
                    run = replace(run, predictions=f"{stem}.{self._writer}-{self.next_order}.npz")
                    np.savez_compressed(packed := io.BytesIO(), allow_pickle=False, **predictions)
                    write_bytes(self.home / run.predictions, packed.getvalue())
                append(self.home / f"{stem}.{self._writer}.jsonl", replace(run, order=self.next_order))
                self._catch_up(run.cell)
        if len(self.unfinished(run.cell, run.number)) <= run.cell.trials:
            self._journal(run.cell, run.number).unlink(missing_ok=True)

    def predictions(self, run: Run) -> Arrays | None:
        """Of the test nodes in order: `classes`, `correct` as bits and, of two classes, `probabilities[level]`."""
        for path in (folder / run.predictions for folder in self.folders):
            with suppress(OSError, DamagedError):
                return read_arrays(path)
        return None

    def keep_unfinished(self, cell: Cell, number: int, trials: Sequence[Trial]) -> None:
        """A run's trials so far. Any thread may call this."""
        write_bytes(self._journal(cell, number), msgspec.json.encode(trials))

    def unfinished(self, cell: Cell, number: int) -> tuple[Trial, ...]:
        with suppress(FileNotFoundError, ValueError):
            return msgspec.json.decode(self._journal(cell, number).read_bytes(), type=tuple[Trial, ...])
        return self._unfinished.get(cell.search_key(number), ())

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.home.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home / "store.lock"):
            yield

    def _journal(self, cell: Cell, number: int) -> Path:
        return self.home / "unfinished" / f"{cell.search_key(number)}.json"

    def _files_of(self, cell: Cell) -> list[Path]:
        return sorted(self.home.glob(f"{_stem_of(cell)}.*jsonl"))

    def _catch_up(self, cell: Cell) -> None:
        for path in self._files_of(cell):
            drop_torn_line(path)
            for line in self._new_lines(path):
                if isinstance(line, Run):
                    self._take(line)

    def _new_lines(self, path: Path) -> list[object]:
        start, self._sizes[path] = self._sizes.get(path, 0), path.stat().st_size
        return list(read_lines(path, _DECODERS, start))

    def _take(self, run: Run) -> None:
        cell = run.cell
        self.runs.append(run)
        self.places[cell.place].append(run)
        self.fits[run.fit.key].append(run)
        if cell.trials:
            self.searches[cell.search_key(run.number)].append(run)
        self.protocols.pop(cell.protocol.identity, None)
        self.protocols[cell.protocol.identity] = cell.protocol
        self.next_order = max(self.next_order, run.order + 1)


def record_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("records/*/*/*.jsonl"))


def _stem_of(cell: Cell) -> str:
    return "/".join(["records", _file_name(cell.dataset.name), cell.split, _file_name(cell.model.name)])


def _file_name(text: str) -> str:
    name = quote(text, safe="").replace(".", "%2E")
    return name if len(name) <= _LONGEST_NAME else f"{name[:60]}-{digest(text)}"
