"""Datasets by name, path or object, and the one loader for all of them."""

import dataclasses
import io
import pkgutil
import tomllib
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gtbench._files import builtin_names, plugin_files, plugin_folders, shipped, table_order
from gtbench._messages import GtbenchError, notice, plural
from gtbench._names import find, resolve
from gtbench.data.arrays import read_npz
from gtbench.data.builtin_readers import read_index_split, read_planetoid_split
from gtbench.data.cache import Arrays, cached
from gtbench.data.cautions import tell_of_risks
from gtbench.data.description import DatasetDescription
from gtbench.data.download import Source, fetch
from gtbench.data.graph import TRAIN, GraphData
from gtbench.data.names import FILE_SUFFIXES, NETWORKX_SUFFIXES, name_of_file
from gtbench.data.other_files import read_matlab, read_networkx, read_torch
from gtbench.data.pyg import from_pyg, is_dataset
from gtbench.data.synthetic import contextual_block_model
from gtbench.protocol.protocol import METRICS

# By name, since Arrow and torch are slow to import.
_READERS = {
    "npz": "arrays:read_npz",
    **{
        name: f"builtin_readers:read_{name}"
        for name in ("amgcn", "planetoid", "wikics", "reddit", "cancer_genes", "roads")
    },
    **{
        name: f"tables.published:read_{name}"
        for name in ("facebook", "github", "twitch", "node_labels", "german_credit")
    },
}
_SPLIT_READERS = {"indices": read_index_split, "planetoid": read_planetoid_split}
# The others trust their files, some of which are pickles: only the shipped checksums may vouch for those.
_USERS_READERS = ("npz", "amgcn", "wikics", "indices")
_KEYS: dict[str, type] = {
    **dict.fromkeys(["display", "field", "credit", "reader", "content_hash", "path", "nodes", "labels", "edges"], str),
    **dict.fromkeys(["split", "decimal"], str),
    **dict.fromkeys(["shape", "columns", "generator", "official"], dict),
    "sources": list,
    "unlabelled": list,
    "metric": str,
    "rows_scale": bool,
    "stand_in": bool,
    "without_splits": str,
}
_SHAPE = {"nodes", "edges", "features", "classes", "homophily"}


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    read: Callable[[], GraphData]
    declared: dict[str, Any] = dataclasses.field(default_factory=dict)  # its TOML file
    builtin: bool = False
    # Attaches the official split, where that has files of its own. The other splits never need them.
    read_official: Callable[[GraphData], GraphData] | None = None

    @cached_property
    def graph(self) -> GraphData:
        graph = self.read()
        found = {**graph.shape(), "content_hash": graph.content_hash, "rows_scale": graph.rows_scale}
        expected = {**self.declared.get("shape", {}), "content_hash": self.declared.get("content_hash")}
        expected["rows_scale"] = self.declared.get("rows_scale", self.builtin or None)
        expected["stand_in"] = self.declared.get("stand_in", False if self.builtin else None)
        found["stand_in"] = graph.has_stand_in
        if "without_splits" in self.declared:
            expected["without_splits"], found["without_splits"] = self._without_splits, graph.hash_without_splits
        for key, value in expected.items():
            if value is not None and found[key] != value:
                raise GtbenchError(f"{self.name} is not the expected graph: {key} is {found[key]}, not {value}")
        if not self.builtin:
            notice(f"{self.name}: {graph.summary()}")
            if graph.has_stand_in:
                vectors = plural(graph.features.shape[1] - 1, "leading eigenvector")
                notice(f"{self.name} has no features. The log of the degree and {vectors} of its adjacency stand in")
            if "metric" not in self.declared and graph.suited_metric != "accuracy":
                notice(
                    f"{self.name} has rare classes, so it is scored by {METRICS[graph.suited_metric]}, "
                    "unless --metric names another"
                )
            tell_of_risks(self.name, graph)
        return graph

    @cached_property
    def _with_official_split(self) -> GraphData:
        graph = self.read_official(self.graph) if self.read_official else self.graph
        if self.declared.get("official", {}).get("content_hash", graph.content_hash) != graph.content_hash:
            raise GtbenchError(f"{self.name} does not have the expected split: content_hash is {graph.content_hash}")
        return graph

    def require_split(self, split: str) -> None:
        if split == "given" and not self.has_given_split:
            raise GtbenchError(f"{self.name} brings no split of its own; use the split dense or sparse")

    def graph_for(self, split: str) -> GraphData:
        return self._with_official_split if split == "given" else self.graph

    # What follows is declared where possible, so that planning needs no data.

    @property
    def content_hash(self) -> str:
        return self.declared.get("content_hash") or self.graph.content_hash

    @property
    def official_hash(self) -> str:
        if self.read_official is None:
            return ""
        return self.declared["official"].get("content_hash") or self._with_official_split.content_hash

    @property
    def has_given_split(self) -> bool:
        declared = "official" in self.declared
        return declared if self.builtin else self.read_official is not None or len(self.graph.given) > 0

    @property
    def rows_scale(self) -> bool:
        return self.declared.get("rows_scale", True) if self.builtin else self.graph.rows_scale

    @property
    def has_stand_in(self) -> bool:
        """Whether it came without features, and has those that are made from its edges."""
        return self.declared.get("stand_in", False) if self.builtin else self.graph.has_stand_in

    @property
    def field(self) -> str:
        """Where the graph comes from, such as roads or genes; empty if its TOML file does not say."""
        return self.declared.get("field", "")

    @property
    def metric(self) -> str:
        return self.declared.get("metric") or ("accuracy" if self.builtin else self.graph.suited_metric)

    def describe(self, load: bool = True) -> DatasetDescription:
        """What the report must know. Without `load`, only what the TOML file declares."""
        shape = self.declared.get("shape", {})
        return DatasetDescription(
            self.name,
            self.content_hash if load else self.declared.get("content_hash", ""),
            self.declared.get("display", self.name),
            self.declared.get("credit", ""),
            self.builtin,
            given_training=self.declared.get("official", {}).get("training")
            or (self._given_training if load else None),
            without_splits=self._without_splits if load else "",
            field=self.field,
            stand_in=self.has_stand_in,
            **(self._shape if load and set(shape) != _SHAPE else shape),
        )

    @property
    def _given_training(self) -> int | None:
        return None if self.builtin or not len(self.graph.given) else int((self.graph.given[0] == TRAIN).sum())

    @property
    def _without_splits(self) -> str:
        if self.builtin or "without_splits" in self.declared:
            return self.declared.get("without_splits", "")
        return self.graph.hash_without_splits if len(self.graph.given) else ""

    @cached_property
    def _shape(self) -> dict[str, Any]:
        return self.graph.shape()


