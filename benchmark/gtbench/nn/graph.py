"""The graph as a model sees it: features, edges and the training labels, and no other label."""

import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from gtbench._machine import require_memory
from gtbench._reads import files_read
from gtbench.data.cache import Arrays, cached, keep, stored
from gtbench.data.graph import GraphData
from gtbench.nn.layers.features import Features


class Graph:
    """Built by the benchmark, and handed to the model's constructor.

    Attributes:
        num_nodes, num_features, num_classes: n, d and c.
        train_nodes, train_labels: the training nodes and their classes.
        device: where the tensors are.
    """

    def __init__(
        self,
        data: GraphData,
        train: np.ndarray,
        scaling: str = "raw",
        device: str = "cpu",
        revision: str = "",
        labels_read: bool = False,
    ) -> None:
        self.device = torch.device(device)
        self.num_nodes, self.num_features = map(int, data.features.shape)
        self.num_classes = len(data.class_names)
        self._train, self._train_labels, self._labels_read = train, data.labels[train], labels_read
        self._scaling = scaling if data.rows_scale else "raw"
        self._features = _row_normalised(data.features) if self._scaling == "row" else data.features
        self._checksum = zlib.crc32(self._features.data)
        self._adjacency = data.adjacency
        self._hash, self._revision = data.content_hash, revision
        self._built: dict[Any, Any] = {}

    @cached_property
    def train_nodes(self) -> Tensor:
        self._labels_read = True
        return torch.tensor(self._train, device=self.device)

    @cached_property
    def train_labels(self) -> Tensor:
        self._labels_read = True
        return torch.tensor(self._train_labels, device=self.device)

    @cached_property
    def features(self) -> Features:
        """X for the layers of `gtbench.nn`, which leave it sparse where that is faster."""
        return Features(self._features, self.device)

    @cached_property
    def x(self) -> Tensor:
        """The dense n × d features, scaled as the configuration says. Built on first use."""
        require_memory(4 * self.num_nodes * self.num_features, "the dense feature matrix")
        return torch.from_numpy(self._features.toarray()).to(self.device)

    @cached_property
    def edge_index(self) -> Tensor:
        """2 × 2m: both directions of every edge, without loops."""
        return torch.from_numpy(np.stack(self._adjacency.nonzero())).long().to(self.device)

    def cached(self, settings: Any, compute: Callable[[], Tensor]) -> Tensor:
        """`compute()`, kept on disk for this graph, feature scaling, model code and `settings` (anything JSON holds).

        `compute` may draw nothing at random. What is made after the model has read the training nodes, their labels
        or a data file is kept for those alone.
        """

        def key(labels_read: bool) -> object:
            split = self._train.tolist() if labels_read else None
            return self._content(), self._scaling, self._revision, settings, files_read(), split

        arrays = stored("tensor", key(False)) or (stored("tensor", key(True)) if self._labels_read else None)
        if not arrays:
            with torch.random.fork_rng(devices=[]):  # a cache miss must not shift the fit's random stream
                arrays = {"value": compute().detach().cpu().numpy()}
            keep("tensor", key(self._labels_read), arrays)
        return torch.from_numpy(arrays["value"]).to(self.device)

    def _on_disk(self, kind: str, settings: Any, compute: Callable[[], Arrays]) -> Arrays:
        return cached(kind, [self._content(), settings], compute)

    def _content(self) -> object:
        """What one model makes from features that it has edited in place must reach no other."""
        checksum = zlib.crc32(self._features.data)
        return self._hash if checksum == self._checksum else [self._hash, checksum]

    def _once[Built](self, key: Any, build: Callable[[], Built]) -> Built:
        if key not in self._built:
            self._built[key] = build()
        return self._built[key]


def _row_normalised(features: sparse.csr_array) -> sparse.csr_array:
    sums = np.repeat(features.sum(axis=1), np.diff(features.indptr))
    return sparse.csr_array((features.data / sums, features.indices, features.indptr), features.shape)
