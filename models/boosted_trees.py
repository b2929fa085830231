"""LightGBM on a node's own features and its neighbourhood's. No label is aggregated.

    up to 512 features    X_i ‖ mean ‖ max ‖ min of X_j over the neighbours ‖ degree;   0/1 columns get the mean alone
    more                  Z_i ‖ mean of Z_j ‖ degree,   Z = XV for X's top r right singular vectors V

Each further hop adds the mean of the mean before. A node without neighbours has missing values. An epoch adds a few
rounds of trees, and a checkpoint is the trees so far.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from scipy.sparse.linalg import svds
from torch import Tensor

from gtbench import BareConfig, Graph, Model, setting
from gtbench.nn import adjacency

NARROW = 512
ROUNDS_AN_EPOCH = 4
COLUMNS_AT_ONCE = 16


@dataclass(frozen=True)
class TreesConfig(BareConfig):
    features: Literal["raw", "row"] = setting("raw", choices=("raw", "row"))
    shrinkage: float = setting(0.1, between=(0.01, 1.0), log=True, minimum=1e-6)
    leaves: int = setting(15, between=(4, 256), log=True, minimum=2)
    leaf_rows: int = setting(2, between=(1, 32), log=True, minimum=1)
    leaf_hessian: float = setting(1e-3, between=(1e-4, 10.0), log=True, minimum=0)  # the least sum in a leaf
    column_share: float = setting(0.5, between=(0.1, 1.0), minimum=1e-6, maximum=1)
    row_share: float = setting(0.8, between=(0.5, 1.0), minimum=1e-6, maximum=1)
    ridge: float = setting(0.0, choices=(0.0, 0.1, 0.3, 1.0, 3.0, 10.0), minimum=0)
    hops: int = setting(1, choices=(0, 1, 2), minimum=0)
    # For more than 512 features: r, and whether X's 512 most frequent columns are added as they are.
    rank: int = setting(128, choices=(32, 64, 128), minimum=1)
    frequent_columns: bool = setting(False, choices=(False, True))


def reduced(graph: Graph, rank: int) -> Tensor:
    """Z, with the strongest direction first. Each column's largest entry is positive: the solver's signs are chance."""
    matrix = graph.features.matrix.astype(np.float64)
    size = min(matrix.shape)

    def compute() -> Tensor:
        _, values, vectors = svds(matrix, min(rank, size - 1), v0=np.random.RandomState(0).standard_normal(size))
        return torch.from_numpy(matrix @ vectors[values.argsort()[::-1]].T).float()

    z = graph.cached(["singular vectors", rank], compute)
    return z * z.gather(0, z.abs().argmax(dim=0, keepdim=True)).sign()


def mirrored_columns(rows: np.ndarray, trees: str) -> np.ndarray:
    """Those that had the other sign when the trees grew on these rows. The trees' text has each column's range."""
    ranges = trees.partition("feature_infos=")[2].partition("\n")[0].replace("none", "nan:nan").split()
    then = np.array([one.strip("[]").split(":") for one in ranges], float).T
    now = np.stack([np.fmin.reduce(rows), np.fmax.reduce(rows)])
    return np.isclose(then, -now[::-1], rtol=1e-4).all(axis=0) & ~np.isclose(then, now, rtol=1e-4).all(axis=0)


def extremes(graph: Graph, x: Tensor, kind: str) -> Tensor:
    """Each column's max or min over the neighbours."""
    edges = adjacency(graph, "none", loops=0).pattern
    parts = [
        torch.segment_reduce(part[edges.columns], kind, offsets=edges.pointers) for part in x.split(COLUMNS_AT_ONCE, 1)
    ]
    return torch.cat(parts, dim=1)


def aggregates(graph: Graph, config: TreesConfig) -> Tensor:
    """What the trees read: nodes × columns."""
    narrow = graph.num_features <= NARROW
    x = mean = graph.x if narrow else reduced(graph, config.rank)
    own, around = [x], []
    for _ in range(config.hops):
        around.append(mean := adjacency(graph, "row", loops=0) @ mean)
    if narrow and config.hops and (numeric := ((x != 0) & (x != 1)).any(dim=0)).any():
        around += [extremes(graph, x[:, numeric], kind) for kind in ("max", "min")]
    if not narrow and config.frequent_columns:
        matrix = graph.features.matrix
        frequent = np.argsort(-np.bincount(matrix.indices, minlength=graph.num_features), kind="stable")[:NARROW]
        own.append(torch.from_numpy(matrix[:, frequent].toarray()).to(graph.device))
    degrees = adjacency(graph, "none", loops=0).pattern.pointers.diff().float().unsqueeze(1)
    return torch.cat(
        [*own, *(part.where(degrees > 0, torch.nan) for part in around), *([degrees] if around else [])], dim=1
    )


