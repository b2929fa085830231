"""Turns the names in the options into models, datasets and splits."""

from dataclasses import dataclass
from pathlib import Path

from gtbench._files import builtin_names
from gtbench._messages import GtbenchError, notice
from gtbench._names import find, normalise, resolve
from gtbench.contract.registry import Entry, Registry
from gtbench.data.catalog import Dataset, open_dataset, registered_datasets
from gtbench.data.download import UnavailableError
from gtbench.experiment.options import Options


@dataclass
class Selection:
    registry: Registry
    known_datasets: dict[str, Dataset]
    models: dict[str, Entry]
    datasets: dict[str, Dataset]
    splits: dict[str, list[str]]  # by dataset
    broken: list[Path]  # files of selected models that failed to load


def select(options: Options) -> Selection:
    registry = Registry.discover(options.plugins)
    for reason in registry.broken.values():
        notice(reason)
    models, broken = _select_models(options, registry)
    known = registered_datasets()
    datasets: dict[str, Dataset] = {}
    for wanted in options.datasets or options.loaded_profile.datasets:
        dataset = open_dataset(wanted, known)
        try:
            content = dataset.content_hash
        except UnavailableError as error:
            if options.datasets:
                raise
            notice(f"{error}. It is left out")
            continue
        if datasets.setdefault(dataset.name, dataset).content_hash != content:
            raise GtbenchError(f"two different graphs are called {dataset.name}; rename one")
    splits = {name: _select_splits(options, dataset) for name, dataset in datasets.items()}
    return Selection(registry, known, models, datasets, splits, broken)


def _select_models(options: Options, registry: Registry) -> tuple[dict[str, Entry], list[Path]]:
    if not options.models:
        listed = options.loaded_profile.models
        chosen = {name: entry for name, entry in registry.entries.items() if name in listed or not entry.builtin}
        return chosen, list(registry.broken)
    names: list[str] = []
    broken = [path for path in registry.broken if path in map(Path, options.plugins)]
    for wanted in options.models:
        if not isinstance(wanted, str):
            names.append(registry.add_class(wanted))
        elif normalise(wanted) == "core":
            names += builtin_names()["core"]
        elif not find(wanted, registry.entries) and (path := registry.broken_file_of(wanted)):
            broken.append(path)
        else:
            names.append(resolve(wanted, [*registry.entries, "core"], "model"))
    if not names:
        raise GtbenchError("no selected model could be loaded")
    return {name: registry.entries[name] for name in names}, list(dict.fromkeys(broken))


def _select_splits(options: Options, dataset: Dataset) -> list[str]:
    if options.splits is None:
        return ["sparse", "dense"] if dataset.builtin else ["given" if dataset.has_given_split else "dense"]
    if "given" in options.splits and not dataset.has_given_split:
        raise GtbenchError(f"{dataset.name} brings no split of its own; use --splits dense or sparse")
    return list(options.splits)