def registered_datasets() -> dict[str, Dataset]:
    datasets: dict[str, Dataset] = {}
    for folder in plugin_folders("datasets"):
        for path in plugin_files(folder, "*.toml"):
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
        if registered[name].builtin and _holds_tables(Path(wanted)):
            raise GtbenchError(f"{wanted} is both a built-in graph and your folder here; rename the folder")
        return registered[name]
    if not isinstance(wanted, str | Path):
        is_network = hasattr(wanted, "adjlist_inner_dict_factory")  # as networkx's graphs have
        graph = _from_networkx(wanted, Path("this graph"), {}) if is_network else from_pyg(wanted)
        name = getattr(wanted, "name", None)  # or the nodes' own names
        name = str(name) if isinstance(name, str | int) and name != "" else f"graph_{graph.content_hash[:6]}"
        # PyG's own datasets have the built-in names, and not quite the same graphs.
        dataset = Dataset(f"{name}_pyg" if is_dataset(wanted) and find(name, registered) else name, lambda: graph)
    elif Path(wanted).expanduser().exists():
        dataset = _from_path(Path(wanted).expanduser())
    elif isinstance(wanted, Path) or Path(wanted).name != wanted or Path(wanted).suffix:
        raise GtbenchError(f"there is no file or folder {wanted}")
    else:
        return registered[resolve(wanted, registered, "dataset")]
    if clash := find(dataset.name, builtin_names()["datasets"]):
        raise GtbenchError(f"your graph is called {dataset.name}, like the built-in {clash}; rename it")
    return dataset


def _holds_tables(folder: Path) -> bool:
    return folder.is_dir() and any(path.name.lower().startswith(("node", "feat", "edge")) for path in folder.iterdir())


