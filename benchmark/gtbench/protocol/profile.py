"""Profiles: data files that hold a protocol, and list the cells to train under it."""

from functools import cache

import msgspec
from msgspec.structs import replace

from gtbench._files import PACKAGE, builtin_names
from gtbench._messages import GtbenchError
from gtbench._names import resolve
from gtbench.protocol.protocol import Bound, Budget, Overrides, Positive, Protocol, Rules, SearchRules, Training, Tuner

DEFAULT = "cpu"
FURTHER_SPLIT = "10-10-80"
FOLDER = PACKAGE / "profiles"


class Block(Rules, frozen=True):
    """Main cells, or the cells of some studies."""

    splits: tuple[str, ...]
    models: tuple[str, ...] = ("models",)  # names, and groups of builtin.toml
    studies: tuple[str, ...] = ()
    datasets: tuple[str, ...] | None = None  # None is whichever are being run
    runs: Positive | None = None

    @property
    def model_names(self) -> list[str]:
        return [model for name in self.models for model in builtin_names().get(name, [name])]


class Profile(Rules, frozen=True):
    description: str
    focus: str
    datasets: tuple[str, ...]
    training: Training
    budgets: dict[str, Budget]
    blocks: tuple[Block, ...]
    search: SearchRules | None = None
    tuner: Tuner | None = None
    bounds: dict[str, Bound] = msgspec.field(default_factory=dict)
    official: tuple[str, ...] = ()  # datasets that run on their official split
    further: tuple[str, ...] = ()  # datasets that run on `FURTHER_SPLIT`
    on_request: tuple[str, ...] = ()
    name: str = ""

    @property
    def models(self) -> list[str]:
        """Those of the main tables."""
        return list(dict.fromkeys(model for block in self.blocks if not block.studies for model in block.model_names))

    def protocol(self, overrides: Overrides | None = None) -> Protocol:
        """An override that only restates the profile is dropped."""
        overrides, budgets = overrides or Overrides(), self.budgets
        if all(budget.trials == overrides.trials for budget in budgets.values()):
            overrides = replace(overrides, trials=None)
        elif overrides.trials is not None:
            budgets = {split: replace(budget, trials=overrides.trials) for split, budget in budgets.items()}
        if all(
            budget.runs == overrides.runs and not (budget.large_runs or budget.runs_on) for budget in budgets.values()
        ):
            overrides = replace(overrides, runs=None)
        return Protocol(self.name, overrides, budgets, self.bounds, self.training, self.search, self.tuner)


def profile_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


@cache
def load_profile(name: str) -> Profile:
    name = resolve(name, profile_names(), "profile")
    path = FOLDER / f"{name}.toml"
    try:
        return replace(msgspec.toml.decode(path.read_bytes(), type=Profile), name=name)
    except msgspec.DecodeError as error:
        raise GtbenchError(f"{path}: {error}") from None
