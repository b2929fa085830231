"""The other shapes that graphs come in: tables, Parquet, arrays and PyG objects. The samples are synthetic."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings, strategies
from torch_geometric.data import Data, HeteroData
from torch_geometric.datasets import FakeDataset, KarateClub

from gtbench import GtbenchError
from gtbench.data import limits
from gtbench.data.catalog import open_dataset
from gtbench.data.graph import GraphData
from gtbench.request import Request
from gtbench.runner.plan import make_plan
from gtbench.runner.search import Search
from helpers import DATA, SAMPLES
from test_tables import load

PARTS = ("train", "val", "test")
NUMBERS = pd.read_csv(SAMPLES / "clean" / "nodes.csv").sort_values("id")[["x1", "x2", "x3"]].to_numpy("f4")


def sample(name, toml=""):
    Path("own.toml").write_text(f"path = {json.dumps(str(SAMPLES / name))}\n{toml}")
    return open_dataset("own.toml", {}).graph


@pytest.mark.parametrize(
    ("name", "toml"),
    [
        ("mask-columns", ""),
        ("vector-cell", ""),
        ("separate-files", ""),
        ("unknown-label", 'unlabelled = ["unknown"]'),
        ("second-id", '[columns]\nignore = ["account_id", "country_code"]'),
        ("display-label", '[columns]\nlabel = "topic"\nignore = ["Label"]'),
    ],
)
def test_the_samples_hold_the_clean_graphs_numbers_and_labels(name, toml):
    graph, clean = sample(name, toml), sample("clean")
    np.testing.assert_equal(graph.features.toarray(), NUMBERS)
    assert graph.labels.tolist() == clean.labels.tolist() and graph.shape()["edges"] == 160
    assert len(graph.given) == (name == "mask-columns")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("unknown-label", ['unlabelled = ["unknown"]']),
        ("second-id", ["account_id looks like an id", "ignore", "country_code looks like a code", "categorical"]),
        ("blank-answer", ["missing answers in verified"]),
    ],
)
def test_what_is_doubtful_gets_a_notice(name, words, capsys):
    sample(name)
    errors = capsys.readouterr().err
    assert all(word in errors for word in words)


def test_the_toml_keys_settle_the_doubtful_columns():
    with pytest.raises(GtbenchError, match=r"line 2: '4,85' in the column posts_and_replies .* vectors"):
        sample("pair-cell")
    assert sample("pair-cell", '[columns]\nvectors = ["posts_and_replies"]').features.toarray()[0].tolist() == [
        4,
        85,
        1.5,
    ]
    assert (
        sample("second-id", '[columns]\nignore = "account_id"\ncategorical = ["country_code"]').shape()["features"] == 7
    )
    with pytest.raises(GtbenchError, match=r'the column Label has 45 .* set label = "topic"'):
        sample("display-label")


def test_a_blank_answer_is_neither_yes_nor_no():
    graph = load("id,label,ok\n007,a,yes\n7,b,\nNA,a,No\nx,b,no\ny,b,NO\n")
    assert graph.features.toarray().ravel().tolist() == [1, 0.25, 0, 0, 0]


def test_no_trial_scales_a_single_feature():
    plan = make_plan(Request.of(models="appnp", datasets=SAMPLES / "one-feature"))
    (task,) = plan.tasks
    search = Search.under(plan.protocol, "dense", task.model.model.starts, task.fixed)
    assert "features" not in search.space and {start.features for start in search.starts} == {"raw"}


@pytest.mark.slow
@settings(max_examples=60)
@given(
    strategies.sampled_from(["columns", "lists", "masks", "separate", "npz", "pyg"]),
    strategies.sampled_from(["csv", "tsv.gz", "parquet"]),
    strategies.integers(0, 2**31),
)
def test_a_random_graph_reads_back_equal(layout, suffix, seed):
    random = np.random.RandomState(seed)
    count, width = random.randint(12, 40), random.randint(2, 6)
    x = (random.uniform(0.5, 3, (count, width)) * random.choice([-1, 0, 1], (count, width))).astype("f4")
    x[0], edges = 1.5, random.randint(count, size=(2 * count, 2))
    labels, parts = np.r_[0:3, random.randint(-1, 3, count - 3)], np.r_[1:4, random.randint(4, size=count - 3)]
    masks = {f"{name}_mask": parts == part for part, name in enumerate(("train", "val", "test"), start=1)}
    ids, folder = np.array([f"é{node:02}" for node in range(count)]), Path(tempfile.mkdtemp(dir="."))
    numbers = {f"x{column}": x[:, column] for column in range(width)}
    known = {
        "label": np.array(["a", "b, c", "d", None])[labels],
        "split": np.array([None, "train", "val", "test"])[parts],
    }
    cells = list(x) if suffix == "parquet" else [str(row.tolist()) for row in x]
    tables = {
        "columns": {"nodes": numbers | known},
        "lists": {"nodes": {"feat": cells} | known},
        "masks": {"nodes": numbers | masks | {"label": known["label"]}},
        "separate": {"features": numbers, "labels": known},
    }.get(layout, {})
    frames = {
        name: pd.DataFrame({"id": ids, **columns}).sample(frac=1, random_state=random)
        for name, columns in tables.items()
    }
    for name, frame in (frames | {"edges": pd.DataFrame(ids[edges], columns=["src", "dst"])}).items():
        frame, path = frame.dropna(subset="label") if name == "labels" else frame, folder / f"{name}.{suffix}"
        frame.to_parquet(path) if suffix == "parquet" else frame.to_csv(path, sep=",\t"["tsv" in suffix], index=False)
    np.savez(folder / "own.npz", node_features=x, node_labels=labels, edges=edges, **masks)
    source = {"npz": folder / "own.npz", "pyg": Data(x, edges.T, y=labels, **masks)}.get(layout, folder)
    assert open_dataset(source, {}).content_hash == GraphData.build(x, edges, labels, given=[parts]).content_hash


X, Y = torch.tensor(DATA.features.toarray()), torch.tensor(DATA.labels)
EDGES, SQUARE = torch.tensor(np.stack(DATA.adjacency.nonzero())).long(), torch.tensor(DATA.adjacency.toarray())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "data",
    [
        lambda: Data(X.numpy(), EDGES.numpy(), y=Y.numpy()),
        lambda: Data(X.tolist(), EDGES.tolist(), y=Y.tolist()),
        lambda: Data(X.to_sparse(), y=Y, adj_t=SQUARE.to_sparse_csr()),
        lambda: Data(X, y=Y, adj=SQUARE.to_sparse()),
        lambda: Data(X, y=Y, adj=DATA.adjacency),
    ],
)
def test_pyg_data_in_any_container(data):
    assert open_dataset(data(), {}).content_hash == DATA.content_hash


@pytest.mark.parametrize(
    "names", ["train_idx val_idx test_idx", "train_idx valid_idx test_idx", "train_mask val_mask test_mask"]
)
def test_node_numbers_give_the_split(names):
    parts = dict(zip(names.split(), (torch.tensor([1, 0]), [5, 6], np.array([7])), strict=True))
    assert open_dataset(Data(X, EDGES, y=Y, **parts), {}).graph.given.tolist() == [[1, 1, 0, 0, 0, 2, 2, 3] + [0] * 82]


def test_a_dataset_of_one_graph_with_a_training_mask_alone(capsys):
    graph = open_dataset(KarateClub(), {}).graph
    assert (len(graph.labels), len(graph.given)) == (34, 0) and "drawn at random" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (lambda: Data(X, EDGES[:, :5].T, y=Y), r"edge_index has shape \(5, 2\); expected 2 × m"),
        (lambda: Data(X, EDGES, y=torch.eye(3)[Y]), r"y has shape \(90, 3\)"),
        (lambda: Data(X, EDGES, y=Y, train_idx=[0], val_idx=[1], test_idx=[90]), "names node 90"),
        (lambda: Data(X, EDGES, y=torch.arange(90)), "like names or measurements"),
        (lambda: FakeDataset(num_graphs=2, avg_num_nodes=10), "holds 2 graphs"),
        (HeteroData, "several types of node"),
    ],
)
def test_pyg_data_that_is_wrong_names_the_cause(data, cause):
    with pytest.raises(GtbenchError, match=cause):
        open_dataset(data(), {})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            {"node_labels": np.arange(5000) % 1200 * 7},
            "1,200 different values, like names or measurements. The limit on classes is 1,000",
        ),
        ({"node_labels": np.r_[np.inf, np.arange(4999) % 2]}, "the label of node 0 is infinite"),
        ({"node_labels": np.arange(5000) / 4}, "the label of node 1 is 0.25, like a measurement"),
        ({"edges": [["a", "b"]]}, "the edges are text"),
    ],
)
def test_arrays_that_are_no_classes_or_no_edges(change, cause):
    np.savez(
        "bad.npz",
        **{"node_features": np.ones((5000, 1)), "node_labels": np.arange(5000) % 2, "edges": [[0, 1]]} | change,
    )
    with pytest.raises(GtbenchError, match=cause):
        open_dataset("bad.npz", {}).describe()


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        (
            "id,label,x\n" + "".join(f"{i},{i % 30 / 100},1\n" for i in range(200)),
            "30 different numbers such as 0.01: measurements",
        ),
        ("id,label,x\n007,1,1\n7,2,1\nNA,inf,1\n", "line 4: the label 'inf' is infinite"),
        ("id,label,x\n007,a,1\n7,b," + "9" * 200_000 + "\n", "line 3: a cell is longer than the limit of 131,072"),
        ('id,label,x\n007,a,"1,2,3"\n7,b,"1,2"\nNA,a,"4,5,6"\n', "line 3: '1,2' does not have 3 numbers"),
        (
            "id,label,x,train_mask,val_mask,test_mask\n007,a,1,1,0,0\n7,b,2,1,1,0\n",
            "line 3: the masks put this node in two",
        ),
        (
            "id,label,x,train_mask,val_mask,test_mask\n007,a,1,2,0,0\n7,b,2,0,1,0\n",
            "line 2: the mask '2' is not true or",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_tables_that_are_wrong_name_the_cause(nodes, cause):
    with pytest.raises(GtbenchError, match=cause):
        load(nodes)


def test_a_labels_table_and_parquet_files_are_checked_too(monkeypatch):
    Path("own").mkdir()
    pd.DataFrame({"id": [1, 2, 3], "x": [0.5, 1, 2], "label": [0, 1, 0]}).to_parquet("own/features.parquet")
    Path("own/edges.csv").write_text("1,2\n")
    Path("own/labels.csv").write_text("id,label\n1,a\n2,b\n")
    assert open_dataset("own", {}).graph.features.toarray().tolist() == [[0.5], [1], [2]]  # no label is a feature
    Path("own/labels.csv").write_text("id,label\n1,a\n02,b\n")
    with pytest.raises(GtbenchError, match=r"labels.csv, line 3: 02 is not an id in features.parquet"):
        open_dataset("own", {}).describe()
    monkeypatch.setattr(limits, "MAX_BYTES", 30)
    with pytest.raises(GtbenchError, match=r"features.parquet cannot be read: it holds more than the limit"):
        open_dataset("own", {}).describe()
    Path("own/features.parquet").write_text("not Parquet")
    with pytest.raises(GtbenchError, match=r"features.parquet cannot be read"):
        open_dataset("own", {}).describe()


def ring(folder="own"):
    """Twelve nodes whose edges join equal labels."""
    Path(folder).mkdir(exist_ok=True)
    nodes = pd.DataFrame({"id": range(12), "label": list("abc") * 4, "x": np.arange(12) / 4})
    edges = pd.DataFrame({"source": np.arange(12)[::-1], "target": (np.arange(12)[::-1] + 3) % 12})
    nodes.to_csv(f"{folder}/nodes.csv", index=False)
    edges.to_csv(f"{folder}/edges.csv", index=False)
    return nodes, edges, open_dataset(folder, {}).graph.content_hash


@pytest.mark.parametrize("first", [None, "edge_id", "weight"])
def test_a_row_number_is_no_end_of_an_edge(first):
    _, edges, clean = ring()
    edges.index += 1  # a weight of 0 would be no edge
    edges.set_axis(["citing", "cited"], axis=1).to_csv("own/edges.csv", index_label=first)
    assert open_dataset("own", {}).graph.content_hash == clean


def test_masks_with_numbers_are_several_splits_and_two_flags_are_no_features():
    nodes, _, clean = ring()
    parts = {(part, split): (nodes["id"] + split) % 3 == at for at, part in enumerate(PARTS) for split in (1, 0)}
    nodes.assign(**{f"{part}_mask_{split}": mask for (part, split), mask in parts.items()}).to_csv("own/nodes.csv")
    graph = open_dataset("own", {}).graph
    assert graph.hash_without_splits == clean
    assert graph.given.tolist() == [[(int(node) + split) % 3 + 1 for node in graph.ids] for split in (0, 1)]
    nodes.assign(is_train=parts["train", 0], is_test=parts["test", 0]).to_csv("own/nodes.csv")
    assert open_dataset("own", {}).graph.content_hash == clean


def test_a_label_among_the_features_is_no_feature():
    nodes, _, clean = ring()
    Path("own/nodes.csv").rename("own/features.csv")
    nodes[["id", "label"]].set_axis(["id", "class"], axis=1).to_csv("own/labels.csv", index=False)
    assert open_dataset("own", {}).graph.content_hash == clean


def test_parquet_as_pandas_writes_it():
    nodes, _, clean = ring()
    Path("own/nodes.csv").unlink()
    nodes.assign(extra=[{"a": 1}] * 12).drop(columns="id").rename_axis("id").to_parquet("own/nodes.parquet")
    Path("own.toml").write_text('path = "own"\n[columns]\nignore = ["extra"]')
    assert open_dataset("own.toml", {}).graph.content_hash == clean


def test_a_gap_in_a_vector_is_missing_and_a_pair_settles_no_other_column():
    nodes, _, _ = ring()
    nodes.assign(x=["[1, nan]"] + ["[1, 2.5]"] * 11).to_csv("own/nodes.csv")
    assert open_dataset("own", {}).graph.features.toarray().tolist() == [[1, 2.5]] * 12
    nodes.assign(x="1.137", pair="2,21").to_csv("own/nodes.csv")
    with pytest.raises(GtbenchError, match="may be a decimal or thousands"):
        _ = open_dataset("own", {}).graph


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le"])
@given(names=strategies.sets(strategies.text("éèüñßøç€abc", min_size=1, max_size=4), min_size=3, max_size=3))
def test_names_that_are_mostly_accents_read_back(encoding, names):
    with tempfile.TemporaryDirectory() as folder:
        nodes, _, _ = ring(folder)
        nodes.assign(label=sorted(names) * 4).to_csv(f"{folder}/nodes.csv", index=False, encoding=encoding)
        assert set(open_dataset(folder, {}).graph.class_names) == names


def test_other_names_for_a_split_and_names_of_nodes():
    nodes = dict(zip(("train", "valid", "test"), torch.arange(90).view(3, 30), strict=True))
    graph = {"x": DATA.features.toarray(), "edge_index": np.stack(DATA.adjacency.nonzero()), "y": DATA.labels}
    for split in ({"split_idx": nodes}, {f"idx_{part}": own for part, own in nodes.items()}):
        dataset = open_dataset(Data(**graph, **split, name=np.arange(90).astype(str)), {})
        assert dataset.graph.given.tolist() == [[1] * 30 + [2] * 30 + [3] * 30] and dataset.name.startswith("graph_")
