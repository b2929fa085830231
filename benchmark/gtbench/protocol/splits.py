"""The kinds of split, by name."""

import re
from dataclasses import dataclass

from gtbench._messages import GtbenchError
from gtbench._names import resolve

_PERCENTAGES = {"dense": (50, 25, 25), "sparse": (2.5, 2.5, 95)}
_NAMED = (*_PERCENTAGES, "given")
_NUMBER = r"(\d+(?:\.\d+)?)"


@dataclass(frozen=True)
class SplitKind:
    name: str
    percentages: tuple[float, ...] | None = None  # of each class: training, validation, test
    shots: int | None = None  # training nodes a class

    @classmethod
    def of(cls, typed: str) -> SplitKind:
        """All spellings of one kind get one name."""
        if match := re.fullmatch(r"(\d+)[-_ ]?shots?", typed, re.IGNORECASE):
            if not (shots := int(match[1])):
                raise GtbenchError(f"the split {typed} has no training node")
            return cls(f"{shots}-shot", shots=shots)
        if match := re.fullmatch("[-/_]".join([_NUMBER] * 3), typed):
            percentages = tuple(map(float, match.groups()))
            if abs(sum(percentages) - 100) > 1e-6 or not all(percentages):
                raise GtbenchError(f"the split {typed} needs three percentages above zero that sum to 100")
            named = (name for name, known in _PERCENTAGES.items() if known == percentages)
            return cls(next(named, "-".join(f"{value:g}" for value in percentages)), percentages)
        name = resolve(typed, [*_NAMED, "5-shot", "10-10-80"], "split")
        return cls(name, _PERCENTAGES.get(name)) if name in _NAMED else cls.of(name)

    @property
    def title(self) -> str:
        shares = "/".join(f"{value:g}" for value in self.percentages or ())
        if self.name in _NAMED:
            return f"{self.name.title()} split" + (f" ({shares})" if shares else "")
        return f"{shares or self.name} split"

    @property
    def order(self) -> tuple[int, int, tuple[float, ...]]:
        """A sort key for tables."""
        place = _NAMED.index(self.name) if self.name in _NAMED else len(_NAMED) + bool(self.percentages)
        return place, self.shots or 0, self.percentages or ()
