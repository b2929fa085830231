"""One run, as a pure function from its job to its record. This is all that a worker does."""

from contextlib import nullcontext
from importlib import import_module

import numpy as np
import torch
from scipy.special import expit, log_softmax, logit, logsumexp

from gtbench._messages import DeviceError, raise_if_debugger_quit
from gtbench._reads import watching
from gtbench.data.cache import Arrays, data_folder, forget, keep, stored
from gtbench.data.splits import Split
from gtbench.model.config import BareConfig
from gtbench.model.model import Model
from gtbench.model.registry import explain
from gtbench.runner import devices, shared_search
from gtbench.runner.fit import Fitter, Passes, Watcher, curve_of
from gtbench.runner.job import Job, Outcome, Outputs, Trials
from gtbench.runner.metrics import scores_of, shares_of
from gtbench.runner.perturbing import perturbed
from gtbench.runner.process import environment_of
from gtbench.runner.search import Search
from gtbench.runner.trainer import predict
from gtbench.runner.tuning import ranked, tune
from gtbench.store.record import Result, Run, Settings, Trial

ENSEMBLE = 3


def execute(job: Job, device: str, watcher: Watcher) -> Outcome:
    devices.require_working(device := devices.automatic()[0] if device == "auto" else device)
    data, code = job.graph.open(), None if job.model.builtin else job.model.code
    split = job.split(data)
    data = perturbed(data, split, job.cell.conditions.perturbation, job.number)
    try:
        with watching(code.root, data_folder()) if code else nullcontext(), job.model.afresh() as model_class:
            _require_packages(model_class)
            return _run(Fitter(job, model_class, data, split, device, watcher))
    except DeviceError:
        raise
    except (Exception, SystemExit) as error:  # as when its file does not load here
        raise_if_debugger_quit(error)
        devices.raise_if_the_machines(error, device)
        watcher.error(error)
        return job.failed(explain(error, code.root if code else None))


def _require_packages(model: type[Model]) -> None:
    """On this worker. A package that does not load says nothing of the model."""
    for name in model.required_packages:
        try:
            import_module(name)
        except (ImportError, OSError) as error:
            raise DeviceError(f"{model.name} needs {name}, which does not load on a worker: {error}") from None


def _run(fitter: Fitter) -> Outcome:
    job, logits, protocol = fitter.job, _Logits(fitter), fitter.job.cell.protocol.content
    trials, chosen = tuple[Trial, ...](), job.config
    if chosen is None and protocol:
        search = Search.under(protocol, job.cell.split, fitter.model_class.starts, job.fixed)
        if protocol.tuner:
            trials, chosen = shared_search.choose(protocol.tuner, search, fitter)
        elif protocol.search:
            trials = tune(search, protocol.search, job.cell.trials, job.number, job.earlier, logits.fit, logits.told)
    return _outcome(fitter, logits, trials, trials if chosen is None else (logits.fit(logits.config(chosen)),))


class _Logits:
    """Those of the trials that a record may need. They are kept in the local cache, for a run that goes on later."""

    def __init__(self, fitter: Fitter) -> None:
        self._fitter, self._held, cell = fitter, dict[str, Arrays](), fitter.job.cell
        self._may_go_on = not cell.study and not cell.shared_search and not fitter.job.keeps_model

    def config(self, values: Settings) -> BareConfig:
        """Fields that a record lacks have their defaults, which is what the model did before it had them."""
        return type(self._fitter.model_class.starts[0])(**values)

    def fit(self, config: BareConfig, passes: Passes | None = None) -> Trial:
        trial, arrays = self._fitter.attempt(config, passes)
        if arrays:
            self._held[trial.key] = arrays
            if self._may_go_on:
                keep("logits", _name_of(trial), arrays)
        return trial

    def told(self, trials: Trials) -> None:
        self._fitter.watcher.finished(trials)
        for trial in ranked(trials)[ENSEMBLE:]:
            if trial is not trials[0]:
                self._held.pop(trial.key, None)
                forget("logits", _name_of(trial))

    def of(self, trial: Trial) -> Arrays:
        """Where they are gone, the trial is trained again, as far as it came."""
        if trial.key not in self._held:
            config, arrays = self.config(trial.config), stored("logits", _name_of(trial))
            last = max(trial.checks) if trial.cut else None
            self._held[trial.key] = arrays or self._fitter.fit(config, lambda epoch, merit: epoch != last)[1]
        return self._held[trial.key]


