"""Datasets by name, path or object, and the one loader for all of them."""

import tomllib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gtbench._files import builtin_names, plugin_folders, shipped, table_order
from gtbench._messages import GtbenchError, notice
from gtbench._names import find, resolve
from gtbench.data.arrays import from_pyg, read_npz
from gtbench.data.cache import cached
from gtbench.data.download import Source, fetch
from gtbench.data.graph import GraphData
from gtbench.data.published import read_amgcn, read_planetoid, read_wikics
from gtbench.data.synthetic import contextual_block_model

_READERS = {"npz": read_npz, "amgcn": read_amgcn, "planetoid": read_planetoid, "wikics": read_wikics}
_KEYS: dict[str, type] = {
    **dict.fromkeys(["display", "credit", "reader", "content_hash", "path", "nodes", "edges", "decimal"], str),
    **dict.fromkeys(["shape", "columns", "generator"], dict),
    "sources": list,
}
_SHAPE = {"nodes", "edges", "features", "classes", "homophily"}


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    read: Callable[[], GraphData]
    declared: dict[str, Any] = field(default_factory=dict)  # its TOML file
    builtin: bool = False

    @cached_property
    def graph(self) -> GraphData:
        graph = self.read()
        found = {**graph.shape(), "content_hash": graph.content_hash}
        expected = {**self.declared.get("shape", {}), "content_hash": self.declared.get("content_hash")}
        for key, value in expected.items():
            if value is not None and found[key] != value:
                raise GtbenchError(f"{self.name} is not the expected graph: {key} is {found[key]}, not {value}")
        if not self.builtin:
            notice(f"{self.name}: {graph.summary()}")
        return graph

    @property
    def content_hash(self) -> str:
        """Declared where possible, so that planning needs no data."""
        return self.declared.get("content_hash") or self.graph.content_hash

    @property
    def has_given_split(self) -> bool:
        return not self.builtin and len(self.graph.given) > 0

    def describe(self, load: bool = True) -> dict[str, Any]:
        """What the report must know. Without `load`, only what the TOML file declares."""
        shape = self.declared.get("shape", {})
        return {
            "display": self.declared.get("display", self.name),
            "credit": self.declared.get("credit", ""),
            "graph": self.content_hash if load else self.declared.get("content_hash"),
            **(self.graph.shape() if load and set(shape) != _SHAPE else shape),
        }


def registered_datasets() -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    for folder in plugin_folders("datasets"):
        for path in sorted(folder.glob("*.toml")):
            try:
                dataset = _from_toml(path, folder == shipped("datasets") and path.stem in builtin_names()["datasets"])
            except GtbenchError as error:
                notice(f"skipping {error}")
                continue
            if not find(dataset.name, datasets):
                datasets[dataset.name] = dataset
            elif datasets.get(dataset.name, dataset).declared != dataset.declared or dataset.name not in datasets:
                raise GtbenchError(f"{path} clashes with another dataset called {dataset.name}; rename it")
    return dict(sorted(datasets.items(), key=lambda item: table_order(item[0], "datasets")))


def open_dataset(wanted: Any, registered: dict[str, Dataset]) -> Dataset:
    """A dataset from a registered name, a path or a PyG `Data`, whose `name` attribute names it."""
    if isinstance(wanted, str) and (name := find(wanted, registered)):
        return registered[name]
    if not isinstance(wanted, str | Path):
        graph = from_pyg(wanted)
        dataset = Dataset(str(getattr(wanted, "name", None) or f"graph_{graph.content_hash[:6]}"), lambda: graph)
    elif Path(wanted).expanduser().exists():
        dataset = _from_path(Path(wanted).expanduser())
    elif isinstance(wanted, Path) or Path(wanted).name != wanted or Path(wanted).suffix:
        raise GtbenchError(f"there is no file or folder {wanted}")
    else:
        return registered[resolve(wanted, registered, "dataset")]
    if clash := find(dataset.name, builtin_names()["datasets"]):
        raise GtbenchError(f"your graph is called {dataset.name}, like the built-in {clash}; rename it")
    return dataset


def _from_path(path: Path) -> Dataset:
    if path.is_dir():
        return Dataset(path.resolve().name, lambda: _read_tables(path, {}))
    if path.suffix.lower() == ".npz":
        return Dataset(path.stem, lambda: read_npz([path]))
    if path.suffix.lower() == ".toml":
        return _from_toml(path, builtin=False)
    raise GtbenchError(f"{path}: a dataset is a folder with nodes and edges tables, an .npz file or a .toml file")


def _from_toml(path: Path, builtin: bool) -> Dataset:
    try:
        declared = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        declared = {resolve(key, _KEYS, "key"): value for key, value in declared.items()}
        for key, value in declared.items():
            if not isinstance(value, _KEYS[key]):
                raise GtbenchError(f"{key} must be a {_KEYS[key].__name__}, not {value!r}")
        if "shape" in declared:
            declared["shape"] = {resolve(key, _SHAPE, "statistic"): size for key, size in declared["shape"].items()}
        return Dataset(path.stem, _reader(path, declared, builtin), declared, builtin)
    except (GtbenchError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GtbenchError(f"{path}: {error}") from None


def _reader(path: Path, declared: dict[str, Any], builtin: bool) -> Callable[[], GraphData]:
    if "generator" in declared and builtin:
        return lambda: contextual_block_model(**declared["generator"])
    if "sources" in declared:
        # Planetoid's files are pickles, which only the shipped checksums may vouch for.
        readers = [name for name in _READERS if builtin or name != "planetoid"]
        reader = resolve(declared.get("reader", "npz"), readers, "reader")
        try:
            sources = [Source(str(source["url"]), dict(source["files"])) for source in declared["sources"]]
        except (KeyError, TypeError, ValueError):
            sources = []
        if not sources:
            raise GtbenchError("each [[sources]] entry needs a url and a table of files with their SHA-256")
        return lambda: _read_published(path.stem, reader, sources)
    target = path.parent / declared.get("path", ".")
    return lambda: read_npz([target]) if target.suffix == ".npz" else _read_tables(target, declared)


def _read_published(name: str, reader: str, sources: list[Source]) -> GraphData:
    settings = [reader, [asdict(source) for source in sources]]
    return GraphData.from_arrays(cached("graph", settings, lambda: _READERS[reader](fetch(name, sources)).to_arrays()))


def _read_tables(folder: Path, declared: dict[str, Any]) -> GraphData:
    from gtbench.data.tables.graph import read_tables  # pandas is slow to import

    return read_tables(folder, declared)
