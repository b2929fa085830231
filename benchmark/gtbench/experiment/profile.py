"""Profiles: data files that list cells, budgets and bounds."""

import math
import tomllib
from dataclasses import dataclass, field
from functools import cache

from gtbench._files import PACKAGE, builtin_names
from gtbench._names import resolve

DEFAULT = "cpu"


@dataclass(frozen=True)
class Bound:
    low: float = -math.inf
    high: float = math.inf
    note: str = ""

    def clamp(self, value: float) -> float:
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class Budget:
    trials: int
    runs: int
    width: int | None = None
    control_width: int | None = None


@dataclass(frozen=True)
class Block:
    """Main cells, or the cells of some studies."""

    models: list[str]
    splits: list[str]
    studies: list[str] = field(default_factory=list)
    datasets: list[str] | None = None  # None is whichever are being run
    runs: int | None = None


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    focus: str
    datasets: list[str]
    epochs: int
    patience: int
    startup_trials: int
    budgets: dict[str, Budget]
    bounds: dict[str, Bound]
    blocks: list[Block]
    on_request: list[str] = field(default_factory=list)
    prune_after: int | None = None

    @property
    def models(self) -> list[str]:
        """Those of the main tables."""
        return list(dict.fromkeys(model for block in self.blocks if not block.studies for model in block.models))

    def bounds_for(self, split: str, family: str) -> dict[str, Bound]:
        budget = self.budgets[split]
        cap = (family == "control" and budget.control_width) or budget.width
        return {**self.bounds, **({"width": Bound(high=cap, note=f"width capped at {cap}")} if cap else {})}


def profile_names() -> list[str]:
    return sorted(path.stem for path in (PACKAGE / "profiles").glob("*.toml"))


@cache
def load_profile(name: str) -> Profile:
    name = resolve(name, profile_names(), "profile")
    content = tomllib.loads((PACKAGE / "profiles" / f"{name}.toml").read_text(encoding="utf-8"))
    groups = builtin_names()
    for block in content["blocks"]:
        block["models"] = [model for name in block.get("models", ["models"]) for model in groups.get(name, [name])]
    content["blocks"] = [Block(**block) for block in content["blocks"]]
    content["budgets"] = {split: Budget(**values) for split, values in content["budgets"].items()}
    content["bounds"] = {role: Bound(**values) for role, values in content.get("bounds", {}).items()}
    return Profile(name=name, **content)
