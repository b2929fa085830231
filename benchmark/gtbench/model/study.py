"""Studies: untuned variants of one model, each changing one thing."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, get_args

from gtbench._messages import GtbenchError

Changes = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]
Base = Literal["start", "tuned"]


@dataclass(frozen=True)
class Study:
    """Named variants of a base configuration. A variant is the fields to change, or a function from the base to those.

    Attributes:
        base: `start` is the authors' settings for the cell if the model ships them, else its first starting point.
            `tuned` is what the tuner chose, so that the unchanged variant is the main table's cell.
        caveat: ends the figure's caption.
        meanings: what a variant is, for the table's notes. By default, they list the fields that it changes.
        as_published: the authors' epoch limit and patience. Such a study is not bounded, and gives rows in the tables.
    """

    name: str
    variants: Mapping[str, Changes]
    _: KW_ONLY
    title: str = ""
    base: Base = "start"
    caveat: str = ""
    as_published: tuple[int, int] | None = None
    meanings: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.base not in get_args(Base):
            raise GtbenchError(f"a study's base is {' or '.join(get_args(Base))}, not {self.base!r}")

    @classmethod
    def over(cls, name: str, field: str, values: Sequence[Any], *, title: str = "", base: Base = "start") -> Study:
        """One variant for each value of one field."""
        return cls(name, {f"{field} = {value}": {field: value} for value in values}, title=title, base=base)
