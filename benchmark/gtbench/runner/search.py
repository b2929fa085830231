"""A cell's search space: a model's declarations, under a protocol's bounds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gtbench._files import digest
from gtbench._messages import GtbenchError
from gtbench.model.config import BareConfig, Setting, settings_of
from gtbench.protocol.protocol import Bound, Protocol

_SHARED_STARTS = 3
# What fills up a model's starts: changes to its default, each as near as its space allows.
_VARIATIONS: tuple[dict[str, Any], ...] = (
    {"features": "row", "lr": 0.01, "weight_decay": 5e-4, "dropout": 0.5},  # Kipf and Welling's, for few labels
    {"features": "raw", "lr": 0.01, "weight_decay": 0, "dropout": 0.2},  # for many labels, or dense features
    {"features": "row", "lr": 0.03, "weight_decay": 5e-5, "dropout": 0.5},
    {"features": "raw", "lr": 0.003, "weight_decay": 5e-3, "dropout": 0.7},
    {"features": "raw", "lr": 0.003, "weight_decay": 5e-5, "dropout": 0.3},
)


def clamped(config: BareConfig, bounds: Mapping[str, Bound]) -> BareConfig:
    roles = {name: declared.role for name, declared in settings_of(type(config)).items() if declared.role in bounds}
    return config._with({name: _clamp(bounds[role], getattr(config, name)) for name, role in roles.items()})


@dataclass(frozen=True)
class Search:
    starts: list[BareConfig]
    space: dict[str, Setting]

    @classmethod
    def under(cls, protocol: Protocol, split: str, starts: Sequence[BareConfig], fixed: dict[str, Any]) -> Search:
        bounds, count = protocol.bounds_for(split), protocol.search.starts if protocol.search else _SHARED_STARTS
        space = {
            name: _bounded(declared, bounds.get(declared.role))
            for name, declared in settings_of(type(starts[0])).items()
            if (declared.choices or declared.between) and name not in fixed
        }
        found = [clamped(start, bounds)._with(fixed) for start in starts[:count]]
        for changes in _VARIATIONS if protocol.search else ():
            with suppress(GtbenchError, ValueError, TypeError):  # its fields of these names may mean something else
                found.append(
                    found[0]._with({name: _nearest(space[name], changes[name]) for name in space.keys() & changes})
                )
        # Bounds and fixed fields can make two starts one fit.
        return cls(list(dict.fromkeys(found))[:count], space)

    @cached_property
    def content_hash(self) -> str:
        space = {name: [entry.choices, entry.between, entry.log] for name, entry in self.space.items()}
        return digest([[start._values() for start in self.starts], space])


def _clamp(bound: Bound, value: Any) -> Any:
    return bound.clamp(value) if isinstance(value, int | float) else value


def _nearest(declared: Setting, value: Any) -> Any:
    if declared.between is not None:
        return min(max(value, declared.between[0]), declared.between[1])
    return value if declared.searches(value) else min(declared.choices or (), key=lambda choice: abs(choice - value))


def _bounded(declared: Setting, bound: Bound | None) -> Setting:
    if bound is None:
        return declared
    if declared.between is not None:
        return replace(declared, between=(bound.clamp(declared.between[0]), bound.clamp(declared.between[1])))
    return replace(declared, choices=tuple(dict.fromkeys(_clamp(bound, value) for value in declared.choices or ())))
