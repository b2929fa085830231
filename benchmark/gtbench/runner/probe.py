"""What a model will cost on a large graph, measured on two samples of it and extended along a straight line."""

import math
import time
import warnings
from dataclasses import astuple, dataclass

import numpy as np
import torch

from gtbench.data.graph import TEST, TRAIN, VALIDATION, GraphData
from gtbench.data.splits import Split, evaluation_split
from gtbench.model.config import BareConfig
from gtbench.model.model import Model, learns, run_epoch
from gtbench.model.registry import Registered
from gtbench.protocol.protocol import Training
from gtbench.runner.process import prepare_process, processor_speed
from gtbench.runner.trainer import Trainer, build, predict
from gtbench.store.record import Settings

SAMPLE_SIZES = (5_000, 10_000)
_SECONDS_A_SCORE = 25e-9  # of attention, forward and backward, on the reference core
_TIMED_EPOCHS, _TIMED_SECONDS = 8, 0.4
# A larger graph no longer fits the processor's cache, so no cost grows by less than this share of its proportion.
_LEAST_GROWTH = 0.15


@dataclass(frozen=True)
class Cost:
    once: float  # seconds of set-up that is kept on disk
    set_up: float  # seconds of set-up in every fit
    epoch: float  # seconds, with its share of validation
    stored: float  # bytes kept for the backward pass; 0 with mini-batches, where they stop growing


def samples_of(data: GraphData, split: Split) -> list[GraphData]:
    """Random nodes, with random edges of the same mean degree, and the same shares in training and validation."""
    nodes, generator, samples = len(data.labels), np.random.RandomState(0), []
    for size in SAMPLE_SIZES if nodes > SAMPLE_SIZES[-1] else (nodes,):
        parts = np.full(size, TEST)
        train, validation = (math.ceil(len(part) * (size - 3) / nodes) for part in (split.train, split.validation))
        parts[:train], parts[train : train + validation] = TRAIN, VALIDATION
        edges = generator.randint(size, size=(data.adjacency.nnz * size // (2 * nodes), 2))
        features, labels = data.features[generator.permutation(nodes)[:size]], np.arange(size) % len(data.class_names)
        samples.append(GraphData.build(features, edges, labels, given=[parts]))
    return samples


def probe(entry: Registered, settings: Settings, samples: list[GraphData], nodes: int, rules: Training) -> Cost:
    """Runs in a worker."""
    prepare_process()
    with entry.active() as model, warnings.catch_warnings(action="ignore"):
        config, sizes = model.starts[0]._with(settings), [len(sample.labels) for sample in samples]
        costs = np.array([astuple(_measure(model, config, sample, rules, entry.revision)) for sample in samples])
        quadratic = [model.attention_scores(config, size) * _SECONDS_A_SCORE for size in (nodes, sizes[-1])]
    slope = (costs[-1] - costs[0]) / max(1, sizes[-1] - sizes[0])
    slope = slope.clip(_LEAST_GROWTH * costs[-1] / sizes[-1], 2 * costs[-1] / sizes[-1])
    once, set_up, epoch, stored = (costs[-1] + slope * (nodes - sizes[-1])).tolist()
    return Cost(once, set_up, epoch + (quadratic[0] - quadratic[1] * nodes / sizes[-1]) / processor_speed(), stored)


def _measure(model_class: type[Model], config: BareConfig, data: GraphData, rules: Training, revision: str) -> Cost:
    split, starts, stored = evaluation_split(data, "given", 0), [], {}

    def keep(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout == torch.strided:
            stored[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    for _ in range(2):  # the second time finds the first one's set-up on disk
        started = time.thread_time()
        model = build(model_class, config, data, split.train, 0, revision=revision)
        predict(model, split.validation)
        starts.append(time.thread_time() - started)
    if not learns(model):
        return Cost(max(0, starts[0] - starts[1]), starts[1], 0, 0)
    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        run_epoch(model)
    trainer = Trainer(model, split.validation, data.labels[split.validation], "accuracy", rules)
    times: list[float] = []
    while len(times) < _TIMED_EPOCHS and sum(times) < _TIMED_SECONDS:
        started = time.thread_time()
        run_epoch(model)
        trained = time.thread_time()
        trainer.validate()
        times.append(trained - started + (time.thread_time() - trained) * (1 + 1 / rules.stride) / 2)
    return Cost(max(0, starts[0] - starts[1]), starts[1], min(times), 0 if model.batch_size else sum(stored.values()))
