"""The roster: the models, datasets and splits that a selection names."""

from dataclasses import dataclass
from pathlib import Path

from gtbench._files import builtin_names
from gtbench._messages import GtbenchError, notice
from gtbench._names import file_and_class, find, normalise, resolve
from gtbench.data.catalog import Dataset, open_dataset, registered_datasets
from gtbench.data.download import UnavailableError
from gtbench.model.registry import Registered, Registry
from gtbench.protocol.profile import FURTHER_SPLIT, Profile
from gtbench.request import Selection


@dataclass
class Roster:
    registry: Registry
    known_datasets: dict[str, Dataset]
    models: dict[str, Registered]
    datasets: dict[str, Dataset]
    splits: dict[str, list[str]]  # by dataset
    broken: list[Path]  # files of selected models that failed to load


def roster_of(
    selection: Selection, profile: Profile, needs_data: bool = True, registry: Registry | None = None
) -> Roster:
    registry = registry or Registry.discover(selection.plugins)
    for reason in registry.broken.values():
        notice(reason)
    models, broken = _models(selection, profile, registry)
    known, datasets, splits = registered_datasets(), dict[str, Dataset](), {}
    for wanted in selection.datasets or dict.fromkeys(profile.datasets + profile.official + profile.further):
        dataset = open_dataset(wanted, known) if selection.datasets else known[wanted]
        try:
            content = dataset.content_hash if needs_data else None
        except UnavailableError as error:
            if selection.datasets:
                raise
            notice(f"{error}. It is left out")
            continue
        if kinds := _splits(selection, profile, dataset):
            first = datasets.setdefault(dataset.name, dataset)
            if needs_data and first.content_hash != content:
                raise GtbenchError(f"two different graphs are called {dataset.name}; rename one")
            splits[dataset.name] = kinds
    if selection.splits == ["given"] and not datasets:
        raise GtbenchError(f"no dataset of the profile {profile.name} brings a split of its own; name one that does")
    return Roster(registry, known, models, datasets, splits, broken)


def _models(selection: Selection, profile: Profile, registry: Registry) -> tuple[dict[str, Registered], list[Path]]:
    if not selection.models:
        listed = profile.models
        chosen = {name: entry for name, entry in registry.entries.items() if name in listed or not entry.builtin}
        return chosen, list(registry.broken)
    names: list[str] = []
    broken = [path for path in registry.broken if path in map(Path, selection.plugins)]
    for wanted in selection.models:
        if not isinstance(wanted, str):
            names.append(registry.add_class(wanted))
        elif file_and_class(wanted):
            names.append(registry.add_typed(wanted))
        elif normalise(wanted) == "core":
            names += builtin_names()["core"]
        elif not find(wanted, registry.entries) and (path := registry.broken_file_of(wanted)):
            broken.append(path)
        else:
            names.append(resolve(wanted, [*registry.entries, "core"], "model"))
    if not names:
        raise GtbenchError("no selected model could be loaded")
    return {name: registry.entries[name] for name in names}, list(dict.fromkeys(broken))


def _splits(selection: Selection, profile: Profile, dataset: Dataset) -> list[str]:
    listed = {
        "sparse": profile.datasets,
        "dense": profile.datasets,
        "given": profile.official,
        FURTHER_SPLIT: profile.further,
    }
    own = [split for split, names in listed.items() if dataset.builtin and dataset.name in names]
    if selection.splits is None:
        return own or (["given"] if dataset.has_given_split else ["sparse", "dense"] if dataset.builtin else ["dense"])
    if not selection.datasets:
        own += ["given"] if dataset.has_given_split and not profile.official else []
        # Any other label rate runs on the graphs of the dense table.
        return [
            split for split in selection.splits if (split if listed.get(split) or split == "given" else "dense") in own
        ]
    for split in selection.splits:
        dataset.require_split(split)
    return list(selection.splits)
