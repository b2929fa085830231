"""Finds, among a store's protocols and cells, those that a request means."""

from collections.abc import Container, Iterable
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from gtbench._files import builtin_names
from gtbench._messages import GtbenchError
from gtbench._names import normalise, resolve
from gtbench.protocol.profile import DEFAULT, load_profile, profile_names
from gtbench.protocol.protocol import WORDS, Overrides
from gtbench.records.descriptions import ProtocolDescription
from gtbench.records.index import Listed
from gtbench.records.store import Store
from gtbench.request import Request, Selection


def is_earlier(recorded: ProtocolDescription) -> bool:
    """Whether its profile and flags now mean another protocol."""
    if recorded.profile not in profile_names():
        return True
    return load_profile(recorded.profile).protocol(recorded.overrides).identity != recorded.identity


def find_protocol(store: Store, request: Request) -> tuple[ProtocolDescription, bool]:
    """The protocol that the request names; failing that, the latest that has all the values that it sets.

    The second value tells which of the two it is.
    """
    recorded, asked = list(store.index.protocols.values())[::-1], request.protocol
    # Accuracy is most datasets' own metric, and is recorded as no override there.
    wanted = [asked.overrides, *[replace(asked.overrides, metric=None)] * (asked.overrides.metric == "accuracy")]
    for overrides in wanted:
        for one in sorted(recorded, key=is_earlier):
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


def narrowed(listed: list[Listed], selection: Selection) -> list[Listed]:
    wanted = {
        "model": selection.models and with_core(selection.models, {one.cell.model for one in listed}),
        "dataset": selection.datasets and list(map(dataset_name, selection.datasets)),
        "split": selection.splits,
        "study": selection.studies,
    }
    kept = listed
    for kind, typed in wanted.items():
        if typed is not None:
            known = sorted({getattr(one.cell, kind) for one in listed} - {""})
            names = {"", *(resolve(name, known, f"recorded {kind}") for name in typed)}
            kept = [one for one in kept if getattr(one.cell, kind) in names]
    if not kept:
        raise GtbenchError("no recorded cell matches that selection")
    return kept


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
