"""Times one epoch, training and validation, of a model beside its plain form."""

import statistics
import time

from gtbench._machine import release_freed_memory
from gtbench.contract.config import Config
from gtbench.contract.model import Model
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.experiment.profile import Profile
from gtbench.experiment.search import clamped
from gtbench.experiment.trainer import Updates, build, predict

# After the first epoch, which builds caches, epochs are timed until either of these is reached.
_EPOCHS, _SECONDS = 9, 1.0


def timed_config(model: type[Model], dataset: str, split: str, profile: Profile) -> Config:
    """The authors' settings for the cell if the model ships them; else its first trial under the profile."""
    return model._published(dataset, split) or clamped(model.starts[0], profile.bounds_for(split, model.family))


def seconds_an_epoch(model_class: type[Model], config: Config, data: GraphData, kind: str, revision: str = "") -> float:
    """The median over several epochs, in processor time, which other work on the machine disturbs least."""
    release_freed_memory()
    split = evaluation_split(data, kind, 0)
    model = build(model_class, config, data, split.train, seed=0, revision=revision)
    updates, times = Updates(model), list[float]()
    while len(times) < 2 or (len(times) <= _EPOCHS and sum(times[1:]) < _SECONDS):
        started = time.process_time()
        updates.run_epoch()
        predict(model, split.validation)
        times.append(time.process_time() - started)
    return statistics.median(times[1:])
