"""Typed, frozen configurations whose fields carry their search ranges."""

import math
import numbers
import typing
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Self

from gtbench._messages import GtbenchError
from gtbench._names import resolve
from gtbench.protocol.protocol import WORDS

_DECAYS = (0.0, 5e-6, 1e-5, 5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2)
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text", NoneType: "none"}


@dataclass(frozen=True)
class Setting:
    """What a field declares beside its default."""

    choices: tuple[Any, ...] | None = None
    between: tuple[float, float] | None = None
    log: bool = False
    minimum: float = -math.inf
    maximum: float = math.inf
    role: str = ""  # lets a profile bound the field without knowing the model
    divides: str = ""

    def searches(self, value: Any) -> bool:
        if self.between is not None:
            return value is not None and self.between[0] <= value <= self.between[1]
        return self.choices is not None and value in self.choices


def setting[Value](
    default: Value,
    *,
    choices: Sequence[Any] | None = None,
    between: tuple[float, float] | None = None,
    log: bool = False,
    minimum: float = -math.inf,
    maximum: float = math.inf,
    role: str = "",
    divides: str = "",
) -> Value:
    """A field that is tuned over `choices` or `between` two bounds. Values outside minimum..maximum are refused.

    A profile bounds all fields of one `role` alike. `divides` names a field that must be a multiple of this one.
    """
    if choices is not None and (between is not None or len(choices) == 0):
        raise GtbenchError("a setting is tuned over one or more choices, or between two bounds, and not both")
    if between is not None and (between[0] > between[1] or (log and between[0] <= 0)):
        raise GtbenchError(f"between={between} must be (low, high), and above zero on a log scale")
    declared = Setting(None if choices is None else tuple(choices), between, log, minimum, maximum, role, divides)
    return field(default=default, metadata={"setting": declared})


def rate(default: float, *, between: tuple[float, float] | None = (0.0, 0.8), role: str = "") -> float:
    """A probability, such as dropout's. `between=None` leaves it untuned."""
    return setting(default, between=between, minimum=0, maximum=1, role=role)


def width(default: int, *, choices: Sequence[int] = (32, 64, 128, 256, 512)) -> int:
    """A hidden width. The profile caps it alike for all models."""
    return setting(default, choices=choices, minimum=1, role="width")


def depth(default: int, *, between: tuple[int, int] = (1, 16), minimum: int = 1) -> int:
    """A number of graph layers, drawn on a log scale. The profile caps it alike for all models."""
    return setting(default, between=between, log=True, minimum=minimum, role="depth")


def learning_rate(default: float, *, between: tuple[float, float] = (1e-3, 5e-2), role: str = "lr") -> float:
    """A learning rate, drawn on a log scale."""
    return setting(default, between=between, log=True, minimum=0, role=role)


def decay(default: float, *, choices: Sequence[float] = _DECAYS) -> float:
    """A weight decay, from none to strong."""
    return setting(default, choices=choices, minimum=0)


@dataclass(frozen=True)
class BareConfig:
    """A configuration without fields, for a model that has no optimiser. Subclass it under the same decorator."""

    def __post_init__(self) -> None:
        # 1 and 1.0 must be one configuration, or equal runs would be trained twice.
        for name, declared in settings_of(type(self)).items():
            value = typed_value(type(self), name, getattr(self, name))
            if isinstance(value, int | float) and not declared.minimum <= value <= declared.maximum:
                limit = f"at least {declared.minimum}" if value < declared.minimum else f"at most {declared.maximum}"
                raise GtbenchError(f"{name} must be {limit}, not {value}")
            object.__setattr__(self, name, value)
        for name, declared in settings_of(type(self)).items():
            if declared.divides and (whole := getattr(self, declared.divides)) % (value := getattr(self, name)):
                raise GtbenchError(f"{declared.divides} ({whole}) must be a multiple of {name} ({value})")

    def _with(self, changes: dict[str, Any]) -> Self:
        known = settings_of(type(self))
        exact = {name if name in known else resolve(name, known, "field"): value for name, value in changes.items()}
        return replace(self, **exact)

    def _values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in settings_of(type(self))}


@dataclass(frozen=True)
class Config(BareConfig):
    """The base of most models' configurations. Subclass it under `@dataclass(frozen=True)`."""

    features: Literal["raw", "row"] = setting("raw", choices=("raw", "row"))  # "row" divides each row by its sum
    lr: float = learning_rate(0.01)
    weight_decay: float = decay(5e-4)


def _declared_settings(config: type[BareConfig]) -> dict[str, Setting]:
    return {entry.name: entry.metadata.get("setting", Setting()) for entry in fields(config)}


settings_of: Callable[[type], dict[str, Setting]] = cache(_declared_settings)
_types_of: Callable[[type], dict[str, Any]] = cache(typing.get_type_hints)


def typed_value(config: type[BareConfig], name: str, value: Any) -> Any:
    """`value` as the field's declared type. Text, as `--set` gives it, is parsed."""
    declared = _types_of(config)[name]
    if typing.get_origin(declared) is Literal:
        options = {str(option): option for option in typing.get_args(declared)}
        return options[str(value) if str(value) in options else resolve(str(value), options, f"value of {name}")]
    kinds = typing.get_args(declared) if typing.get_origin(declared) in (UnionType, typing.Union) else (declared,)
    if not set(kinds) <= set(_KINDS):
        raise GtbenchError(f"the field {name} must be declared as int, float, bool, str or a Literal, or one | None")
    if isinstance(value, str) and str not in kinds:
        with suppress(ValueError):  # refused below, with the expected type
            value = WORDS[value.lower()] if value.lower() in WORDS else float(value)
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        if float in kinds and math.isfinite(value):
            return float(value)
        if int in kinds and float(value).is_integer():
            return int(float(value))
    elif type(value) in kinds:
        return value
    raise GtbenchError(f"{name} must be {' or '.join(_KINDS[kind] for kind in kinds)}, not {value!r}")
