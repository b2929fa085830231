"""A cell's footnotes: where the protocol changes a model's settings, and where a model escapes its bounds."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from gtbench.model.config import settings_of
from gtbench.model.model import Model
from gtbench.protocol.protocol import Bound
from gtbench.runner.search import Search

# What fields of each role are usually called, for those that declare none.
_USUAL_NAMES = {
    "width": "hid|width|dim|channels",
    "blocks": "blocks",
    "depth": "layers|depth",
    "hop tokens": "hop.*tokens",
    "node tokens": "tokens",
    "warmup": "warm",
    "lr": "(^|_)lr($|_)|learning_rate",
}


def bound_notes(
    model: type[Model], is_builtin: bool, search: Search, bounds: Mapping[str, Bound], fixed: Mapping[str, Any]
) -> list[str]:
    starts, notes = model.starts, []
    for name, declared in settings_of(type(starts[0])).items():
        bound, values = bounds.get(declared.role), {getattr(start, name) for start in starts} - {None}
        if (
            bound
            and name not in fixed
            and any(isinstance(one, int | float) and bound.clamp(one) != one for one in values)
        ):
            notes.append(bound.note)
        # Built-in models declare a role for every field that has one. `--set` reaches past a bound for all alike.
        if declared.role == "width" or not (is_builtin or declared.role in bounds or name in fixed):
            notes += _escapes(name, declared.role, _reach(search, name), bounds, model.family)
    return [note[0].upper() + note[1:] for note in dict.fromkeys(notes) if note]


def _reach(search: Search, name: str) -> list[float]:
    searched = search.space.get(name)
    values = [getattr(start, name) for start in search.starts]
    values += (searched.choices or searched.between or ()) if searched else ()
    return [value for value in values if type(value) in (int, float)]


def _escapes(name: str, declared: str, values: list[float], bounds: Mapping[str, Bound], family: str) -> Iterator[str]:
    whole = all(type(value) is int for value in values)
    named = (role for role, pattern in _USUAL_NAMES.items() if re.search(pattern, name) and (whole or role == "lr"))
    role = "width" if declared == "width" else next(named, "")
    role = "blocks" if role == "depth" and family == "graph Transformer" and not declared else role
    if role in bounds and any(bounds[role].clamp(value) != value for value in values):
        if role == "width":
            yield f"wider than the cap of {bounds[role].high:g} that binds the other models"
        else:
            yield f"its field {name} escapes a bound on the other models: {bounds[role].note}"
    elif not role and whole and "depth" in bounds and any(bounds["depth"].clamp(one) != one for one in values):
        yield f"its field {name} goes up to {max(values)}, and has no role that the profile could bound"