def _name_of(trial: Trial) -> object:
    return trial.key, trial.objective and trial.objective.rank, trial.epochs, trial.reads


def _outcome(fitter: Fitter, logits: _Logits, trials: Trials, candidates: Trials) -> Outcome:
    """The choice has been made. Only here are test labels read."""
    job, split, labels, leading = fitter.job, fitter.split, fitter.data.labels, ranked(candidates)[:ENSEMBLE]
    where = job.cell, job.number, environment_of(fitter.device)
    if not leading:
        return Outcome(Run(*where, candidates[0], trials))

    def result_of(*fits: Trial) -> Result:
        parts = zip(*((one["validation"], one[f"test {one['output']}"]) for one in map(logits.of, fits)), strict=True)
        validation, test = (mean_of(part) if len(part) > 1 else part[0] for part in parts)
        return Result(scores_of(validation, labels[split.validation]), scores_of(test, labels[split.test]))

    truth, searched, arrays = labels[split.test], candidates is trials, logits.of(leading[0])
    output, tests = str(arrays["output"]), {name[5:]: one for name, one in arrays.items() if name.startswith("test ")}
    run = Run(
        *where,
        leading[0],
        trials,
        tuned=result_of(leading[0]),
        default=result_of(trials[0]) if searched and trials[0].objective else None,
        ensemble=result_of(*leading) if searched else None,
        split_hash=split.content_hash,
        **shares_of(truth),
        output=output,
        test_by_output={name: scores_of(one, truth) for name, one in tests.items() if len(tests) > 1},
        curve=curve_of(arrays["curve"]),
    )
    model = outputs_of(fitter.trainer.model, output, split) if job.keeps_model and fitter.trainer else None
    return Outcome(run, None if job.cell.study else predictions_of(tests[output], truth), model)


def mean_of(logits: tuple[np.ndarray, ...]) -> np.ndarray:
    """Logits of the mean of their probabilities."""
    return logsumexp(log_softmax(np.stack(logits), axis=2), axis=0).astype(np.float32)


def predictions_of(logits: np.ndarray, labels: np.ndarray) -> Arrays:
    arrays = {"classes": logits.argmax(axis=1).astype(np.min_scalar_type(logits.shape[1]))}
    arrays["correct"] = np.packbits(arrays["classes"] == labels)  # so that a report can score a vote without the graph
    if logits.shape[1] == 2:
        arrays |= _in_one_byte(logits[:, 1].astype(float) - logits[:, 0])
    return arrays


def _in_one_byte(log_odds: np.ndarray) -> Arrays:
    """Half the levels are evenly spaced, and half are quantiles, which keep the order where probabilities bunch."""
    steps = (np.arange(128) + 0.5) / 128
    levels = np.union1d(logit(steps), np.quantile(log_odds, steps, method="nearest"))
    nearest = np.searchsorted((levels[:-1] + levels[1:]) / 2, log_odds)
    used, numbers = np.unique(nearest, return_inverse=True)
    return {"level": numbers.astype(np.uint8), "probabilities": expit(levels[used]).astype(np.float16)}


def outputs_of(model: Model, output: str, split: Split) -> Outputs:
    """The test nodes are asked for together, as when they were scored, so that even the rounding is the same."""
    logits = np.empty((model.graph.num_nodes, model.graph.num_classes), np.float32)
    for nodes in (split.test, np.setdiff1d(np.arange(len(logits)), split.test)):
        logits[nodes] = predict(model, nodes)[output].float().cpu().numpy()
    state = {name: value.cpu() if torch.is_tensor(value) else value for name, value in model.state_dict().items()}
    return Outputs(logits, state, model.stage, output)
