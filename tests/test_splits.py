from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies

from gtbench import GtbenchError
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split, tuning_split


def graph_of(sizes, unlabelled=0):
    labels = np.random.RandomState(0).permutation(np.repeat([-1, *range(len(sizes))], [unlabelled, *sizes]))
    return GraphData.build(np.ones((len(labels), 1)), [], labels)


def counts(graph, nodes):
    return np.bincount(graph.labels[nodes], minlength=len(graph.class_names)).tolist()


@given(
    strategies.lists(strategies.integers(1, 120), min_size=1, max_size=6),
    strategies.integers(0, 9),
    strategies.sampled_from(["dense", "sparse"]),
    strategies.integers(0, 50),
)
def test_parts_share_out_the_labelled_nodes_and_hold_every_class(sizes, unlabelled, kind, number):
    graph = graph_of(sizes := [*sizes, 3], unlabelled)
    split = evaluation_split(graph, kind, number)
    parts = (split.train, split.validation, split.scored)
    assert sorted(np.concatenate(parts)) == np.flatnonzero(graph.labels >= 0).tolist()
    assert all(count > 0 for part in parts for count, size in zip(counts(graph, part), sizes, strict=True) if size >= 3)
    assert min(counts(graph, split.train)) > 0


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("dense", [[200, 50, 5], [100, 25, 2], [100, 25, 2]]), ("sparse", [[10, 3, 1], [10, 3, 1], [380, 94, 7]])],
)
def test_sizes_worked_by_hand(kind, expected):
    split = evaluation_split(graph := graph_of([400, 100, 9]), kind, 0)
    assert [counts(graph, part) for part in (split.train, split.validation, split.scored)] == expected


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
    assert counts(graph, split.scored) == [40, 20]
    assert not set(split.scored) & {*split.train, *split.validation}


def test_with_a_fixed_split_a_trial_meets_no_test_node():
    graph = graph_of([400, 200])
    trial, run = tuning_split(graph, "sparse", True), evaluation_split(graph, "sparse", 0)
    assert (trial.train.tolist(), trial.scored.tolist()) == (run.train.tolist(), run.validation.tolist())


def test_several_given_splits_are_taken_in_turn():
    graph = replace(graph_of([15, 15]), given=np.array([[1, 2, 3] * 10, [3, 1, 2] * 10]))
    assert [evaluation_split(graph, "given", number).train[0] for number in range(3)] == [0, 1, 0]
    trial = tuning_split(graph, "given", False)
    assert sorted([*trial.train, *trial.scored]) == [node for node in range(30) if node % 3 != 2]


def test_a_graph_too_small_to_split_says_so():
    with pytest.raises(GtbenchError, match="three labelled nodes"):
        evaluation_split(graph_of([2, 2]), "dense", 0)
