"""A user's graph as two tables. The samples are synthetic."""

import csv
import gzip
import io
import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies

from gtbench import GtbenchError
from gtbench.data import limits
from gtbench.data.catalog import open_dataset
from gtbench.data.tables.numbers import parse_number
from helpers import SAMPLES

NODES = "id,label,size,kind\n007,a,1.5,red\n7,NA,-2.25,blue\nNA,a,4,red\nx,,0.5,Ｂlue.\n"
EDGES = "source,target\n007,7\nNA,x\n"


def load(nodes=NODES, edges=EDGES, toml=None):
    Path("mine").mkdir(exist_ok=True)
    for name, content in (("nodes", nodes), ("edges", edges)):
        Path("mine", f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    if toml:
        Path("mine/own.toml").write_text(toml)
    return open_dataset("mine/own.toml" if toml else "mine", {}).graph


def test_a_small_graph_worked_by_hand():
    graph = load()
    assert graph.ids.tolist() == ["007", "7", "NA", "x"]
    assert (graph.class_names.tolist(), graph.labels.tolist()) == (["NA", "a"], [1, 0, 1, -1])
    assert graph.features.toarray().tolist() == [[0, 1, 1.5], [1, 0, -2.25], [0, 1, 4], [1, 0, 0.5]]
    assert graph.adjacency.toarray().tolist() == [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]


@pytest.mark.parametrize("hint", ["sep=,", '"sep=,"', 'sep="'])
def test_a_hint_of_the_separator_is_no_row(hint):
    assert load(f"{hint}\n{NODES}").content_hash == load().content_hash


@pytest.mark.parametrize("sample", ["clean", "spreadsheet", "shuffled"])
def test_the_samples_are_one_graph(sample, capsys):
    graph = open_dataset(SAMPLES / sample, {}).graph
    assert "45 nodes, 160 undirected edges, 5 features, 3 classes, 6 unlabelled, homophily" in capsys.readouterr().err
    assert graph.content_hash == open_dataset(SAMPLES / "clean", {}).content_hash
    assert graph.class_names.tolist() == ["café", "news", "sport"]


@pytest.mark.parametrize(
    ("sample", "parts"),
    [("unknown-endpoint", ("edges.csv", "line 11", "u9999")), ("duplicate-id", ("nodes.csv", "line 47", "u121"))],
)
def test_the_bad_samples_exit_with_2(sample, parts, command):
    status, _, errors = command(["--datasets", SAMPLES / sample, "--models", "mlp"])
    assert status == 2 and all(part in errors.splitlines()[-1] for part in parts)


@given(
    strategies.sampled_from(",;\t|"),
    strategies.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "NFD"]),
    strategies.sampled_from(["\n", "\r\n", "\r"]),
    strategies.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    strategies.sampled_from([str.lower, str.upper, str.title]),
    strategies.fixed_dictionaries(dict.fromkeys(["title", "gaps", "commas", "gzip", "index"], strategies.booleans())),
    strategies.randoms(use_true_random=False),
)
def test_any_way_of_saving_gives_the_same_graph(separator, encoding, ending, quoting, case, habits, random):
    def saved(name):
        header, *rows = csv.reader((SAMPLES / "clean" / name).read_text(encoding="utf-8").splitlines())
        random.shuffle(rows)
        rows = [[cell.replace(".", ",") if habits["commas"] else cell for cell in row] for row in rows]
        rows = [list(map(case, header)), *rows]
        order = random.sample(range(len(header)), len(header))
        rows = [[row[position] for position in order] for row in rows]
        if habits["index"]:
            rows = [[number or "", *row] for number, row in enumerate(rows)]
        if habits["gaps"]:
            rows[3:3] = [[], [""] * len(header)]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
        writer.writerows([["Export, 3 May; draft"], []] * habits["title"] + rows)
        decomposed = encoding == "NFD"
        content = (
            unicodedata.normalize("NFD", text.getvalue()).encode() if decomposed else text.getvalue().encode(encoding)
        )
        return gzip.compress(content) if habits["gzip"] else content

    graph, clean = load(saved("nodes.csv"), saved("edges.csv")), open_dataset(SAMPLES / "clean", {}).graph
    assert (graph.content_hash, graph.class_names.tolist()) == (clean.content_hash, clean.class_names.tolist())


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("1,234.5", ".", 1234.5), ("1.234,5", ",", 1234.5), ("1 234,5", ",", 1234.5), ("1'234.5", ".", 1234.5),
        ("−2", ".", -2), ("+.5", ".", 0.5), ("1E-3", ".", 0.001), ("-1,5e-1", ",", -0.15), ("(3.5)", ".", -3.5),
        ("-$4", ".", -4), ("12%", ".", 0.12), ("1,5", ".", None), ("1-2", ".", None), ("--1", ".", None),
        ("inf", ".", None), ("1_000", ".", None), ("2024-01-02", ".", None),
    ],
)  # fmt: skip
def test_number_spellings(text, mark, value):
    assert parse_number(text, mark) == value


