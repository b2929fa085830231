"""Records on disk. Every command writes files of its own, so stores combine by copying, and git sees no conflict."""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote, unquote

import msgspec
from filelock import FileLock

from gtbench._files import digest
from gtbench._messages import GtbenchError, notice
from gtbench.store import five_runs, format1
from gtbench.store.cell import Cell, Records, outcome
from gtbench.store.descriptions import Description
from gtbench.store.index import Index, plan_files
from gtbench.store.lines import append, drop_torn_line, read_lines
from gtbench.store.record import Environment, Failure, Record

_LINE = msgspec.json.Decoder(Record | Environment)
_DECODERS = {1: format1.decode_record, 2: lambda line: (_LINE.decode(line),)}
_LONGEST_NAME = 200  # file systems allow 255 bytes, and a writer's mark follows the name


class Store:
    """Reads all its folders, and writes to the last."""

    def __init__(self, folders: Sequence[Path], label: str = "") -> None:
        """`label` is that of the protocol that the command asks for."""
        self._label = label
        self.folders = list(dict.fromkeys(folder.resolve() for folder in reversed(folders)))[::-1]
        self.home = self.folders[-1]
        self.records: dict[str, list[Record]] = {}
        self.environments: dict[str, Environment] = {}
        self._sizes: dict[Path, int] = {}
        self._writer, self._written = secrets.token_hex(4), set[tuple[Path, str]]()
        for folder in self.folders:
            if folder.exists() and not folder.is_dir():
                raise GtbenchError(f"{folder} is a file, and results need a folder")
            for path in record_files(folder):
                self._read(path)
        self.index = self._read_index(quiet=False)
        self._tell_of_strays()

    def standing(self, retry_failed: bool) -> Records:
        """The records that need not be made again."""
        if not retry_failed:
            return self.records
        return {key: found for key, found in self.records.items() if not isinstance(found[0], Failure)}

    def refresh(self, cell: Cell) -> None:
        """Take in what another command has added meanwhile."""
        if changed := [path for path in self._files_of(cell) if path.stat().st_size != self._sizes.get(path)]:
            with self.locked():
                for path in changed:
                    self._read(path)

    def add(self, cell: Cell, record: Record, environment: Environment) -> None:
        """Keep a record, unless another command was first with it. Only a failure can be superseded."""
        own = self._folder_of(cell) / f"{_file_name(cell.model)}.{self._writer}.jsonl"
        with self.locked():
            for path in self._files_of(cell):
                drop_torn_line(path)
                if path.stat().st_size != self._sizes.get(path):
                    self._read(path)
            known = self.records.get(record.key, [None])[0]
            if known is None or (isinstance(known, Failure) and known.error != getattr(record, "error", None)):
                append(own, [record] if (own, environment.name) in self._written else [environment, record])
                self._written.add((own, environment.name))
                self._read(own)

    def describe(self, lines: Iterable[Description]) -> None:
        """Write a plan file with those of the lines that are news."""
        if not self.index.news(lines := list(lines)):
            return
        with self.locked():
            if news := self._read_index(quiet=True).news(lines):
                # A counter orders the files without trusting anyone's clock.
                number = 1 + max((number for number, _ in plan_files(self.home)), default=0)
                append(self.home / "records" / f"plan-{number:06}-{self._writer}.jsonl", news)
            self.index = self._read_index(quiet=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.home.mkdir(parents=True, exist_ok=True)
        with FileLock(self.home / "store.lock"):
            yield

    def _read_index(self, quiet: bool) -> Index:
        index = Index.read(self.folders, quiet)
        if self._label == five_runs.LABEL:
            five_runs.inherit(index)
        return index

    def _folder_of(self, cell: Cell) -> Path:
        return self.home / "records" / _file_name(cell.dataset) / cell.split

    def _files_of(self, cell: Cell) -> list[Path]:
        return sorted(self._folder_of(cell).glob(f"{_file_name(cell.model)}.*jsonl"))

    def _read(self, path: Path) -> None:
        seen, self._sizes[path] = path in self._sizes, path.stat().st_size
        for lines in read_lines(path, _DECODERS, quiet=seen):
            for line in lines:
                if isinstance(line, Environment):
                    self.environments[line.name] = line
                elif not (known := self.records.get(line.key)) or isinstance(known[0], Failure):
                    self.records[line.key] = [line]
                elif not isinstance(line, Failure) and outcome(line) not in map(outcome, known):
                    known.append(line)

    def _tell_of_strays(self) -> None:
        """Records that no plan describes are in no table, which must not pass in silence."""
        cells = [line.cells[0] for line in self.index.cells.values()]
        planned = {(_file_name(cell.dataset), cell.split, _file_name(cell.model)) for cell in cells}
        planned |= {(cell.dataset, cell.split, cell.model) for cell in cells}
        strays = [
            path
            for path in self._sizes
            if (place := (*path.parts[-3:-1], path.name.partition(".")[0])) not in planned
            and tuple(map(unquote, place)) not in planned
        ]
        if strays:
            others = f" and {len(strays) - 1} more" if len(strays) > 1 else ""
            notice(
                f"no plan describes {strays[0]}{others}, so those records are in no table. "
                "Combine stores with: gtbench merge THEIR_RESULTS"
            )


def record_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("records/*/*/*.jsonl"))


def _file_name(text: str) -> str:
    name = quote(text, safe="").replace(".", "%2E")
    return name if len(name) <= _LONGEST_NAME else f"{name[:60]}-{digest(text)}"
