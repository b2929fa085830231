"""Combines stores by copying their files, which gives what a git merge of them would."""

import hashlib
from pathlib import Path

from gtbench._files import replacing
from gtbench._messages import GtbenchError
from gtbench.store import format1
from gtbench.store.index import plan_files
from gtbench.store.store import Store, record_files


def merge(sources: list[Path], target: Store) -> int:
    """Returns how many files were new or longer. Nothing is written unless every source can be read."""
    files = [pair for source in sources for pair in _files_of(source)]
    with target.locked():
        return sum(_bring(path.read_bytes(), target.home / name) for path, name in files)


def _files_of(source: Path) -> list[tuple[Path, Path]]:
    """Each file, with its name in a store."""
    # A folder that holds `results`, and a bare `records` folder, can only mean the store next to them.
    source = next((one for one in (source, source / "results") if (one / "records").is_dir()), source)
    source = source.resolve().parent if source.resolve().name == "records" else source
    paths = [*format1.manifests(source), *(path for _, path in plan_files(source)), *record_files(source)]
    if not paths:
        raise GtbenchError(f"{source} is not a folder of results: it has no records")
    Store([source])
    return [(path, path.relative_to(source)) for path in paths]


def _bring(content: bytes, path: Path) -> bool:
    mark = hashlib.sha256(content).hexdigest()[:8]
    if path.name == "manifest.json":
        if path.exists() and path.read_bytes() == content:
            return False
        path = path.parent / "records" / f"manifest-{mark}.json"
    # Files only grow, so of two copies the longer holds both. Format 1 gave everyone's files the same names.
    if path.exists() and not (content.startswith(own := path.read_bytes()) or own.startswith(content)):
        path = path.with_name(f"{path.stem}.{mark}{path.suffix}")
    if path.exists() and path.stat().st_size >= len(content):
        return False
    with replacing(path) as partial:
        partial.write_bytes(content)
    return True
