"""The index: a store's plan files, replayed in order. It says which cells are current, and describes them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from gtbench.store import format1
from gtbench.store.cell import Cell
from gtbench.store.descriptions import (
    Cells,
    Columns,
    DatasetDescription,
    Description,
    ModelDescription,
    ProtocolDescription,
    StudyDescription,
    is_numbered,
)
from gtbench.store.lines import read_lines

Versioned = TypeVar("Versioned", ModelDescription, DatasetDescription)
_DECODERS = {2: msgspec.json.Decoder(Description).decode}


@dataclass(frozen=True)
class Listed:
    """A current cell, with its row and its column."""

    cell: Cell
    model: ModelDescription
    dataset: DatasetDescription


@dataclass
class Index:
    """An edit replaces a model or a graph. Two that only share a name, as after a merge, are both current."""

    protocols: dict[str, ProtocolDescription] = field(default_factory=dict)  # by identity, the latest last
    models: dict[str, list[ModelDescription]] = field(default_factory=dict)  # by name, the latest last
    datasets: dict[str, list[DatasetDescription]] = field(default_factory=dict)
    studies: dict[tuple[str, str], StudyDescription] = field(default_factory=dict)  # by model and name
    columns: dict[str, Columns] = field(default_factory=dict)  # by protocol
    cells: dict[tuple[str, ...], Cells] = field(default_factory=dict)  # by place

    @classmethod
    def read(cls, folders: list[Path], quiet: bool = False) -> "Index":
        """A later folder overrides an earlier one, but never takes a built-in model back to an earlier revision."""
        index = cls()
        for folder in folders:
            own = cls()
            for line in _lines_of(folder, quiet):
                own._take(line)
            for name, versions in own.models.items():
                beneath = [one for one in index.models.get(name, ()) if one.builtin and versions[-1].builtin]
                index.models[name] = _with_version(beneath, versions[-1]) if beneath else versions
            index.datasets |= own.datasets
            for protocol in own.protocols.values():
                index._take(protocol)
            index.studies |= own.studies
            index.columns |= own.columns
            index.cells |= own.cells
        return index

    def listed(self, protocol: str) -> list[Listed]:
        """The protocol's cells, less those of a model or a graph that has since been edited."""
        found = []
        for _, line in sorted(self.cells.items()):
            first = line.cells[0]
            revision, graph = first.conditions.revision, first.conditions.graph
            # A store that is opened without the one beneath it has only the names.
            models = self.models.get(first.model) or [
                ModelDescription(first.model, revision, first.model, builtin=is_numbered(revision))
            ]
            if is_numbered(revision):  # a built-in model's cell stays until it is trained again
                revision = next((one.revision for one in models if one.builtin), revision)
            model = _version(models, revision)
            datasets = self.datasets.get(first.dataset) or [DatasetDescription(first.dataset, graph, first.dataset)]
            if line.protocol == protocol and model and (dataset := _version(datasets, graph)):
                found += [Listed(cell, model, dataset) for cell in line.cells]
        return found

    def news(self, lines: Iterable[Description]) -> list[Description]:
        """The lines that change something, with all that their cells need: a plan file must stand on its own."""
        lines = list(lines)
        cells = [line.cells[0] for line in lines if isinstance(line, Cells) and not self._holds(line)]
        models, datasets = {cell.model for cell in cells}, {cell.dataset for cell in cells}
        news: list[Description] = []
        for line in lines:
            if isinstance(line, ModelDescription):
                if line.name in models or (line.name in self.models and not self._holds(line)):
                    news.append(_as_edit(self.models.get(line.name, []), line))
            elif isinstance(line, DatasetDescription):
                if line.name in datasets or not self._holds(line):
                    news.append(_as_edit(self.datasets.get(line.name, []), line))
            elif not self._holds(line) or (cells and not isinstance(line, Cells)):
                news.append(line)
        return news

    def _holds(self, line: Description) -> bool:
        match line:
            case ModelDescription():
                versions = self.models.get(line.name, [])
                return line in versions or _with_version(versions, line) == versions
            case DatasetDescription():
                return line in self.datasets.get(line.name, ())
            case ProtocolDescription():
                return line == self.protocols.get(line.identity)
            case StudyDescription():
                return line == self.studies.get((line.model, line.name))
            case Columns():
                return line == self.columns.get(line.protocol)
        return line == self.cells.get(line.place)

    def _take(self, line: Description) -> None:
        match line:
            case ModelDescription():
                self.models[line.name] = _with_version(self.models.get(line.name, []), line)
            case DatasetDescription():
                self.datasets[line.name] = _with_version(self.datasets.get(line.name, []), line)
            case ProtocolDescription():
                self.protocols.pop(line.identity, None)
                self.protocols[line.identity] = line
            case StudyDescription():
                self.studies[line.model, line.name] = line
            case Columns():
                self.columns[line.protocol] = line
            case Cells():
                self.cells[line.place] = line


def plan_files(folder: Path) -> list[tuple[int, Path]]:
    """With their numbers, in order."""
    matches = ((re.match(r"plan-(\d+)", path.name), path) for path in folder.glob("records/plan-*.jsonl"))
    return sorted((int(match[1]), path) for match, path in matches if match)


def _lines_of(folder: Path, quiet: bool) -> Iterator[Description]:
    for path in format1.manifests(folder):
        yield from format1.read_manifest(path, quiet)
    for _, path in plan_files(folder):
        yield from read_lines(path, _DECODERS, quiet)


def _with_version(versions: list[Versioned], new: Versioned) -> list[Versioned]:
    kept = [one for one in versions if one.revision not in (new.revision, new.replaces)]
    if is_numbered(new.revision):
        if any(is_numbered(one.revision) and int(one.revision) > int(new.revision) for one in versions):
            return versions
        kept = [one for one in kept if not is_numbered(one.revision)]
    kept.append(replace(new, replaces=""))
    return kept


def _as_edit(versions: list[Versioned], new: Versioned) -> Versioned:
    """Of several people's versions, it replaces the one from the same file."""
    if not versions or any(one.revision == new.revision for one in versions):
        return new
    own = [one for one in versions if getattr(one, "origin", "") == getattr(new, "origin", "")]
    return replace(new, replaces=(own or versions)[-1].revision)


def _version(versions: list[Versioned], revision: str) -> Versioned | None:
    """The latest keeps the plain name."""
    found = next((one for one in versions if one.revision == revision), None)
    if found is None or found is versions[-1]:
        return found
    return replace(found, name=f"{found.name}@{revision[:6]}", display=f"{found.display} (version {revision[:6]})")
