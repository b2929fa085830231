import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats
from torch_geometric.data import Data

from gtbench import GtbenchError
from gtbench._files import builtin_names
from gtbench.data.builtin_readers import read_wikics
from gtbench.data.catalog import open_dataset, registered_datasets
from gtbench.protocol.protocol import METRICS
from helpers import DATA, ROOT, train_cells, write_graph

# Nodes, edges, features, classes, homophily, non-zero features, isolated nodes, unlabelled nodes.
REAL = {
    "photo": (7650, 119081, 745, 8, 0.827, 1979909, 115, 0),
    "acm": (3025, 13128, 1870, 3, 0.821, 253300, 561, 0),
    "computer": (13752, 245861, 767, 10, 0.777, 3675081, 281, 0),
    "citeseer": (3327, 4552, 3703, 6, 0.738, 105165, 48, 15),
    "blogcatalog": (5196, 171743, 8189, 6, 0.401, 369435, 0, 0),
    "uai2010": (3067, 28308, 4973, 19, 0.364, 2100874, 6, 0),
    "flickr": (7575, 239738, 12047, 9, 0.239, 182517, 0, 0),
    "cora": (2708, 5278, 1433, 7, 0.81, 49216, 0, 0),
    "pubmed": (19717, 44324, 500, 3, 0.802, 988031, 0, 0),
    "cs": (18333, 81894, 6805, 15, 0.808, 1092079, 0, 0),
    "physics": (34493, 247962, 8415, 5, 0.931, 1137311, 0, 0),
    "chameleon": (890, 8854, 2325, 5, 0.236, 9903, 0, 0),
    "squirrel": (2223, 46998, 2089, 5, 0.207, 32481, 0, 0),
    "minesweeper": (10000, 39402, 7, 2, 0.683, 10000, 0, 0),
    "tolokers": (11758, 519000, 10, 2, 0.595, 61101, 0, 0),
}
# Nodes, edges, features, classes, labelled nodes, the smallest class, and the adjusted homophily of Platonov et al.
FURTHER = {
    "facebook_pages": (22470, 170823, 4714, 4, 22470, 3327, 0.821),
    "github": (37700, 289003, 4005, 2, 37700, 9739, 0.378),
    "twitch_de": (9498, 153138, 3170, 2, 9498, 3756, 0.139),
    "reddit_bans": (10984, 78516, 64, 2, 10984, 366, -0.027),
    "cancer_genes": (7695, 92710, 3, 2, 1299, 598, 0.195),
    "roads_linkoping": (6903, 13199, 56, 5, 6903, 916, 0.708),
    "german_credit": (1000, 21742, 27, 2, 1000, 300, 0.055),
    "cornell": (183, 277, 1703, 5, 183, 16, -0.22),
    "wisconsin": (251, 450, 1703, 5, 251, 10, -0.173),
    "lastfm_asia": (7624, 27806, 65, 18, 7624, 16, 0.856),
    "email_eu": (1005, 16064, 65, 42, 1005, 1, 0.302),
    "airports_usa": (1190, 13599, 65, 4, 1190, 297, 0.263),
}
# The number of official splits, and the first one's training, validation and test nodes.
OFFICIAL = {
    "cora": (1, 140, 500, 1000),
    "citeseer": (1, 120, 500, 1000),
    "pubmed": (1, 60, 500, 1000),
    "photo": (1, 4590, 1530, 1530),
    "computer": (1, 8251, 2750, 2751),
    "cs": (1, 10999, 3666, 3668),
    "physics": (1, 20695, 6898, 6900),
    "chameleon": (10, 409, 287, 194),
    "squirrel": (10, 1053, 718, 452),
    "minesweeper": (10, 5000, 2500, 2500),
    "tolokers": (10, 5879, 2939, 2940),
    "cornell": (10, 87, 59, 37),
    "wisconsin": (10, 120, 80, 51),
    "roads_linkoping": (1, 5403, 500, 1000),
}


