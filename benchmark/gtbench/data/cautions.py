"""What would make a user's scores mislead, or is dropped from their graph, whatever file it came from."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse, special

from gtbench._messages import notice, plural
from gtbench.data.graph import TRAIN, UNLABELLED, GraphData

_CHANCE = np.log(1e-9)  # so that none of 200,000 honest columns is taken for a copy
_TWINS = 0.02  # of the labelled nodes


def copies_the_label(codes: np.ndarray, labels: np.ndarray, may_be_finer: bool) -> bool:
    """Whether a column's values, as `codes`, stand for the classes of these nodes, by more than chance.

    They do if the class gives the value. With `may_be_finer`, also if the value gives the class.
    """
    values, classes = (np.unique(one, return_inverse=True)[1].astype(np.int64) for one in (codes, labels))
    if not len(values) or not values.max() or not classes.max():
        return False
    pairs = len(np.unique(values * (classes.max() + 1) + classes))
    gives_value = pairs == classes.max() + 1 and _log_chance_of_purity(classes, values) < _CHANCE
    return gives_value or (
        may_be_finer and pairs == values.max() + 1 and _log_chance_of_purity(values, classes) < _CHANCE
    )


def _log_chance_of_purity(groups: np.ndarray, kinds: np.ndarray) -> float:
    """That each group holds one kind alone, if the kinds were dealt at random."""
    sizes, repeats = np.unique(np.bincount(groups), return_counts=True)
    return float(repeats @ special.logsumexp(np.outer(sizes, np.log(np.bincount(kinds) / len(kinds))), axis=1))


def without_label_copies(graph: GraphData, source: object) -> GraphData:
    """For features that are an array. A table's columns are checked by name, as they are read."""
    known = np.flatnonzero(graph.labels != UNLABELLED)
    features, labels = graph.features[known], graph.labels[known]
    # A copy is filled for all of a class, or for none of it. That rules out nearly every sparse column at once.
    members = sparse.csr_array((np.ones(len(known)), (labels, np.arange(len(known)))))
    filled = (members @ (features != 0)).tocoo()
    partly = filled.col[filled.data != np.bincount(labels)[filled.row]]
    first = np.unique(labels, return_index=True)[1][labels]  # of each node's class
    suspects = np.setdiff1d(filled.col, partly)
    suspects = np.setdiff1d(suspects, (features[:1000] - features[first[:1000]]).nonzero()[1])
    copies = [at for at in suspects.tolist() if copies_the_label(features[:, [at]].toarray().ravel(), labels, False)]
    if not copies or graph.has_stand_in:
        return graph
    notice(
        f"{source}: leaving out {plural(len(copies), 'feature')} that only copy the label, from column {copies[0]} on"
    )
    rest = graph.features[:, np.setdiff1d(np.arange(features.shape[1]), copies)]
    built = GraphData.build(rest, np.stack(graph.adjacency.nonzero(), axis=1), graph.labels)
    return replace(graph, features=built.features, has_stand_in=built.has_stand_in)


def tell_of_weights(source: object, *weights: Any) -> None:
    if any(one is not None and len(np.unique(one)) > 1 for one in weights):
        notice(f"{source}: the edges' weights are not used")


def tell_of_direction(source: object, edges: np.ndarray, lists_both_ways: bool = False) -> None:
    """A plain list of pairs may name each undirected edge once, so there only a mixture shows a direction."""
    links = edges[edges[:, 0] != edges[:, 1]].astype(np.int64)
    if not len(links):
        return
    matrix = sparse.csr_array((np.ones(len(links), bool), tuple(links.T)), (links.max() + 1,) * 2)
    one_way = matrix.nnz - matrix.multiply(matrix.T).nnz
    if one_way and (lists_both_ways or one_way < matrix.nnz):
        notice(f"{source}: direction is not used, so {plural(one_way, 'one-way edge')} count both ways")


def tell_of_matrix(source: object, matrix: Any) -> None:
    matrix = sparse.coo_array(matrix)
    tell_of_direction(source, np.stack(matrix.nonzero(), axis=1), lists_both_ways=True)
    tell_of_weights(source, matrix.data[(matrix.data != 0) & (matrix.row != matrix.col)])


def tell_of_risks(name: str, graph: GraphData) -> None:
    untrained = dict.fromkeys(
        str(one)
        for parts in graph.given
        for one in np.delete(graph.class_names, np.unique(graph.labels[parts == TRAIN]))
    )
    if untrained:
        notice(
            f"{name}: a given split has no training node of {', '.join(list(untrained)[:5])}, which no model can learn"
        )
    if not graph.has_stand_in and (twins := _twins(graph)) > _TWINS * (graph.labels != UNLABELLED).sum():
        notice(
            f"{name}: {plural(twins, 'node')} duplicate another's features, neighbours and label. Duplicates fall on "
            "both sides of a split, and so flatter the test scores"
        )


def _twins(graph: GraphData) -> int:
    """Equal rows give equal sums with random weights, and others almost never do."""
    generator, counted = np.random.RandomState(0), (graph.labels != UNLABELLED) & (graph.degrees > 0)
    own = graph.features @ generator.rand(graph.features.shape[1]) + generator.rand() * graph.labels
    kinds, nodes = np.unique(own, return_inverse=True)[1], np.arange(len(own))
    # A neighbour's copy counts as that neighbour, where features tell most nodes apart.
    kinds = kinds if 2 * kinds.max() > len(own) else nodes
    neighbours = (graph.adjacency @ sparse.csr_array((np.ones(len(own)), (nodes, kinds)))).sign().sorted_indices()
    return int(counted.sum()) - len(np.unique((own + neighbours @ generator.rand(neighbours.shape[1]))[counted]))
