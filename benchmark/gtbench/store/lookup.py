"""Finds, among a store's protocols and cells, those that a request means."""

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from gtbench._files import builtin_names
from gtbench._messages import GtbenchError
from gtbench._names import find, normalise, resolve
from gtbench.protocol.profile import DEFAULT, load_profile, profile_names
from gtbench.protocol.protocol import WORDS, Overrides
from gtbench.request import Request, Selection
from gtbench.store import five_runs
from gtbench.store.descriptions import ProtocolDescription
from gtbench.store.index import Listed
from gtbench.store.store import Store


def is_earlier(recorded: ProtocolDescription) -> bool:
    """Whether its profile and flags now mean another protocol."""
    if recorded.profile not in profile_names():
        return True
    return load_profile(recorded.profile).protocol(recorded.overrides).identity != recorded.identity


def namesakes(store: Store, protocol: ProtocolDescription) -> list[ProtocolDescription]:
    """All that its profile and flags have stood for: today's protocol, then the earlier ones from the latest back."""
    name = protocol.profile, _spelt_alike(protocol.overrides)
    recorded = reversed(store.index.protocols.values())
    return sorted((one for one in recorded if (one.profile, _spelt_alike(one.overrides)) == name), key=is_earlier)


def find_protocol(store: Store, request: Request) -> tuple[ProtocolDescription, bool]:
    """The protocol that the request names; failing that, the latest that has all the values that it sets.

    The second value tells which of the two it is. An earlier protocol is taken if it holds more of the selected names.
    """
    protocol, as_named = _by_flags(store, request)
    if request.protocol.label == DEFAULT:
        five_runs.tell_of_left_out(store.index, _matcher(store, protocol, request.selection))
    return min(namesakes(store, protocol), key=lambda one: len(_absent(store, one, request.selection))), as_named


def selected(store: Store, protocol: ProtocolDescription, selection: Selection) -> list[Listed]:
    return list(filter(_matcher(store, protocol, selection), store.index.listed(protocol.identity)))


def require_recorded(store: Store, protocol: ProtocolDescription, selection: Selection) -> None:
    for kind, typed in _typed_names(store, protocol, selection).items():
        known = _recorded_names(store, protocol, kind)
        for name in typed:
            resolve(name, known, f"recorded {kind}")
    if not selected(store, protocol, selection):
        raise GtbenchError("no recorded cell matches that selection")


def require_one_protocol(store: Store, protocol: ProtocolDescription, selection: Selection) -> None:
    lacking = [set(_absent(store, other, selection)) for other in namesakes(store, protocol)]
    if apart := [name for name in _absent(store, protocol, selection) if any(name not in one for one in lacking)]:
        raise GtbenchError(
            f"{apart[0]} is recorded under another protocol of the profile {protocol.profile} than the rest, and two "
            "protocols never share a table. Train these models on these datasets first"
        )


def _matcher(store: Store, protocol: ProtocolDescription, selection: Selection) -> Callable[[Listed], bool]:
    names = {kind: {"", *map(normalise, typed)} for kind, typed in _typed_names(store, protocol, selection).items()}
    return lambda one: all(normalise(getattr(one.cell, kind)) in names[kind] for kind in names)


def _absent(store: Store, protocol: ProtocolDescription, selection: Selection) -> list[str]:
    """The selected names that are in none of the protocol's selected cells."""
    cells = selected(store, protocol, selection)
    return [
        name
        for kind, typed in _typed_names(store, protocol, selection).items()
        for name in typed
        if not find(name, {getattr(one.cell, kind) for one in cells})
    ]


def _by_flags(store: Store, request: Request) -> tuple[ProtocolDescription, bool]:
    recorded, asked = list(store.index.protocols.values())[::-1], request.protocol
    # Accuracy is most datasets' own metric, and is recorded as no override there.
    wanted = [asked.overrides, *[replace(asked.overrides, metric=None)] * (asked.overrides.metric == "accuracy")]
    for overrides in wanted:
        for one in recorded:
            if one.profile == asked.profile and _spelt_alike(one.overrides) == _spelt_alike(overrides):
                return one, True
    for flags in map(_spelt_alike, wanted):
        changed = {name: value for name, value in flags.items() if value != _spelt_alike(Overrides())[name]}
        for one in recorded:
            own = _spelt_alike(one.overrides)
            if asked.profile in (DEFAULT, one.profile) and all(own[name] == changed[name] for name in changed):
                return one, False
    others = f" It holds: {', '.join(dict.fromkeys(one.label for one in recorded))}." if recorded else ""
    raise GtbenchError(f"{store.home} has no results for the protocol {asked.label}; run it first.{others}")


def _typed_names(store: Store, protocol: ProtocolDescription, selection: Selection) -> dict[str, Sequence[str]]:
    """By the field of a cell that they select."""
    typed = {
        "model": selection.models and with_core(selection.models, _recorded_names(store, protocol, "model")),
        "dataset": selection.datasets and list(map(dataset_name, selection.datasets)),
        "split": selection.splits,
        "study": selection.studies,
    }
    return {kind: names for kind, names in typed.items() if names is not None}


def _recorded_names(store: Store, protocol: ProtocolDescription, kind: str) -> list[str]:
    cells = (one.cell for other in namesakes(store, protocol) for one in store.index.listed(other.identity))
    return sorted({getattr(cell, kind) for cell in cells} - {""})


def with_core(names: Iterable[str], recorded: Container[str]) -> list[str]:
    core = [name for name in builtin_names()["core"] if name in recorded]
    return [name for typed in names for name in (core if normalise(typed) == "core" else [typed])]


def _spelt_alike(overrides: Overrides) -> dict[str, object]:
    """Without the models, which know each field's type, `--set` values can only be compared as words and numbers."""

    def plain(value: object) -> object:
        with suppress(ValueError):
            return float(str(value))
        return WORDS.get(str(value).lower(), normalise(str(value)))

    return asdict(overrides) | {"set": {normalise(name): plain(value) for name, value in overrides.set.items()}}


def dataset_name(typed: str) -> str:
    """A path names its dataset even if the files are gone."""
    path = Path(typed).resolve()
    return path.stem if path.suffix.lower() in (".npz", ".toml") else path.name
