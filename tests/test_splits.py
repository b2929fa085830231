from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies

from gtbench import GtbenchError
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split, small_classes
from gtbench.protocol.splits import SplitKind
from gtbench.runner.shared_search import tuning_split
from helpers import write_graph


def graph_of(sizes, unlabelled=0):
    labels = np.random.RandomState(0).permutation(np.repeat([-1, *range(len(sizes))], [unlabelled, *sizes]))
    return GraphData.build(np.ones((len(labels), 1)), [], labels)


def counts(graph, nodes):
    return np.bincount(graph.labels[nodes], minlength=len(graph.class_names)).tolist()


@given(
    strategies.lists(strategies.integers(1, 120), min_size=1, max_size=6),
    strategies.integers(0, 9),
    strategies.sampled_from(["dense", "sparse", "10-10-80", "1-2-97"]),
    strategies.integers(0, 50),
)
def test_parts_share_out_the_labelled_nodes_and_hold_every_class(sizes, unlabelled, kind, number):
    graph = graph_of(sizes := [*sizes, 3], unlabelled)
    split = evaluation_split(graph, kind, number)
    parts = (split.train, split.validation, split.test)
    assert sorted(np.concatenate(parts)) == np.flatnonzero(graph.labels >= 0).tolist()
    assert all(count > 0 for part in parts for count, size in zip(counts(graph, part), sizes, strict=True) if size >= 3)
    assert min(counts(graph, split.train)) > 0


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("dense", [[200, 50, 5], [100, 25, 2], [100, 25, 2]]), ("sparse", [[10, 3, 1], [10, 3, 1], [380, 94, 7]])],
)
def test_sizes_worked_by_hand(kind, expected):
    split = evaluation_split(graph := graph_of([400, 100, 9]), kind, 0)
    assert [counts(graph, part) for part in (split.train, split.validation, split.test)] == expected


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_a_split_depends_on_its_number_alone_and_tuning_has_its_own(kind):
    graph = graph_of([200, 200])
    first = evaluation_split(graph, kind, 0).content_hash
    np.random.seed(5)
    assert evaluation_split(graph, kind, 0).content_hash == first
    splits = [tuning_split(graph, kind, False), *(evaluation_split(graph, kind, number) for number in range(10))]
    assert len({tuple(split.train) for split in splits}) == 11


def test_a_sparse_trial_is_scored_on_a_tenth_of_the_nodes_that_it_did_not_see():
    split = tuning_split(graph := graph_of([400, 200]), "sparse", False)
    assert counts(graph, split.test) == [40, 20]
    assert not set(split.test) & {*split.train, *split.validation}


def test_with_a_fixed_split_a_trial_meets_no_test_node():
    graph = graph_of([400, 200])
    trial, run = tuning_split(graph, "sparse", True), evaluation_split(graph, "sparse", 0)
    assert (trial.train.tolist(), trial.test.tolist()) == (run.train.tolist(), run.validation.tolist())


def test_several_given_splits_are_taken_in_turn():
    graph = replace(graph_of([15, 15]), given=np.array([[1, 2, 3] * 10, [3, 1, 2] * 10]))
    assert [evaluation_split(graph, "given", number).train[0] for number in range(3)] == [0, 1, 0]
    trial = tuning_split(graph, "given", False)
    assert sorted([*trial.train, *trial.test]) == [node for node in range(30) if node % 3 != 2]


def test_a_graph_too_small_to_split_says_so():
    with pytest.raises(GtbenchError, match="three labelled nodes"):
        evaluation_split(graph_of([2, 2]), "dense", 0)


@pytest.mark.parametrize(("sizes", "validation"), [([3000, 1000, 6], 500), ([300, 94, 6], 100)])
def test_k_shot_has_k_nodes_a_class_and_500_or_a_quarter_for_validation(sizes, validation):
    split = evaluation_split(graph := graph_of(sizes, unlabelled=9), "5-shot", 0)
    assert counts(graph, split.train) == [5, 5, 4] and len(split.validation) == validation
    assert sorted([*split.train, *split.validation, *split.test]) == np.flatnonzero(graph.labels >= 0).tolist()
    assert small_classes(graph, "5-shot") == ["2"] and small_classes(graph, "4-shot") == []


def test_percentages_worked_by_hand_and_their_spellings():
    split = evaluation_split(graph := graph_of([400, 100, 4]), "10-20-70", 0)
    assert [counts(graph, part) for part in (split.train, split.validation)] == [[40, 10, 1], [80, 20, 1]]
    assert small_classes(graph, "10-20-70") == ["2"] and small_classes(graph, "dense") == []
    typed = ["10/20/70", "10.0-20-70", "50-25-25", "05-Shot", "5shot"]
    assert [SplitKind.of(name).name for name in typed] == ["10-20-70", "10-20-70", "dense", "5-shot", "5-shot"]


@pytest.mark.slow
def test_label_rates_get_tables_and_a_small_class_gets_a_notice(command, workers):
    status, output, errors = command(
        f"--profile quick --models sgc --datasets {write_graph()} --splits 29-shot 10-10-80 5-shot --reports out"
    )
    assert status == 0 and errors.count("too small for the") == 1 and "29-shot split: 3 classes (0, 1, 2)" in errors
    assert output.index("5-shot split.") < output.index("29-shot split.") < output.index("10/10/80 split.")
    assert Path("out/tables/10-10-80.tex").exists()
