"""Combines stores by copying their files, and keeps the target's own rows as they were."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from gtbench._files import write_bytes
from gtbench._messages import GtbenchError, notice
from gtbench.data.description import DatasetDescription
from gtbench.store.descriptions import ModelDescription
from gtbench.store.listing import listed_at
from gtbench.store.migration import plan_files
from gtbench.store.store import Store, record_files
from gtbench.store.versions import as_shown, builtin_revision, origin_of


def merge(sources: list[Path], target: Store) -> Store:
    """Returns the merged store. Nothing is written unless every source can be read."""
    files = [pair for source in sources for pair in _files_of(source)]
    with target.locked():
        for path, name in files:
            _bring(path.read_bytes(), target.home / name)
    merged = Store(target.folders)
    order = merged.next_order
    models = {name: _kept(own[-1], merged.models[name], order) for name, own in target.models.items()}
    datasets = {name: _kept(own[-1], merged.datasets[name], order) for name, own in target.datasets.items()}
    for one in (one for recorded in target.places.values() for one in listed_at(recorded).values()):
        cell, now = one.cell, merged.listed(one.cell)
        model, dataset = models[cell.model.name], datasets[cell.dataset.name]
        plain = as_shown(cell.model, target.models), as_shown(cell.dataset, target.datasets)
        if not model or not dataset or plain != (target.models[model.name][-1], target.datasets[dataset.name][-1]):
            continue
        if now and builtin_revision(now.cell.model) > builtin_revision(cell.model):
            continue
        # The latest record counts, so what has been displaced is recorded once more.
        cell = replace(cell, model=cell.model if cell.model.builtin else model, dataset=dataset)
        for run in one.runs.values():
            if run.tuned and not merged.shows(again := replace(run, cell=replace(cell, runs=run.cell.runs))):
                merged.add(again)
    merged.settle_versions()
    return merged


def _kept[Version: (ModelDescription, DatasetDescription)](
    own: Version, merged: list[Version], order: int
) -> Version | None:
    """`own`, still under its plain name. None, if it had come from someone who has edited it since."""
    if builtin_revision(own) or own.revision == merged[-1].revision:
        return own
    made_here = own.origin == origin_of(getattr(own, "source", ""))
    if not made_here and any(own.revision in one.replaces and own.origin == one.origin for one in merged):
        notice(f"{own.name} is replaced by the later version that its author has recorded")
        return None
    return replace(own, order=order, replaces=())


def _files_of(source: Path) -> list[tuple[Path, Path]]:
    """Each file, with its name in a store."""
    # A folder that holds `results`, and a bare `records` folder, can only mean the store next to them.
    source = next((one for one in (source, source / "results") if (one / "records").is_dir()), source)
    source = source.resolve().parent if source.resolve().name == "records" else source
    if not (paths := [*plan_files(source), *record_files(source)]):
        raise GtbenchError(f"{source} is not a folder of results: it has no records")
    Store([source])
    return [(path, path.relative_to(source)) for path in (*source.glob("records/*/*/*.npz"), *paths)]


def _bring(content: bytes, path: Path) -> None:
    mark = hashlib.sha256(content).hexdigest()[:8]
    if path.name == "manifest.json" and not (path.exists() and path.read_bytes() == content):
        path = path.parent / "records" / f"manifest-{mark}.json"
    # Files only grow, so of two copies the longer holds both. Two that differ are both kept.
    if path.exists() and not (content.startswith(own := path.read_bytes()) or own.startswith(content)):
        path = path.with_name(f"{path.stem}.{mark}{path.suffix}")
    if not path.exists() or path.stat().st_size < len(content):
        write_bytes(path, content)
