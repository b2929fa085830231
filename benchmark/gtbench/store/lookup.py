"""Finds, among a store's protocols and cells, those that a command means."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from gtbench._files import builtin_names, table_order
from gtbench._messages import GtbenchError
from gtbench._names import file_and_class, find, normalise, resolve
from gtbench.data.names import FILE_SUFFIXES, name_of_file
from gtbench.protocol.profile import DEFAULT, load_profile, profile_names
from gtbench.protocol.protocol import WORDS, Overrides, Protocol
from gtbench.protocol.selection import Selection
from gtbench.protocol.splits import SplitKind
from gtbench.store.descriptions import ProtocolDescription
from gtbench.store.listing import Listed, listed_at
from gtbench.store.record import Cell
from gtbench.store.store import Store
from gtbench.store.versions import as_shown


def is_earlier(recorded: ProtocolDescription) -> bool:
    """Whether its profile and flags now mean another protocol."""
    if recorded.profile not in profile_names():
        return True
    return load_profile(recorded.profile).protocol(recorded.overrides).identity != recorded.identity


def namesakes(store: Store, profile: str, flags: Overrides) -> list[ProtocolDescription]:
    """All that they have stood for: today's protocol, then the earlier ones from the latest back."""
    found = [
        one
        for one in reversed(store.protocols.values())
        if one.profile == profile
        and one.overrides.runs in (None, flags.runs)
        and _spelt_alike(one.overrides) == _spelt_alike(flags)
    ]
    return sorted(found, key=lambda one: (is_earlier(one), one.overrides.runs != flags.runs))


def find_protocol(store: Store, asked: Protocol, selection: Selection) -> tuple[ProtocolDescription, bool]:
    """The protocol that is asked for; failing that, the latest that has all the values that it sets.

    The second value tells which of the two it is. An earlier protocol is taken if it holds more of the selected names.
    """
    # Accuracy is most datasets' own metric, and is recorded as no override there.
    wanted = [
        asked.overrides,
        *([replace(asked.overrides, metric=None)] if asked.overrides.metric == "accuracy" else []),
    ]
    named = [one for flags in wanted for one in namesakes(store, asked.profile, flags)]
    unset = _spelt_alike(Overrides())
    near = [
        one
        for flags in map(_spelt_alike, wanted)
        for one in reversed(store.protocols.values())
        if asked.profile in (DEFAULT, one.profile)
        and all(value in (unset[name], _spelt_alike(one.overrides)[name]) for name, value in flags.items())
    ]
    if not (found := named or near):
        labels = ", ".join(dict.fromkeys(one.label for one in reversed(store.protocols.values())))
        others = f" It holds: {labels}." if labels else ""
        raise GtbenchError(f"{store.home} has no results for the protocol {asked.label}; run it first.{others}")
    candidates = namesakes(store, found[0].profile, found[0].overrides)
    return min(candidates, key=lambda one: len(_absent(store, one, selection))), bool(named)


def selected(
    store: Store, protocol: ProtocolDescription, selection: Selection, runs: int | None = None, rows: Sequence[str] = ()
) -> list[Listed]:
    """The current cells, each with its first `runs` runs. By default, a column has as many as `rows` share."""
    names = {kind: {"", *map(normalise, typed)} for kind, typed in _typed_names(store, protocol, selection).items()}
    columns: dict[object, list[Listed]] = defaultdict(list)
    for place, recorded in sorted(store.places.items()):
        if place[0] == protocol.identity and all(
            normalise(name) in names.get(kind, [normalise(name)]) for kind, name in _names(recorded[0].cell).items()
        ):
            model = as_shown(recorded[0].cell.model, store.models)
            dataset = as_shown(recorded[0].cell.dataset, store.datasets)
            for one in listed_at(recorded).values() if model and dataset else ():
                key = place if one.cell.study else (dataset, one.cell.split)
                columns[key].append(Listed(replace(one.cell, model=model, dataset=dataset), one.runs))
    found = []
    for column in columns.values():
        count = runs or _shared_runs([one.cell for one in column], model_names(rows, store))
        for one in column:
            first = {number: run for number, run in sorted(one.runs.items()) if number < count}
            found.append(Listed(replace(one.cell, runs=count), first))
    return sorted(found, key=_table_order)


def _table_order(one: Listed) -> tuple[object, ...]:
    model, dataset = table_order(one.cell.model.name, "models"), table_order(one.cell.dataset.name, "datasets")
    return SplitKind.of(one.cell.split).order, model, dataset


