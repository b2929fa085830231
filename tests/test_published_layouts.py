"""Each built-in reader, on small made-up files in the published layout and with the published files' oddities."""

import hashlib
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch_geometric.data import Data

from gtbench import GtbenchError
from gtbench.data.builtin_readers import standardised
from gtbench.data.catalog import _from_toml, open_dataset, registered_datasets
from test_tables import load

PATH = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
WORDS = json.dumps({"2": [3], "0": [1, 0, 1], "1": []})
ROOT_OF_2 = 2**0.5
# A column and what standardising makes of it.
COLUMN, STANDARDISED = [0.01, 0.01, 0.04], [-1 / ROOT_OF_2, -1 / ROOT_OF_2, ROOT_OF_2]


@pytest.fixture
def read(empty_cache):
    """Reads these contents as the files of a built-in graph, under their names and in their order."""

    def graph(name, *contents):
        declared, lines = registered_datasets()[name].declared, []
        (empty_cache / name).mkdir(parents=True)
        for file, content in zip(declared["sources"][0]["files"], contents, strict=True):
            content = content.encode() if isinstance(content, str) else content
            (empty_cache / name / Path(file).name).write_bytes(content)
            lines.append(f'"{file}" = "{hashlib.sha256(content).hexdigest()}"')
        head = f'reader = "{declared["reader"]}"\n[[sources]]\nurl = "absent"\n[sources.files]\n'
        Path(f"{name}.toml").write_text(head + "\n".join(lines))
        found = _from_toml(Path(f"{name}.toml"), builtin=True).read()
        assert found.adjacency.toarray().tolist() == PATH
        assert found.has_stand_in == declared.get("stand_in", False)
        return found

    return graph


def saved(save):
    save(file := io.BytesIO())
    return file.getvalue()


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def classes(graph):
    return [graph.class_names[label] if label >= 0 else None for label in graph.labels]


GITHUB = {
    "git_web_ml/musae_git_edges.csv": "id_1,id_2\n0,1\n2,1\n",
    "git_web_ml/musae_git_features.json": WORDS,
    "git_web_ml/musae_git_target.csv": "id,name,ml_target\n0,a,0\n1,b,1\n2,c,1\n",
    "git_web_ml/README.txt": "",
}
PAGES = 'id,facebook_id,page_name,page_type\n0,9,"Tea, ""milk""",tvshow\n1,8,茶,company\n2,7,#1,tvshow\n'
STREAMERS = "id,days,mature,views,partner,new_id\n0,5,True,1,False,2\n1,5,False,1,True,0\n2,5,False,1,True,1\n"