def mirrored(name):
    folder = Path(os.environ.get("GTBENCH_MIRROR", "absent"), name)
    if not folder.is_dir():
        pytest.skip(f"needs the real {name} files: point GTBENCH_MIRROR at a folder that holds {name}/")
    return folder


def with_its_official_split_checked(name):
    mirrored(name)
    dataset = registered_datasets()[name]
    assert dataset.has_given_split == (name in OFFICIAL)
    if name in OFFICIAL:
        given = dataset.graph_for("given").given
        assert (len(given), *np.bincount(given[0])[1:]) == OFFICIAL[name]
        assert dataset.describe().given_training == OFFICIAL[name][1]
    return dataset.graph


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_real_graphs_have_their_published_statistics(name):
    graph = with_its_official_split_checked(name)
    extras = (graph.features.nnz, (graph.adjacency.sum(axis=1) == 0).sum(), (graph.labels < 0).sum())
    assert (*graph.shape().values(), *extras) == REAL[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", FURTHER)
def test_the_further_graphs_have_their_statistics_and_no_feature_copies_the_label(name):
    graph = with_its_official_split_checked(name)
    ends = graph.labels[np.stack(graph.adjacency.nonzero())]
    ends, known = ends[:, (ends >= 0).all(axis=0)], graph.labels >= 0
    chance, sizes = ((np.bincount(ends[0]) / ends.shape[1]) ** 2).sum(), np.bincount(graph.labels[known])
    homophily = round(((ends[0] == ends[1]).mean() - chance) / (1 - chance), 3)
    assert (*list(graph.shape().values())[:4], known.sum(), sizes.min(), homophily) == FURTHER[name]
    if not graph.has_stand_in:  # which never sees a label
        features = graph.features[known]
        is_binary = (features.data == 1).all()
        ranks = features if is_binary else stats.rankdata(features.toarray(), axis=0) / known.sum()
        for label in np.flatnonzero(sizes >= 20):
            inside = graph.labels[known] == label
            gaps = ranks[inside].mean(axis=0) - ranks[~inside].mean(axis=0)
            roc_auc = 0.5 + np.abs(gaps) / (2 if is_binary else 1)
            assert roc_auc.max() < 0.95


def test_planning_reads_no_built_in_graph_and_the_manual_lists_each():
    page = (ROOT / "docs" / "datasets.md").read_text(encoding="utf-8")
    for name in builtin_names()["datasets"]:
        dataset = replace(registered_datasets()[name], read=lambda: pytest.fail("the graph was read"))
        assert dataset.field and dataset.has_stand_in == (name in ("lastfm_asia", "email_eu", "airports_usa"))
        (row,) = (line for line in page.splitlines() if line.startswith(f"| `{name}` | {dataset.field} |"))
        if name != "wikics":  # its edges and hash are measured on first load
            info = dataset.describe()
            features = "[none](#graphs-without-features)" if dataset.has_stand_in else f"{info.features:,}"
            sizes = f"{info.nodes:,} | {info.edges:,} | {features} | {info.classes} | {info.homophily:.3f}"
            splits = OFFICIAL[name][0] if dataset.has_given_split else ""
            assert row.endswith(f"| {sizes} | {METRICS[dataset.metric]} | {splits} | {info.credit} |")


@pytest.mark.filterwarnings("ignore")
def test_citeseer_agrees_with_pyg():
    from torch_geometric.io import read_planetoid_data

    theirs, ours = read_planetoid_data(str(mirrored("citeseer")), "citeseer"), registered_datasets()["citeseer"].graph
    assert np.array_equal(ours.features.toarray(), theirs.x)
    assert np.array_equal(np.maximum(ours.labels, 0), theirs.y)
    assert set(zip(*ours.adjacency.nonzero(), strict=True)) == set(map(tuple, theirs.edge_index.T.tolist()))
    (parts,) = registered_datasets()["citeseer"].graph_for("given").given
    assert np.array_equal(parts, theirs.train_mask + 2 * theirs.val_mask + 3 * theirs.test_mask)


def test_a_users_ten_splits_and_metric_take_the_built_in_path(workers):
    folder = mirrored("minesweeper")
    Path("mine.toml").write_text(f'path = "{folder / "minesweeper.npz"}"\nmetric = "ROC-AUC"\n')
    ours, theirs = train_cells(models=["sgc"], datasets=["minesweeper", "mine.toml"], splits=None, trials=0, runs=11)
    assert ours.cell.conditions == theirs.cell.conditions
    assert (ours.cell.split, ours.cell.conditions.metric) == ("given", "roc_auc")
    hashes = [run.split_hash for run in theirs.runs]
    assert len(set(hashes)) == 10 and hashes[10] == hashes[0]


def test_the_built_in_graph_has_its_declared_hash_and_is_labelled_synthetic():
    dataset = registered_datasets()["csbm"]
    assert dataset.graph.content_hash == dataset.declared["content_hash"]
    assert "synthetic" in dataset.describe().display


def test_wikics_format():
    content = {
        "features": [[0.5, -1], [2, 0], [0, 3]],
        "labels": [1, 0, 1],
        "links": [[0, 1], [0], [0]],
        "test_mask": [],
    }
    Path("data.json").write_text(json.dumps(content))
    graph = read_wikics([Path("data.json")])
    assert graph.features.toarray().tolist() == content["features"]
    assert graph.adjacency.toarray().tolist() == [[0, 1, 1], [1, 0, 0], [1, 0, 0]]
    assert graph.shape()["homophily"] == 0.5


def test_both_npz_forms_and_pyg_data_give_one_graph():
    matrices = {"adj": DATA.adjacency, "attr": DATA.features}
    pieces = ("data", "indices", "indptr", "shape")
    arrays = {f"{name}_{piece}": getattr(matrix, piece) for name, matrix in matrices.items() for piece in pieces}
    np.savez("csr.npz", **arrays, labels=DATA.labels, class_names=["a", "b", "c"])
    assert (
        open_dataset("csr.npz", {}).graph.content_hash
        == open_dataset(write_graph(), {}).content_hash
        == DATA.content_hash
    )
    given = open_dataset(write_graph("given.npz", given=True), {}).graph
    masks = {
        f"{name}_mask": torch.tensor(given.given[0] == part) for part, name in enumerate(("train", "val", "test"), 1)
    }
    edges = torch.tensor(np.stack(DATA.adjacency.nonzero()))
    data = Data(torch.tensor(DATA.features.toarray()), edges, y=torch.tensor(DATA.labels)[:, None], **masks)
    assert open_dataset(data, {}).content_hash == given.content_hash != DATA.content_hash


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"node_labels": np.array([{}, {}, {}])}, "pickled"),
        ({"edges": [[0, 3]]}, "names node 3"),
        ({"edges": [[0, 1, 2], [1, 2, 0]]}, "m × 2"),
        ({"node_labels": [0, 1]}, "one label for each node"),
        ({"node_labels": [0, 0, 0]}, "two classes"),
        ({"node_labels": [0, 0.5, 1]}, "whole class numbers"),
        ({"node_features": [[1], [np.nan], [1]]}, "node 1 has a feature that is NaN"),
        ({"train_masks": [[1, 0, 0]], "val_masks": [[1, 1, 0]], "test_masks": [[0, 0, 1]]}, "node 0 is in two parts"),
    ],
)
def test_bad_arrays_name_the_file_and_the_cause(change, cause):
    np.savez("bad.npz", **{"node_features": np.eye(3), "node_labels": [0, 1, 0], "edges": [[0, 1]], **change})
    with pytest.raises(GtbenchError, match=f"bad.npz: .*{cause}"):
        open_dataset("bad.npz", {}).describe()
