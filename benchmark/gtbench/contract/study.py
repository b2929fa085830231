"""Studies: untuned variants of one model, each changing one thing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

Changes = Mapping[str, Any] | Callable[[Any], Mapping[str, Any]]


@dataclass(frozen=True)
class Study:
    """Named variants of a model's first starting point, or of its authors' settings where it ships them.

    A variant is the fields to change, or a function from the base configuration to those.
    """

    name: str
    variants: Mapping[str, Changes]
    _: KW_ONLY
    title: str = ""
    # The authors' own training: (epoch limit, patience). Such a study is not capped, and gives rows in the tables.
    _as_published: tuple[int, int] | None = None
    _caveat: str = ""

    @classmethod
    def over(cls, name: str, field: str, values: Sequence[Any], *, title: str = "") -> "Study":
        """One variant for each value of one field."""
        return cls(name, {f"{field} = {value}": {field: value} for value in values}, title=title)