@pytest.mark.parametrize(
    ("name", "contents", "labels"),
    [
        ("facebook_pages", ["id_1,id_2\n0,1\n1,1\n1,2\n", PAGES, WORDS], ["tvshow", "company", "tvshow"]),
        ("github", [zipped(GITHUB)], ["web", "machine learning", "machine learning"]),
        ("twitch_de", ["from,to\n0,1\n1,2\n", STREAMERS, WORDS], ["not mature", "not mature", "mature"]),
    ],
    ids=["facebook", "github", "twitch"],
)
def test_tables_with_lists_of_features(read, name, contents, labels):
    graph = read(name, *contents)
    assert graph.features.toarray().tolist() == [[1, 1, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]
    assert classes(graph) == labels


@pytest.mark.parametrize(
    ("name", "edges", "labels", "ids"),
    [
        ("lastfm_asia", "node_1,node_2\n0,1\n1,2\n", "id,target\n0,10\n1,2\n2,10\n", "0 1 2"),
        ("email_eu", "0 1\n1 0\n2 2\n2 1\n", "0 10\n1 2\n2 10\n", "0 1 2"),
        ("airports_usa", "10243 9241\n10243 16746\n", "node label\n9241 10\n10243 2\n16746 10\n", "9241 10243 16746"),
    ],
    ids=["lastfm", "email", "airports"],
)
def test_tables_without_features(read, name, edges, labels, ids, capsys):
    graph = read(name, edges, labels)
    assert (graph.labels.tolist(), graph.class_names.tolist()) == ([1, 0, 1], ["2", "10"])
    assert graph.ids.tolist() == ids.split() and not capsys.readouterr().err


def test_german_credit(read):
    table = "GoodCustomer,Gender,PurposeOfLoan,LoanAmount,OtherLoansAtStore\n"
    table += "1,Male,Car,4000,0\n-1,Male,Car,1000,0\n1,Female,Other,1000,0\n"
    graph = read("german_credit", "0.0e+00 1.0e+00\n2.0e+00 1.0e+00\n", table)
    np.testing.assert_allclose(graph.features.toarray().T, [STANDARDISED, STANDARDISED[::-1]], rtol=1e-6)
    assert classes(graph) == ["good", "bad", "good"]


def test_reddit_bans(read):
    edges = torch.tensor([[0, 1, 2, 0, 1], [0, 1, 2, 1, 2]])
    data = Data(torch.tensor(COLUMN)[:, None], edges, y=torch.tensor([1.0, 0, 0]).double())
    # As the version of PyG that wrote the published file did.
    vars(data).pop("_edge_attr_cls"), vars(data).pop("_tensor_attr_cls")
    graph = read("reddit_bans", zipped({"reddit.pt": saved(lambda file: torch.save(data, file))}))
    np.testing.assert_allclose(graph.features.toarray().T, [STANDARDISED], rtol=1e-6)
    assert classes(graph) == ["banned", "not banned", "not banned"]


def test_cancer_genes(read):
    content = {
        "feature": torch.tensor(COLUMN)[:, None],
        "edge_index": torch.tensor([[0, 1, 0, 1], [1, 2, 1, 2]]),
        "label": torch.tensor([0.0, 0, 1]),
        "mask": np.array([True, False, True]),
        "node_name": ["A", "B", "C"],
        "split_set": {0: [(np.array([True, False, False]), np.array([False, False, True]))]},
    }
    graph = read("cancer_genes", pickle.dumps(content))
    np.testing.assert_allclose(graph.features.toarray().T, [STANDARDISED], rtol=1e-6)
    assert (classes(graph), graph.ids.tolist(), len(graph.given)) == (["not a driver", None, "driver"], list("ABC"), 0)


def test_roads(read):
    nodes = [{"id": node, "val": node == 2, "test": node == 0} for node in (1, 0, 2)]
    content = {"nodes": nodes, "links": [{"source": 0, "target": 1}, {"source": 1, "target": 2}]}
    features = saved(lambda file: np.save(file, np.c_[COLUMN, [5, 5, 5]]))
    graph = read("roads_linkoping", json.dumps(content), json.dumps({"2": 0, "0": 12, "1": 6}), features)
    np.testing.assert_allclose(graph.features.toarray().T, [STANDARDISED, [0, 0, 0]], rtol=1e-6)
    assert (classes(graph), graph.given.tolist()) == (["living street", "residential", "major"], [[3, 1, 2]])


def test_standardising_is_that_of_a_users_table_and_the_order_of_the_sums_changes_no_digit():
    numbers = np.random.RandomState(0).normal([15.6, 2000], [0.03, 500], (500, 2)).round(5)
    rows = "".join(f"{node:03},{node % 2},{a:.5f},{b:.5f}\n" for node, (a, b) in enumerate(numbers))
    theirs = load(f"id,label,a,b\n{rows}", "000,001\n").features.toarray()
    np.testing.assert_allclose(standardised(numbers), theirs, atol=1e-6)
    assert standardised(numbers[::-1])[::-1].tolist() == standardised(numbers).tolist()


@pytest.mark.parametrize("reader", ["planetoid", "cancer_genes", "reddit"])
def test_a_users_toml_file_cannot_have_a_pickle_opened(reader):
    Path("own.toml").write_text(f'reader = "{reader}"\n[[sources]]\nurl = "."\nfiles = {{ "g.pkl" = "0" }}\n')
    with pytest.raises(GtbenchError, match="unknown reader"):
        open_dataset("own.toml", {})