def parameters_of(config: TreesConfig, classes: int, seed: int) -> dict[str, Any]:
    return {
        "objective": "multiclass",
        "num_class": classes,
        "learning_rate": config.shrinkage,
        "num_leaves": config.leaves,
        "min_data_in_leaf": config.leaf_rows,
        "min_sum_hessian_in_leaf": config.leaf_hessian,
        "feature_fraction": config.column_share,
        "bagging_fraction": config.row_share,
        "bagging_freq": 1,  # without it, the fraction has no effect
        "lambda_l2": config.ridge,
        "max_bin": 63,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,  # on a few dozen rows it may leave no column at all
        "seed": seed,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }


class LightGBM(Model):
    name = "lightgbm"
    display = "LightGBM"
    family = "control"
    citation = (
        "Bazhenov, Platonov and Prokhorenkova. GraphLand. NeurIPS 2025, arXiv 2409.14500. The trees are those of "
        "Ke et al., LightGBM, NeurIPS 2017."
    )
    departures = (
        "Above 512 features, the trees read a truncated SVD of them and its means, since aggregates are not sparse.",
        "The degree is a further column, a second hop is searched, rows are really subsampled, and values fall into 63 "
        "bins. The trees always grow on the CPU.",
        "The ranges suit small training sets. GraphLand's go on to a rate of 0.001, 768 leaves and a Hessian of 100.",
    )
    required_packages = ("lightgbm",)
    starts = (
        TreesConfig(
            shrinkage=0.15,
            leaves=5,
            leaf_rows=21,
            column_share=0.34,
            row_share=0.93,
            ridge=0.1,
            hops=2,
            rank=32,
            frequent_columns=True,
        ),
        TreesConfig(
            shrinkage=0.28,
            leaves=25,
            leaf_rows=4,
            column_share=0.18,
            row_share=0.71,
            ridge=10,
            hops=2,
            rank=32,
            frequent_columns=True,
        ),
        TreesConfig(
            shrinkage=0.17,
            leaves=6,
            leaf_rows=21,
            column_share=0.64,
            row_share=0.76,
            ridge=0.1,
            hops=2,
            rank=64,
            frequent_columns=True,
        ),
        TreesConfig(
            features="row",
            shrinkage=0.038,
            leaves=36,
            leaf_rows=1,
            column_share=0.46,
            row_share=0.87,
            ridge=1,
            hops=2,
            rank=64,
            frequent_columns=True,
        ),
        TreesConfig(),
    )
    revision = 1

    def __init__(self, graph: Graph, config: TreesConfig) -> None:
        import lightgbm

        super().__init__(graph, config)
        self.table = aggregates(graph, config).cpu().numpy()
        parameters = parameters_of(config, graph.num_classes, seed=int(torch.randint(2**31 - 1, ())))
        rows, labels = self.table[graph.train_nodes.cpu().numpy()], graph.train_labels.cpu().numpy()
        self.booster = lightgbm.Booster(parameters, lightgbm.Dataset(rows, labels, params=parameters))
        self.trees: tuple[str, ...] = ()  # each epoch's, as text
        self._scored: tuple[bytes, int, np.ndarray] | None = None

    def step(self) -> None:
        done = self.booster.current_iteration()
        for _ in range(ROUNDS_AN_EPOCH):
            self.booster.update()
        if self.booster.current_iteration() > done:
            self.trees += (self.booster.model_to_string(start_iteration=done),)

    def forward(self, nodes: Tensor) -> Tensor:
        from lightgbm import Booster

        index = nodes.cpu().numpy()
        # Validation comes back with the same nodes, which then need the new trees alone.
        if self._scored and self._scored[0] == index.tobytes() and self._scored[1] <= len(self.trees):
            _, done, scores = self._scored
        else:
            done, scores = 0, np.zeros((len(index), self.graph.num_classes))
        rows = self.table[index]
        for text in self.trees[done:]:
            scores = scores + Booster(model_str=text).predict(rows, raw_score=True, num_threads=1)
        self._scored = index.tobytes(), len(self.trees), scores
        return torch.from_numpy(scores).float().to(nodes.device)

    def get_extra_state(self) -> tuple[str, ...]:
        return self.trees

    def set_extra_state(self, state: tuple[str, ...]) -> None:
        if state and not self.trees:  # from a file, which may be of a release that left Z's signs to the solver
            self.table[:, mirrored_columns(self.table[self.graph.train_nodes.cpu().numpy()], state[0])] *= -1
        self.trees = state
