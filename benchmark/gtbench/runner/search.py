"""A cell's search space: a model's declarations, under a protocol's bounds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gtbench._files import digest
from gtbench.model.config import BareConfig, Setting, settings_of
from gtbench.protocol.protocol import Bound

STARTS = 3


def clamped(config: BareConfig, bounds: Mapping[str, Bound]) -> BareConfig:
    roles = {name: declared.role for name, declared in settings_of(type(config)).items() if declared.role in bounds}
    return config._with({name: _clamp(bounds[role], getattr(config, name)) for name, role in roles.items()})


@dataclass(frozen=True)
class Search:
    starts: list[BareConfig]
    space: dict[str, Setting]

    @classmethod
    def of(cls, starts: Sequence[BareConfig], bounds: Mapping[str, Bound], fixed: dict[str, Any]) -> "Search":
        space = {
            name: _bounded(declared, bounds.get(declared.role))
            for name, declared in settings_of(type(starts[0])).items()
            if (declared.choices or declared.between) and name not in fixed
        }
        # Bounds and fixed fields can make two starting points one fit. A draw then takes the second one's place.
        return cls(list(dict.fromkeys(clamped(start, bounds)._with(fixed) for start in starts[:STARTS])), space)

    @cached_property
    def content_hash(self) -> str:
        space = {name: [entry.choices, entry.between, entry.log] for name, entry in self.space.items()}
        return digest([[start._values() for start in self.starts], space])


def _clamp(bound: Bound, value: Any) -> Any:
    return bound.clamp(value) if isinstance(value, int | float) else value


def _bounded(declared: Setting, bound: Bound | None) -> Setting:
    if bound is None:
        return declared
    if declared.between is not None:
        return replace(declared, between=(bound.clamp(declared.between[0]), bound.clamp(declared.between[1])))
    return replace(declared, choices=tuple(dict.fromkeys(_clamp(bound, value) for value in declared.choices or ())))