def test_missing_numbers_are_filled_and_scales_evened_with_notices(capsys):
    graph = load("id,label,small,large\n007,a,1,1000\n7,b,N/A,3000\nNA,a,3,1000\nx,b,8,3000\n")
    filled = np.array([1, 3, 3, 8])
    expected = np.stack([[-1, 1, -1, 1], (filled - filled.mean()) / filled.std()], axis=1)
    np.testing.assert_allclose(graph.features.toarray(), expected, rtol=1e-6)
    errors = capsys.readouterr().err
    assert "filled 1 missing number in small" in errors and "standardised" in errors


def test_a_toml_file_names_the_columns_and_the_decimal_mark(capsys):
    nodes = (
        "who;topic;bio;size;fold\n007;a;one;1.500;Train\n7;b;two;2.000;VAL\nNA;a;three;1.500;test\nx;b;four;2.000;\n"
    )
    toml = 'decimal = ","\n[columns]\nid = "who"\nlabel = "topic"\nsource = "a"\ntarget = "b"\nignore = ["bio"]'
    graph = load(nodes, "weight,b,a\n0.3,007,7\n", toml)
    assert graph.features.toarray().ravel().tolist() == [-1, 1, -1, 1]
    assert (graph.given.tolist(), graph.shape()["edges"]) == ([[1, 2, 3, 0]], 1)
    assert "such as weights, are ignored" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("nodes", "edges", "cause"),
    [
        (NODES.replace("-2.25", "oops"), EDGES, "line 3: 'oops' is not a number, but the column size"),
        (NODES.replace("-2.25", '"-2,25"'), EDGES, "line 3: '-2,25' in the column size does not use the decimal mark"),
        (
            "id;label;size\n007;a;1.500\n7;b;2\n",
            EDGES,
            "line 2: '1.500' in the column size may be a decimal or thousands",
        ),
        (NODES.replace("4,red", "4,red,1"), EDGES, "line 4: it has 5 values"),
        (NODES.replace(",0.5,Ｂlue.\n", ",0."), EDGES, "line 5: it has 3 of"),
        (NODES.replace("4,red", '4,"red'), EDGES, "line 4: a quote is not closed"),
        (NODES.replace("NA,a", "NA,A"), EDGES, "line 2: the label 'a' is nearly 'A'"),
        (NODES.replace("kind", "Size"), EDGES, "two columns called Size"),
        (NODES.replace("kind", "split"), EDGES, "the split 'red'"),
        (NODES.replace("label", "what"), EDGES, "no header with the columns id and label"),
        (NODES, "007,7\n07,x\n", "line 2: 07 is not an id in nodes.csv. Ids are text"),
        (NODES, "007,7\nx,\n", "line 2: an edge needs"),
        (NODES, "source,target\n", "has no edges"),
        (NODES.replace("red", "r\0d"), EDGES, "line 2: it holds a NUL byte"),
        (b"PK\x03\x04rest", EDGES, "save it as CSV"),
        (gzip.compress(NODES.encode(), mtime=0)[:-9], EDGES, "cannot be read"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(nodes, edges, cause):
    with pytest.raises(GtbenchError, match=cause):
        load(nodes, edges)


def test_oversized_input_is_refused_even_when_compressed(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    with pytest.raises(GtbenchError, match="more than the limit"):
        load(gzip.compress(NODES.encode() + b"\n" * 2**22))
    monkeypatch.setattr(limits, "MAX_NODES", 3)
    with pytest.raises(GtbenchError, match="4 nodes, above the limit of 3"):
        load()


def test_a_graph_cannot_take_a_built_in_name():
    shutil.copytree(SAMPLES / "clean", "own/Photo")
    with pytest.raises(GtbenchError, match="like the built-in photo"):
        open_dataset("own/Photo", {})
