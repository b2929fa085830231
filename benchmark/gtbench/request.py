"""What the user asked for, checked: under which protocol, which cells, where fits run and where files go."""

import math
import re
import time
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from gtbench._files import shipped, write_text
from gtbench._messages import GtbenchError
from gtbench._names import normalise, resolve
from gtbench.protocol.perturbations import checked_levels
from gtbench.protocol.profile import DEFAULT, Profile, load_profile
from gtbench.protocol.protocol import METRICS, Overrides, Protocol
from gtbench.protocol.selection import Selection
from gtbench.protocol.splits import SplitKind
from gtbench.store.store import Store

SCRATCH = Path("gtbench-output")
_LISTS = ("models", "datasets", "splits", "studies", "plugins", "device")
_DURATION = r"(\d+(?:\.\d+)?) ?(h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
_UNITS = {"h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class Resources:
    """Where fits run. Nothing here changes a run's numbers."""

    jobs: int | None = None  # 0 is the command's own process
    device: Sequence[str] = ("auto",)
    scheduler: str | None = None
    timeout: int | None = None  # seconds without a finished epoch; None grows with the graph
    budget: float | None = None  # seconds, after which the work stops


@dataclass(frozen=True)
class Paths:
    """Where files go. Only the default protocol writes ./results and ./reports unasked."""

    results: str | Path | None = None
    reports: str | Path | None = None

    def open_store(self, label: str) -> Store:
        if self.results is not None:
            return Store([Path(self.results)])
        scratch = [] if label == DEFAULT else [SCRATCH / "results"]
        return Store([shipped("results"), Path("results"), *scratch])

    def reports_folder(self, label: str, partial: bool = False) -> Path:
        if self.reports is not None:
            return Path(self.reports)
        if self.results is None and label == DEFAULT and not partial:
            return Path("reports")
        store = "" if self.results is None else f"{Path(self.results).resolve().name}-"
        return SCRATCH / "reports" / f"{store}{label}{'-selection' if partial else ''}"


_PARTS = (Overrides.__struct_fields__, *([one.name for one in fields(part)] for part in (Selection, Resources, Paths)))
FLAGS = ("profile", "retry_failed", *(name for names in _PARTS for name in names))


@dataclass(frozen=True)
class Request:
    profile: Profile
    overrides: Overrides  # as typed: only the models can give the values of `set` their types
    selection: Selection
    resources: Resources
    paths: Paths
    retry_failed: bool = False
    started: float = field(default_factory=time.monotonic)

    @classmethod
    def of(cls, **flags: Any) -> Request:
        """From the command's flags as keywords. None leaves a flag at its default."""
        flags = {resolve(name, FLAGS, "option"): value for name, value in flags.items() if value is not None}
        flags = _without_numpy(flags)
        for name in _LISTS:
            if name in flags and not isinstance(flags[name], list | tuple):
                flags[name] = [flags[name]]
        for name, least in (("trials", 0), ("runs", 1), ("jobs", 0), ("timeout", 1)):
            if not isinstance(count := flags.get(name, least), int) or count < least:
                raise GtbenchError(f"{name} must be a whole number of at least {least}, not {count!r}")
        for name in ("results", "reports"):
            if name in flags and Path(flags[name]).is_file():
                raise GtbenchError(f"{flags[name]} is a file, and {name} need a folder")
        if not isinstance(flags.get("set", {}), Mapping):
            raise GtbenchError(f"set must be a dict of fields and values, not {flags['set']!r}")
        for name in ("sweep", "perturb"):
            lists = flags.get(name, {})
            if not isinstance(lists, Mapping) or not all(isinstance(one, list | tuple) for one in lists.values()):
                raise GtbenchError(f"{name} must be a dict of names and lists of values, not {lists!r}")
        flags["perturb"] = checked_levels(flags.get("perturb", {}))
        if "budget" in flags:
            flags["budget"] = _seconds(flags["budget"])
        if flags.get("jobs") == 0 and "scheduler" in flags:
            raise GtbenchError("--jobs 0 trains in this process, and cannot go with --scheduler")
        flags |= {"set": dict(flags.get("set", {})), "fixed_split": bool(flags.get("fixed_split"))}
        if "metric" in flags:
            flags["metric"] = resolve(flags["metric"], METRICS, "metric")
        if "splits" in flags:
            flags["splits"] = list(dict.fromkeys(SplitKind.of(str(split)).name for split in flags["splits"]))
        if list(map(normalise, flags.get("studies", ()))) == ["none"]:
            flags["studies"] = []
        overrides, selection, resources, paths = (
            {name: flags[name] for name in names if name in flags} for names in _PARTS
        )
        return cls(
            load_profile(flags.get("profile", DEFAULT)),
            Overrides(**overrides),
            Selection(**selection),
            Resources(**resources),
            Paths(**paths),
            bool(flags.get("retry_failed")) or flags.get("jobs") == 0,  # a failure is what one comes to debug
        )

    @classmethod
    def from_arguments(cls, arguments: Namespace, **others: Any) -> Request:
        return cls.of(**{name: getattr(arguments, name, None) for name in FLAGS} | others)

    @property
    def deadline(self) -> float:
        return self.started + (self.resources.budget or math.inf)

    @property
    def protocol(self) -> Protocol:
        return self.profile.protocol(self.overrides)


def _seconds(typed: object) -> float:
    """A bare number is seconds in Python, and ambiguous on a command line."""
    if type(typed) in (int, float):
        typed = f"{typed}s"
    parts = re.findall(_DURATION, text := str(typed).lower())
    seconds = sum(float(number) * _UNITS[unit[0]] for number, unit in parts)
    if not seconds or re.sub(_DURATION, "", text):
        raise GtbenchError(f"a budget is a time above zero with its unit, such as 90s, 5m or 1h30m; not '{typed}'")
    return seconds


def _without_numpy(value: Any) -> Any:
    """A script's counts and swept values often come from NumPy."""
    if type(value) is dict:
        return {name: _without_numpy(one) for name, one in value.items()}
    if type(value) is list:
        return list(map(_without_numpy, value))
    return value.tolist() if type(value).__module__ == "numpy" else value


def keep_scratch_out_of_git(folder: Path) -> None:
    if folder.resolve().is_relative_to(SCRATCH.resolve()) and not (SCRATCH / ".gitignore").exists():
        write_text(SCRATCH / ".gitignore", "*\n")
