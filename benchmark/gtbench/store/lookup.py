"""Finds, among a store's protocols and cells, those that a command means."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from gtbench._files import builtin_names
from gtbench._messages import GtbenchError
from gtbench._names import find, normalise, resolve
from gtbench.protocol.profile import DEFAULT, load_profile, profile_names
from gtbench.protocol.protocol import WORDS, Overrides, Protocol
from gtbench.protocol.selection import Selection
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
        count = runs or _shared_runs([one.cell for one in column], with_core(rows, store.models))
        for one in column:
            first = {number: run for number, run in sorted(one.runs.items()) if number < count}
            found.append(Listed(replace(one.cell, runs=count), first))
    return found


def _shared_runs(cells: list[Cell], rows: list[str]) -> int:
    """Unless it is among `rows`, a model that was tried with fewer runs is unfinished, and cuts no other short."""
    counts, first = [cell.runs for cell in cells], cells[0]
    usual = max(counts)
    if first.protocol.profile in profile_names() and not first.study and not is_earlier(first.protocol):
        usual = load_profile(first.protocol.profile).protocol().runs(first.split, first.dataset.nodes or 0)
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
        "model": selection.models and with_core(selection.models, _recorded_names(store, protocol, "model")),
        "dataset": selection.datasets and list(map(dataset_name, selection.datasets)),
        "split": selection.splits,
        "study": selection.studies,
    }
    return {kind: names for kind, names in typed.items() if names is not None}


def _recorded_names(store: Store, protocol: ProtocolDescription, kind: str) -> list[str]:
    identities = {one.identity for one in namesakes(store, protocol.profile, protocol.overrides)}
    return sorted({_names(runs[0].cell)[kind] for place, runs in store.places.items() if place[0] in identities} - {""})


def with_core(names: Iterable[str], recorded: Container[str]) -> list[str]:
    core = [name for name in builtin_names()["core"] if name in recorded]
    return [name for typed in names for name in (core if normalise(typed) == "core" else [typed])]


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
    return path.stem if path.suffix.lower() in (".npz", ".toml") else path.name
