"""Graph files with odd habits. The samples are synthetic, and most hold the graph of `clean`."""

import gzip
import shutil
import tracemalloc
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import io, sparse
from torch_geometric.data import Data

from gtbench import GtbenchError
from gtbench.data import limits
from gtbench.data.cache import cached
from gtbench.data.catalog import open_dataset
from gtbench.data.graph import TEST, TRAIN, VALIDATION
from gtbench.report.tables.formats import to_csv
from helpers import SAMPLES, write_graph
from test_tables import load

ODD = SAMPLES / "odd"
NODES, EDGES = (pd.read_csv(ODD / "clean" / f"{name}.csv") for name in ("nodes", "edges"))
X, PAIRS = NODES[["x1", "x2", "x3"]].to_numpy("f4"), EDGES.to_numpy()
Y = pd.factorize(NODES["label"])[0]
LINKS = sparse.coo_array((np.ones(150), tuple(PAIRS.T)), (60, 60)).toarray()
LINKS += LINKS.T

# Each sample's features, and what a notice must name.
READ = {
    **dict.fromkeys(["clean", "parquet", "adjacency-list", "adjacency-matrix", "adjacency-matrix-named"], (3,)),
    **dict.fromkeys(["edges-two-rows", "edge-index-column", "mat-network", "mat-gnd", "mat-homo", "graphml"], (3,)),
    **dict.fromkeys(["gexf", "gml", "tu", "long-features", "neo4j", "matrix-market", "plus-ids"], (3,)),
    **dict.fromkeys(["split-files", "split-table", "ogb"], (3,)),
    "label-copy": (3, "desk is left out"),
    "label-copy-text": (3, "section is left out"),
    "edge-weight": (3, "weights are not used, but 40 rows"),
    "edge-weight-npz": (3, "weights are not used"),
    "masked-class": (3, "no training node of music"),
    "label-table-extras": (3, "confidence, round"),
    "y-coordinate": (5,),
    "flag-column": (4, "verified is only ever 1 or blank"),
    "thousands": (4,),
    "thousands-or-list": (4, "box", "vectors"),
    "month-text": (4, "dates in joined"),
    "graphland": (7,),
    "no-features": (8, "has no features"),
}
REFUSED = {
    "edge-times": ("caller", "start", "[columns]"),
    "weight-first": ("calls, caller, callee", "source and target"),
    "weight-first-bare": ("edges.txt", "source and target"),
    "edge-index-column-bare": ("edges.csv", "source and target"),
    "multi-label": ("nodes.csv, line 2", "several labels"),
    "multi-label-lines": ("labels.txt, line 2", "several labels"),
}


def read(name):
    files = list((ODD / name).iterdir())
    return open_dataset(files[0] if len(files) == 1 else ODD / name, {}).graph


def assert_clean(graph):
    order = np.argsort([int(name) for name in graph.ids.tolist()])
    assert (graph.adjacency.toarray()[order][:, order] == LINKS).all()
    assert (pd.factorize(graph.labels[order])[0] == Y).all() and graph.labels.min() == 0
    if graph.features.shape[1] == 3:
        assert (graph.features.toarray()[order] == X).all()


def test_every_sample_has_a_test():
    assert {path.name for path in ODD.iterdir()} == {*READ, *REFUSED, "twin-nodes", "minus-one"}


@pytest.mark.parametrize("name", READ)
def test_a_sample_holds_the_clean_graph(name, capsys):
    graph, told = read(name), capsys.readouterr().err
    assert_clean(graph)
    assert graph.features.shape[1] == READ[name][0] and all(words in told for words in READ[name][1:])
    assert len(graph.given) == (name in ("split-files", "split-table", "ogb", "graphland", "masked-class"))
    if len(graph.given) and name != "masked-class":
        assert [(graph.given == part).sum() for part in (TRAIN, VALIDATION, TEST)] == [30, 12, 18]


@pytest.mark.parametrize("name", REFUSED)
def test_an_ambiguous_sample_is_refused_with_its_cause(name, command):
    status, _, errors = command(["export", "--dataset", ODD / name, "--split", "dense", "--out", "read.npz"])
    assert status == 2 and all(words in errors.splitlines()[-1] for words in REFUSED[name])


