"""Readers for the formats in which the benchmark's graphs are published. Their files have passed a checksum."""

import io
import json
import math
import pickle
import warnings
import zipfile
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from gtbench._messages import GtbenchError
from gtbench.data.graph import TEST, TRAIN, UNLABELLED, VALIDATION, GraphData

_ROWS_AT_ONCE = 256
_PLANETOID_VALIDATION = 500
_ROAD_TYPES = {0: "major", 4: "tertiary", 5: "unclassified", 6: "residential", 12: "living street"}


def read_amgcn(paths: list[Path]) -> GraphData:
    """A zip of text files. The features are dense rows, up to 183 MB of them, so they are streamed."""
    with zipfile.ZipFile(paths[0]) as archive:
        members = {Path(name).suffix: name for name in archive.namelist() if name.count("/") == 1}
        blocks = []
        with archive.open(members[".feature"]) as file:
            while lines := list(islice(file, _ROWS_AT_ONCE)):
                blocks.append(sparse.csr_array(np.loadtxt(lines, dtype=np.float32, ndmin=2)))
        edges = np.loadtxt(archive.read(members[".edge"]).splitlines(), dtype=np.int64, ndmin=2)
        labels = np.loadtxt(archive.read(members[".label"]).splitlines(), dtype=np.int64)
    return GraphData.build(sparse.vstack(blocks), edges, labels)


def read_planetoid(paths: list[Path]) -> GraphData:
    """Planetoid's pickles. Nodes that neither part lists have no features and stay unlabelled."""
    files = {path.suffix[1:]: path for path in paths}

    def load(name: str) -> Any:
        return _unpickled(files[name])

    neighbours = load("graph")
    listed = sparse.vstack([load("allx"), load("tx")]).tocoo()
    one_hot = np.vstack([load("ally"), load("ty")])
    test_nodes = np.loadtxt(files["index"], dtype=np.int64)
    nodes = np.concatenate([np.arange(len(one_hot) - len(test_nodes)), test_nodes])
    features = sparse.coo_array((listed.data, (nodes[listed.row], listed.col)), (len(neighbours), listed.shape[1]))
    labels = np.full(len(neighbours), UNLABELLED)
    labels[nodes] = one_hot.argmax(axis=1)
    return GraphData.build(features, [(node, other) for node in neighbours for other in neighbours[node]], labels)


def read_planetoid_split(paths: list[Path]) -> tuple[np.ndarray, ...]:
    """The public split: the nodes of `y`, the next 500, and the listed test nodes."""
    files = {path.suffix[1:]: path for path in paths}
    count = len(_unpickled(files["y"]))
    return np.arange(count), count + np.arange(_PLANETOID_VALIDATION), np.loadtxt(files["index"], dtype=np.int64)


def read_index_split(paths: list[Path]) -> tuple[np.ndarray, ...]:
    """An .npz file with the node numbers of each part."""
    try:
        with np.load(paths[0], allow_pickle=False) as arrays:
            return tuple(arrays[part] for part in ("train", "valid", "test"))
    except KeyError, ValueError, TypeError, zipfile.BadZipFile:
        raise GtbenchError(f"{paths[0]} must be an .npz file with node numbers in train, valid and test") from None


def read_wikics(paths: list[Path]) -> GraphData:
    content = json.loads(paths[0].read_bytes())
    edges = [(node, other) for node, others in enumerate(content["links"]) for other in others]
    return GraphData.build(np.array(content["features"], np.float32), edges, content["labels"])


def read_reddit(paths: list[Path]) -> GraphData:
    """A zip that holds a saved PyG `Data`."""
    import torch
    from torch_geometric.data import Data
    from torch_geometric.data.storage import GlobalStorage

    with zipfile.ZipFile(paths[0]) as archive, torch.serialization.safe_globals([Data, GlobalStorage]):
        data = torch.load(io.BytesIO(archive.read("reddit.pt")), weights_only=True)
    features = standardised(data.x.numpy())
    return GraphData.build(features, data.edge_index.numpy().T, data.y.numpy(), class_names=["not banned", "banned"])


def read_cancer_genes(paths: list[Path]) -> GraphData:
    """A pickle of tensors. A gene outside the mask reads 0, but has no label. The folds lack validation nodes."""
    content = _unpickled(paths[0])
    features, edges = standardised(content["feature"].numpy()), content["edge_index"].numpy().T
    labels = np.where(content["mask"], content["label"].numpy(), UNLABELLED)
    return GraphData.build(features, edges, labels, class_names=["not a driver", "driver"], ids=content["node_name"])


def read_roads(paths: list[Path]) -> GraphData:
    """GraphSAGE's layout: the graph with its split, the classes and the features."""
    content, classes = (json.loads(path.read_bytes()) for path in paths[:2])
    features = standardised(np.load(paths[2], allow_pickle=False))
    edges = [(link["source"], link["target"]) for link in content["links"]]
    labels = [list(_ROAD_TYPES).index(classes[str(node)]) for node in range(len(features))]
    given = np.full((1, len(labels)), TRAIN)
    for flag, part in (("val", VALIDATION), ("test", TEST)):
        given[0, [node["id"] for node in content["nodes"] if node[flag]]] = part
    return GraphData.build(features, edges, labels, class_names=list(_ROAD_TYPES.values()), given=given)


def standardised(features: np.ndarray) -> np.ndarray:
    """As the columns of a user's table are. The sums are exact, so that all machines agree on the content hash."""
    columns = []
    for column in features.T.astype(np.float64):
        centred = column - math.fsum(column) / len(column)
        columns.append(centred / (math.sqrt(math.fsum(centred * centred) / len(column)) or 1))
    return np.stack(columns, axis=1)


def _unpickled(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore"):  # the pickles name modules that NumPy and SciPy have moved
        return pickle.loads(path.read_bytes(), encoding="latin1")
