"""Times one epoch, training and validation, of a model beside its plain form."""

import statistics
import time
import warnings

from gtbench._machine import release_freed_memory
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.model.config import BareConfig
from gtbench.model.model import Model, learns, run_epoch
from gtbench.protocol.protocol import Protocol, Training
from gtbench.runner.search import clamped
from gtbench.runner.trainer import build, predict

# After the first round, which builds caches, rounds are timed until either of these is reached.
_ROUNDS, _SECONDS = 9, 1.0


def timed_config(model: type[Model], dataset: str, split: str, protocol: Protocol) -> BareConfig:
    """The authors' settings for the cell if the model ships them; else its first trial under the protocol."""
    return model.authors_settings(dataset, split) or clamped(model.starts[0], protocol.bounds_for(split))


def seconds_an_epoch(
    model_class: type[Model], config: BareConfig, data: GraphData, kind: str, rules: Training, revision: str = ""
) -> float:
    """With its share of validation, once past the first epochs: a round is the protocol's stride, and one validation.

    The median over several rounds, in processor time, which other work on the machine disturbs least.
    """
    release_freed_memory()
    split, times = evaluation_split(data, kind, 0), list[float]()
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR layout a beta
        model = build(model_class, config, data, split.train, seed=0, revision=revision)
        while len(times) < 2 or (len(times) <= _ROUNDS and sum(times[1:]) < _SECONDS):
            started = time.process_time()
            for _ in range((rules.stride if times else 1) * learns(model)):
                run_epoch(model)
            predict(model, split.validation)
            times.append(time.process_time() - started)
    return statistics.median(times[1:]) / rules.stride