def test_the_values_of_the_odd_samples(capsys):
    assert read("twin-nodes").shape()["edges"] == 270 and "36 nodes duplicate" in capsys.readouterr().err
    assert np.bincount(read("minus-one").labels + 1).tolist()[0] == 6 and len(read("minus-one").class_names) == 3
    for name, column, values in (
        ("flag-column", "verified", lambda cells: cells.notna()),
        ("month-text", "joined", lambda cells: pd.to_datetime(cells, format="%m.%Y").astype(int)),
    ):
        cells = pd.read_csv(ODD / name / "nodes.csv", dtype=str).sort_values("id")[column]
        assert np.corrcoef(read(name).features.toarray()[:, 0], values(cells))[0, 1] == pytest.approx(1)
    assert to_csv(pd.DataFrame({"id": ["+4412", "-3", "+A1", "=1+1", "+1+1"]})).split()[1:] == [
        *("+4412", "-3", "'+A1", "'=1+1", "'+1+1")
    ]


def test_graphs_that_were_read_correctly_keep_their_hashes():
    assert [read(name).content_hash for name in ("clean", "thousands")] == ["89e78a1cfd61ad99", "044d3c10b25a951e"]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


SHUFFLED = np.random.RandomState(0).permutation(60)
WEIGHTS = np.random.RandomState(0).randint(1, 6, (150, 1))
SPELLINGS = {
    "neighbours, each edge once": lines([node, *PAIRS[PAIRS[:, 0] == node, 1]] for node in range(60)),
    "neighbours with tabs": lines(([node, *np.flatnonzero(LINKS[node])] for node in SHUFFLED), "\t"),
    "a matrix of floats": lines(LINKS, " "),
    "a matrix with a blank corner": pd.DataFrame(LINKS.astype(int)).iloc[SHUFFLED, ::-1].to_csv(),
    "a matrix with a top alone": pd.DataFrame(LINKS).iloc[SHUFFLED, SHUFFLED].to_csv(index=False, sep=";"),
    "two rows from pandas": pd.DataFrame(PAIRS.T).to_csv(),
    "two rows without its index": pd.DataFrame(PAIRS.T).to_csv(index=False),
    "two rows, each with a last comma": lines([*row, ""] for row in PAIRS.T),
    "a matrix with last commas": pd.DataFrame(LINKS).to_csv(lineterminator="\n").replace("\n", ",\n"),
    "a bare weight last": lines(np.hstack([PAIRS, WEIGHTS])),
    "a bare fraction first": lines([weight / 7, *pair] for (weight,), pair in zip(WEIGHTS, PAIRS, strict=True)),
    "start and end alone": "start,end\n" + lines(PAIRS),
    "start, end and a weight": "start,end,weight\n" + lines(np.hstack([PAIRS, WEIGHTS])),
    "real times": "caller,callee,start,end\n" + lines([*pair, "2020-01-01", "2020-01-02"] for pair in PAIRS),
    "id groups": ":START_ID(Member),:END_ID(Member)\n" + lines(PAIRS),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_other_spellings_of_the_edges(spelling):
    assert_clean(load(NODES.to_csv(index=False), SPELLINGS[spelling]))


def test_a_bare_matrix_follows_the_nodes_rows_and_numbers_settle_the_ends():
    assert_clean(load(NODES.iloc[SHUFFLED].to_csv(index=False), lines(LINKS[SHUFFLED][:, SHUFFLED])))
    edges = lines(np.hstack([WEIGHTS, PAIRS]))
    assert_clean(load(NODES.to_csv(index=False), edges, "[columns]\nsource = 2\ntarget = 3"))


@pytest.mark.parametrize(("last", "cause"), [("3,999,1", "999"), ("#REF!,3,1", "#REF!")])
def test_a_wrong_id_is_told_and_is_neither_a_weight_nor_a_comment(last, cause):
    edges = lines(np.hstack([PAIRS, WEIGHTS])) + last
    with pytest.raises(GtbenchError, match=f"line 151: {cause} is not an id"):
        load(NODES.to_csv(index=False), edges)


def with_column(**columns):
    return load(NODES.assign(**columns).to_csv(index=False), EDGES.to_csv(index=False))


def test_copies_of_the_label_are_left_out_and_a_near_copy_stays():
    copies = {
        "finer": [f"{label}{node % 2}" for node, label in enumerate(NODES["label"])],
        "gaps": np.where(np.arange(60) % 5, 10 * Y, np.nan),
        "is_news": Y == 0,
    }
    assert_clean(graph := with_column(**copies))
    assert graph.features.shape[1] == 3 and with_column(near=np.r_[1, Y[1:]]).features.shape[1] == 4
    data = Data(torch.tensor(np.c_[np.eye(3)[Y], X]), torch.tensor(PAIRS.T), y=torch.tensor(Y))
    assert_clean(graph := open_dataset(data, {}).graph)
    assert graph.features.shape[1] == 3


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["-1", "1"], 2),
        (["-1.0", "0", "1", "2"], 3),
        (["Paris, France", "Lyon, France"], 2),
        (["[a, b]", "[c]"], None),
        (["a|b", "a", "b"], None),
    ],
)
def test_labels_that_only_look_odd(labels, classes):
    if classes:
        assert len(with_column(label=np.resize(labels, 60)).class_names) == classes
    else:
        with pytest.raises(GtbenchError, match="several labels"):
            with_column(label=np.resize(labels, 60))