def _shared_runs(cells: list[Cell], rows: list[str]) -> int:
    """Unless it is among `rows`, a model that was tried with fewer runs is unfinished, and cuts no other short."""
    counts, first = [cell.runs for cell in cells], cells[0]
    usual = max(counts)
    if first.protocol.profile in profile_names() and not first.study and not is_earlier(first.protocol):
        usual = (
            load_profile(first.protocol.profile).protocol().runs(first.split, first.dataset.name, first.dataset.nodes)
        )
    most = max(counts) if min(counts) > usual else min(usual, max(counts))
    return min([most, *(cell.runs for cell in cells if find(cell.model.name, rows))])


def require_recorded(store: Store, protocol: ProtocolDescription, selection: Selection) -> None:
    for kind, typed in _typed_names(store, protocol, selection).items():
        known = _recorded_names(store, protocol, kind)
        for name in typed:
            resolve(name, known, f"recorded {kind}")
    if not selected(store, protocol, selection):
        raise GtbenchError("no recorded cell matches that selection")


def require_one_protocol(store: Store, protocol: ProtocolDescription, selection: Selection) -> None:
    others = namesakes(store, protocol.profile, protocol.overrides)
    lacking = [set(_absent(store, other, selection)) for other in others]
    if apart := [name for name in _absent(store, protocol, selection) if any(name not in one for one in lacking)]:
        raise GtbenchError(
            f"{apart[0]} is recorded under another protocol of the profile {protocol.profile} than the rest, and two "
            "protocols never share a table. Train these models on these datasets first"
        )


def _names(cell: Cell) -> dict[str, str]:
    """As they were recorded, without a version's mark."""
    dataset = cell.dataset.name.removesuffix(f"@{cell.dataset.revision[:6]}")
    return {"model": cell.conditions.model, "dataset": dataset, "split": cell.split, "study": cell.study_name}


def _absent(store: Store, protocol: ProtocolDescription, selection: Selection) -> list[str]:
    """The selected names that are in none of the protocol's selected cells."""
    cells = [_names(one.cell) for one in selected(store, protocol, selection)]
    return [
        name
        for kind, typed in _typed_names(store, protocol, selection).items()
        for name in typed
        if not find(name, {cell[kind] for cell in cells})
    ]


def _typed_names(store: Store, protocol: ProtocolDescription, selection: Selection) -> dict[str, Sequence[str]]:
    typed = {
        "model": selection.models and recorded_models(store, protocol, selection.models),
        "dataset": selection.datasets and list(map(dataset_name, selection.datasets)),
        "split": selection.splits,
        "study": selection.studies,
    }
    return {kind: names for kind, names in typed.items() if names is not None}


def recorded_models(store: Store, protocol: ProtocolDescription, typed: Sequence[Any]) -> list[str]:
    """`core` stands for those of its models that the protocol has."""
    named = model_names([one for one in typed if normalise(str(one)) != "core"], store)
    recorded = _recorded_names(store, protocol, "model")
    return [name for name in model_names(typed, store) if name in named or name in recorded]


def _recorded_names(store: Store, protocol: ProtocolDescription, kind: str) -> list[str]:
    identities = {one.identity for one in namesakes(store, protocol.profile, protocol.overrides)}
    return sorted({_names(runs[0].cell)[kind] for place, runs in store.places.items() if place[0] in identities} - {""})


def model_names(names: Iterable[Any], store: Store) -> list[str]:
    """With `core` spelt out, and with a file or a class as the name under which it is recorded."""
    found = []
    for typed in names:
        if not isinstance(typed, str):
            found.append(vars(typed).get("name") or typed.__name__.lower())
        elif normalise(typed) == "core":
            found += [name for name in builtin_names()["core"] if name in store.models]
        elif place := file_and_class(typed):
            models = [one for versions in store.models.values() for one in versions]
            own = [one.name for one in models if one.source and Path(one.source).resolve() == place[0].resolve()]
            found.append(find(place[1], own) or (own[0] if len(set(own)) == 1 else place[1].lower() or typed))
        else:
            found.append(typed)
    return found


def _spelt_alike(overrides: Overrides) -> dict[str, object]:
    """Without the models, which know each field's type, `--set` values can only be compared as words and numbers."""

    def plain(value: object) -> object:
        with suppress(ValueError):
            return float(str(value))
        return WORDS.get(str(value).lower(), normalise(str(value)))

    values = {normalise(name): plain(value) for name, value in overrides.set.items()}
    return asdict(overrides) | {"set": values, "runs": None}


def dataset_name(typed: str) -> str:
    """A path names its dataset even if the files are gone."""
    path = Path(typed).resolve()
    return name_of_file(path) if path.suffix.lower() in FILE_SUFFIXES else path.name