def _from_path(path: Path) -> Dataset:
    if path.is_dir():
        return Dataset(path.resolve().name, lambda: _read_path(path, {}))
    if path.suffix.lower() == ".toml":
        return _from_toml(path, builtin=False)
    if path.suffix.lower() not in FILE_SUFFIXES:
        raise GtbenchError(
            f"{path}: a dataset is a folder of tables, or a file that ends in {', '.join(FILE_SUFFIXES)}"
        )
    return Dataset(name_of_file(path), lambda: _read_path(path, {}))


def _from_toml(path: Path, builtin: bool) -> Dataset:
    try:
        declared = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        declared = {resolve(key, _KEYS, "key"): value for key, value in declared.items()}
        for key, value in declared.items():
            if not isinstance(value, _KEYS[key]):
                raise GtbenchError(f"{key} must be a {_KEYS[key].__name__}, not {value!r}")
        if "shape" in declared:
            declared["shape"] = {resolve(key, _SHAPE, "statistic"): size for key, size in declared["shape"].items()}
        if "metric" in declared:
            declared["metric"] = resolve(declared["metric"], METRICS, "metric")
        official = _official_reader(path.stem, declared.get("official", {}), builtin)
        return Dataset(path.stem, _reader(path, declared, builtin), declared, builtin, official)
    except (GtbenchError, tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise GtbenchError(f"{path}: {error}") from None


def _reader(path: Path, declared: dict[str, Any], builtin: bool) -> Callable[[], GraphData]:
    if "generator" in declared and builtin:
        return lambda: contextual_block_model(**declared["generator"])
    if "sources" in declared:
        reader, sources = _source_of(declared, _READERS, builtin)
        return lambda: _read_published(path.stem, reader, sources)
    target = path.parent / declared.get("path", ".")
    if target.suffix.lower() in (".npz", ".mat", ".pt") and (
        idle := {"columns", "decimal", "unlabelled"} & set(declared)
    ):
        notice(f"{path}: {min(idle)} is for tables, and has no effect on an {target.suffix} file")
    return lambda: _read_path(target, declared)


def _official_reader(name: str, official: dict[str, Any], builtin: bool) -> Callable[[GraphData], GraphData] | None:
    """None where the graph's own file holds the split."""
    if "sources" not in official:
        return None
    reader, sources = _source_of(official, _SPLIT_READERS, builtin)
    return lambda graph: graph.with_split(*_SPLIT_READERS[reader](fetch(name, sources)))


def _source_of(declared: dict[str, Any], readers: Iterable[str], builtin: bool) -> tuple[str, list[Source]]:
    allowed = [name for name in readers if builtin or name in _USERS_READERS]
    try:
        sources = [Source(str(source["url"]), dict(source["files"])) for source in declared["sources"]]
    except KeyError, TypeError, ValueError:
        sources = []
    reader = resolve(str(declared.get("reader", allowed[0])), allowed, "reader")
    if not sources:
        raise GtbenchError("each [[sources]] entry needs a url and a table of files with their SHA-256")
    return reader, sources


def _read_published(name: str, reader: str, sources: list[Source]) -> GraphData:
    settings = [reader, [asdict(source) for source in sources]]

    def read() -> Arrays:
        paths = fetch(name, sources)
        with redirect_stderr(io.StringIO()):  # the readers' notices are for a user's files
            return pkgutil.resolve_name(f"gtbench.data.{_READERS[reader]}")(paths).to_arrays()

    return GraphData.from_arrays(cached("graph", settings, read))


def _read_path(path: Path, declared: dict[str, Any]) -> GraphData:
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in NETWORKX_SUFFIXES:
        return _from_networkx(read_networkx(path), path, declared)
    if suffix in (".mat", ".pt"):
        return read_matlab(path) if suffix == ".mat" else read_torch(path)
    if suffix == ".npz":
        return read_npz([path], is_users=True)
    from gtbench.data.tables.graph import read_tables  # Arrow is slow to import

    return read_tables(path, declared)


def _from_networkx(network: Any, path: Path, declared: dict[str, Any]) -> GraphData:
    from gtbench.data.tables.networks import from_networkx

    return from_networkx(network, path, declared)