@pytest.mark.parametrize("layout", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y", "%Y-%m-%dT%H:%M:%S+01:00"])
def test_dates_become_a_time(layout):
    days = pd.Timestamp("2019-12-01") + pd.to_timedelta(SHUFFLED * 3, "D")
    graph = with_column(joined=days.strftime(layout))
    assert graph.features.toarray()[:, 0] == pytest.approx(SHUFFLED[graph.ids.astype(int)] / 59)


def test_text_becomes_its_words_and_many_categories_their_own_columns(capsys):
    notes = [f"Note {node}: {'red' if node % 2 else 'blue'} and fine." for node in range(60)]
    graph = with_column(about=notes, email=[f"user{node}@x.org" for node in range(60)])
    assert (graph.features.toarray()[:, :2] == np.eye(2)[graph.ids.astype(int) % 2]).all() and graph.features.shape[
        1
    ] == 5
    assert "free text in about by which of 2 common words" in capsys.readouterr().err
    nodes = "id,label,town\n" + lines([node, "ab"[node % 7 % 2], f"town {node % 150}"] for node in range(600))
    assert load(nodes, "0,1\n").features.shape[1] == 150


def test_all_of_a_tables_problems_are_told_at_once():
    unclear = [f"{1 + node % 12}/{1 + node // 12}/2020" for node in range(60)]
    nodes = NODES.assign(
        x1=["ten", *X[1:, 0]], x2=[*X[1:, 1], "1e99"], when=unclear, label=["News", *NODES["label"][1:]]
    )
    with pytest.raises(GtbenchError) as raised:
        load(nodes.to_csv(index=False), "source,target\n0,77\n")
    causes = ("5 problems", "'ten' is not", "too large", "day or the month first", "nearly 'news'", "77 is not an id")
    assert all(cause in str(raised.value) for cause in causes)


def test_objects_and_saved_objects_and_their_dropped_direction(capsys):
    network = networkx.read_graphml(ODD / "graphml" / "club.graphml")
    data = Data(torch.tensor(X), torch.tensor(PAIRS.T), y=torch.tensor(Y), edge_weight=torch.rand(150))
    torch.save(data, "club.pt")
    io.savemat("club.mat", {"A": np.triu(LINKS), "X": sparse.csr_array(X.astype(float)), "gnd": np.eye(3)[Y]})
    for source in (network, network.to_directed(), "club.pt", "club.mat"):
        assert_clean(open_dataset(source, {}).graph)
        told = capsys.readouterr().err
        assert ("direction is not used" in told, "weights" in told) == (source is not network, source == "club.pt")


class Trap:
    def __reduce__(self):
        return Path("sprung").touch, ()


def test_a_pt_file_runs_no_code():
    for content in (Trap(), {"x": torch.ones(2)}):
        torch.save(content, "club.pt")
        with pytest.raises(GtbenchError, match="holds something else"):
            open_dataset("club.pt", {}).content_hash  # noqa: B018
    assert not Path("sprung").exists()


def test_gzipped_snap_files_and_other_names_for_a_split():
    Path("snap").mkdir()
    for path, name in (("club.txt", "net.txt.gz"), ("club-labels.txt", "net-department-labels.txt.gz")):
        Path("snap", name).write_bytes(gzip.compress((ODD / "no-features" / path).read_bytes()))
    assert_clean(open_dataset("snap", {}).graph)
    shutil.copytree(ODD / "split-files", "parts")
    Path("parts/valid.csv").write_text("node_id\n" + Path("parts/val.txt").read_text())
    Path("parts/val.txt").unlink()
    assert open_dataset("parts", {}).content_hash == read("split-table").content_hash


def test_a_damaged_archive_gives_a_message_or_the_same_graph():
    write_graph("whole.npz", given=1)
    content, expected, refused = Path("whole.npz").read_bytes(), open_dataset("whole.npz", {}).content_hash, 0
    for place in [*range(0, 200, 3), *range(len(content) - 420, len(content))]:
        Path("bad.npz").write_bytes(content[:place] + bytes([content[place] ^ 3]) + content[place + 1 :])
        try:
            assert open_dataset("bad.npz", {}).content_hash == expected, place
        except GtbenchError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("name", ["edges.csv.gz", "club.mat", "club.graphml", "club.gml", "edges.mtx"])
def test_a_file_that_is_cut_short_gives_a_message(name):
    sources = {path.name: path.read_bytes() for path in ODD.glob("*/*") if path.is_file()}
    content = gzip.compress(sources["edges.csv"]) if name.endswith(".gz") else sources[name]
    Path("own").mkdir()
    Path("own/nodes.csv").write_text(NODES.to_csv(index=False))
    Path("own", name).write_bytes(content[: len(content) // 2])
    with pytest.raises(GtbenchError, match=f"{name} cannot be read"):
        open_dataset("own" if "edges" in name else f"own/{name}", {}).content_hash  # noqa: B018


def test_a_cache_entry_with_a_damaged_header_is_rebuilt(empty_cache):
    def compute():
        return {"value": np.arange(90_000.0)}

    cached("test", 1, compute)
    (path,) = empty_cache.rglob("*.npz")
    path.write_bytes(path.read_bytes().replace(b"(90000,)", b"(10000,)"))
    assert len(cached("test", 1, compute)["value"]) == 90_000


def peak_of(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_one_long_id_and_an_oversized_archive_take_little_memory(monkeypatch, command):
    nodes = "id,label,x\n" + lines([node or "é" * 1000, node % 2, node % 7] for node in range(20_000))
    load()
    assert peak_of(lambda: load(nodes, "1,2\n")) < 20e6
    assert command("export --dataset mine --split dense --runs 1 --out out.npz")[0] == 0
    assert open_dataset("out.npz", {}).graph.ids[-1] == "é" * 1000 and peak_of(lambda: dict(np.load("out.npz"))) < 5e6
    monkeypatch.setattr(limits, "MAX_BYTES", 30 * 2**20)
    bomb = gzip.compress(b"0,1\n" * 10**7, 1)

    def refused():
        with pytest.raises(GtbenchError, match="more than the limit"):
            load(edges=bomb)

    assert peak_of(refused) < 5e6


def test_vector_cells_count_against_the_limit_on_features(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FEATURES", 12)
    vectors = [" ".join(map(str, row)) for row in np.random.RandomState(0).rand(60, 5).round(2)]
    with pytest.raises(GtbenchError, match="13 features, above the limit of 12"):
        with_column(u=vectors, v=vectors)
