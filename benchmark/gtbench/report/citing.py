"""BibTeX for models and graphs, and a methods paragraph that is made from the protocol."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from gtbench._files import digest, shipped
from gtbench._messages import plural
from gtbench.analysis.statistics import RULE
from gtbench.data.description import DatasetDescription
from gtbench.protocol.protocol import METRICS, Protocol
from gtbench.protocol.splits import SplitKind
from gtbench.report.markup import latex_text, listed
from gtbench.store.descriptions import ModelDescription

MARK = "% Written by gtbench cite."
_SEARCH = "(search)"


@dataclass(frozen=True)
class Cited:
    protocol: Protocol
    models: Sequence[ModelDescription]
    datasets: Sequence[DatasetDescription]
    splits: Mapping[str, Sequence[str]]  # by dataset
    metrics: Mapping[str, str]

    @property
    def everything(self) -> list[ModelDescription | DatasetDescription]:
        return [*self.models, *self.datasets]

    @property
    def searches(self) -> bool:
        return any(self.protocol.budget(split).trials for own in self.splits.values() for split in own)


@cache
def _shipped_entries(folder: str) -> dict[str, dict[str, str]]:
    """By what they are cited for, and by key."""
    found: dict[str, dict[str, str]] = {}
    text = (shipped(folder) / "references.bib").read_text(encoding="utf-8")
    for start, key, names in re.findall(
        r"^(@\w+\{(\w+),\n.*?)  keywords = \{(.*?)\},\n\}", text, re.DOTALL | re.MULTILINE
    ):
        for name in names.split(", "):
            found.setdefault(name, {})[key] = start + "}"
    return found


def entries_of(described: ModelDescription | DatasetDescription) -> dict[str, str]:
    """By key. A user's own words become a note, since nothing tells which of them are authors or a title."""
    if described.builtin:
        folder = "models" if isinstance(described, ModelDescription) else "datasets"
        return _shipped_entries(folder).get(described.name, {})
    words = described.citation if isinstance(described, ModelDescription) else described.credit
    key = re.sub(r"[^A-Za-z0-9]", "", described.name) + digest(words)[:4]
    note = latex_text(words).replace(r"\{", r"\textbraceleft{}").replace(r"\}", r"\textbraceright{}")
    return {key: f"@misc{{{key},\n  key = {{{key}}},\n  note = {{{note}}},\n}}"} if words else {}


def bibliography(cited: Cited, with_methods: bool) -> str:
    entries: dict[str, str] = {}
    for described in cited.everything:
        entries |= entries_of(described)
    if with_methods and cited.searches:
        entries |= _shipped_entries("models")[_SEARCH]
    return "\n\n".join([MARK, *entries.values()]) + "\n"


def methods(cited: Cited) -> str:
    protocol, training = cited.protocol, cited.protocol.training
    sentences = [
        f"We compare {_named(cited.models)} on {_named(cited.datasets)}, with gtbench and its profile "
        f"\\emph{{{latex_text(protocol.profile)}}}."
    ]
    kinds = sorted({split for own in cited.splits.values() for split in own}, key=lambda one: SplitKind.of(one).order)
    sentences += [latex_text(_of_split(cited, split)) for split in kinds]
    same = "All runs share one split, and differ in their seed." if protocol.overrides.fixed_split else ""
    sentences.append(same or "Run $r$ has the same split and seed for all models.")
    sentences += _of_search(cited)
    plain = [
        f"Training stops after {plural(training.patience, 'epoch')} without a better validation score or loss, or at "
        f"{training.epochs:,}, and keeps the epoch that is best on validation."
    ]
    if training.starting_patience:
        plain.append(f"Until a run first beats a constant answer, that patience is {training.starting_patience}.")
    if notes := [bound.note for bound in protocol.bounds.values() if bound.note]:
        plain.append(f"To limit cost, all models are bounded alike: {'; '.join(notes)}.")
    if fixed := [f"{name} = {value}" for name, value in protocol.overrides.set.items()]:
        plain.append(f"Where a model has them, we fix {listed(fixed)}.")
    if bare := [one.display for one in cited.datasets if one.stand_in]:
        plain.append(
            f"On {listed(bare)}, the log of the degree and eigenvectors of the adjacency stand in for features."
        )
    if outside := [one.display for one in cited.models if one.external]:
        plain.append(f"The predictions of {listed(outside)} were made elsewhere, so only the splits apply to them.")
    plain.append(f"We report the mean and standard deviation of the test {_metrics(cited)}.")
    plain.append(f"Differences on a graph are tested by {RULE}.")
    return "\n".join([MARK, *sentences, *map(latex_text, plain)]) + "\n"


def _named(described: Sequence[ModelDescription | DatasetDescription]) -> str:
    keys = (",".join(entries_of(one)) for one in described)
    return listed(
        [latex_text(one.display) + (key and f"~\\cite{{{key}}}") for one, key in zip(described, keys, strict=True)]
    )


def _of_split(cited: Cited, split: str) -> str:
    kind, budget = SplitKind.of(split), cited.protocol.budget(split)
    datasets = [one for one in cited.datasets if split in cited.splits[one.name]]
    where = "" if len(datasets) == len(cited.datasets) else f" of {listed([one.display for one in datasets])}"
    if kind.percentages:
        parts = "takes {:g}% of each class for training, {:g}% for validation and {:g}% for test".format(
            *kind.percentages
        )
    elif kind.shots:
        parts = f"trains on {plural(kind.shots, 'node')} a class, validates on up to 500 others, and tests on the rest"
    else:
        parts = "is the one that comes with the graph"
    by_count: dict[int, list[str]] = {}
    for one in datasets:
        by_count.setdefault(cited.protocol.runs(split, one.name, one.nodes), []).append(one.display)
    runs = [
        plural(count, "run") + (f" on {listed(own)}" if len(by_count) > 1 else "") for count, own in by_count.items()
    ]
    width = f", at a width of at most {budget.width}" if budget.width else ""
    unit = "a cell" if cited.protocol.tuner else "a run"
    trials = f" and {plural(budget.trials, 'trial')} {unit}" if budget.trials else ""
    return f"The {split} split{where} {parts}. It has {'; '.join(runs)}{trials}{width}."


def _of_search(cited: Cited) -> list[str]:
    if not cited.searches:
        return ["Each model has its default configuration, untuned."]
    optuna = f"Optuna~\\cite{{{','.join(_shipped_entries('models')[_SEARCH])}}}"
    if cited.protocol.search is None:
        return [
            f"One search for each model and graph tries three fixed configurations, and then draws with {optuna}.",
            "Its best trial serves all runs. Where the runs have different splits, the nodes of that search are test "
            "nodes in some of them, equally for all models.",
        ]
    rules = cited.protocol.search
    sentences = [
        f"Every run has its own search, which tries up to {rules.starts} fixed configurations, and then draws with the "
        f"TPE sampler of {optuna}.",
        "Trials are stopped and ranked on that run's validation nodes, and the best one is scored.",
    ]
    if rules.checks:
        epochs = listed(list(map(str, rules.checks)))
        sentences.append(f"After the first {rules.uncut}, a trial that is below the median at epoch {epochs} is cut.")
    return sentences


def _metrics(cited: Cited) -> str:
    by_metric: dict[str, list[str]] = {}
    for one in cited.datasets:
        by_metric.setdefault(METRICS[cited.metrics[one.name]], []).append(one.display)
    return "; ".join(name + (f" on {listed(own)}" if len(by_metric) > 1 else "") for name, own in by_metric.items())
