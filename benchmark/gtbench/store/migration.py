"""Turns what earlier releases stored into today's records, as it is read. Their files are never rewritten.

Format 2 has a line for each fit, and plan files that say which fits make a cell. Format 1 has one manifest in their
place. In both, one search chose for all of a cell's runs. Saved models have kept their format.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from gtbench._files import digest
from gtbench._messages import GtbenchError, notice
from gtbench.data.description import DatasetDescription
from gtbench.model.code import Code
from gtbench.model.identity import behaviour_hash
from gtbench.protocol.protocol import Count, Overrides, Positive, Protocol
from gtbench.store.descriptions import ModelDescription, ProtocolDescription, StudyDescription
from gtbench.store.lines import read_lines, require_known_format
from gtbench.store.record import (
    Cell,
    Conditions,
    Environment,
    Merit,
    Point,
    Result,
    Run,
    Scores,
    Settings,
    Share,
    Trial,
)

Entry = dict[str, Any]  # a line of a plan file
_FIRST_DATASETS = ("photo", "acm", "computer", "citeseer", "blogcatalog", "uai2010", "flickr", "wikics", "csbm")
_FIRST_CPU = "1e39c55d1e16c3c1"  # the identity under which format 2 knew format 1's `cpu`


class _Scored(Struct):
    validation: Scores
    test: Scores
    split_hash: str
    largest_class: Share
    test_classes: Count | None = None
    output: str = ""
    test_by_output: dict[str, Scores] = msgspec.field(default_factory=dict)
    curve: tuple[Point, ...] = ()


class _Fit(Struct):
    """A line of a trial, a run or a failure."""

    number: Count
    environment: str
    trial: Trial
    scored: _Scored | None


class _Cell(Struct, frozen=True):
    conditions: Conditions
    dataset: str
    runs: Positive
    trials: Count = 0
    search: str = ""
    cohort: Positive = 1
    config: Settings | None = None
    study: str = ""
    variant: str = ""
    reference: bool = False
    tuned_base: bool = False
    notes: tuple[str, ...] = ()
    format: int = 2
    starts: Count = 0


def _decoded(line: bytes) -> list[Environment | _Fit]:
    values, found = msgspec.json.decode(line), list[Environment | _Fit]()
    try:
        if values["format"] == 1:
            versions = {name: str(value) for name, value in values["provenance"].items() if value is not None}
            found.append(where := Environment(versions.pop("machine", ""), versions.pop("device", "cpu"), versions))
            objective, status = values.get("objective", {}), values["status"]
            values["objective"] = [objective.get(values["conditions"]["metric"]), objective.get("loss")]
            values |= {"environment": _name_of(where), "cut": status == "pruned"}
            values["kind"] = "failure" if status == "failed" else values["kind"]
        if values["kind"] == "environment":
            return [msgspec.convert(values, Environment)]
        # A run's objective is filled in once its metric is known.
        objective = {"trial": values.get("objective"), "run": [0, 0], "failure": None}[values["kind"]]
        error = "" if objective else values["error"]
        trial = values | {"objective": objective, "checks": values.get("rungs", {}), "error": error}
        scored = values if values["kind"] == "run" else None
        return [*found, msgspec.convert(values | {"trial": trial, "scored": scored}, _Fit, str_keys=True)]
    except (KeyError, TypeError, AttributeError) as error:
        raise msgspec.ValidationError(f"a field is missing or wrong: {error}") from None


def _name_of(where: Environment) -> str:
    return digest([where.machine, where.device, where.versions])[:8]


DECODERS = dict.fromkeys((1, 2), _decoded)


def former_hashes(code: Code) -> list[str]:
    """How formats 1 and 2 knew a user's code: by its bytes, and by its text as this Python prints it."""
    return [code.content_hash, behaviour_hash(code, ast.unparse)]


def plan_files(folder: Path) -> list[Path]:
    """In order: the manifests that `merge` brought, the store's own, and the numbered plans."""
    numbered = ((re.match(r"plan-(\d+)", path.name), path) for path in folder.glob("records/plan-*.jsonl"))
    plans = [path for _, path in sorted((int(match[1]), path) for match, path in numbered if match)]
    return [*sorted(folder.glob("records/manifest-*.json")), *folder.glob("manifest.json"), *plans]


def migrate(folders: list[Path], files: Mapping[Path, list[Any]]) -> tuple[list[Run], dict[str, tuple[Trial, ...]]]:
    """The runs and, by search key, the trials of cells that have no first run. `files` holds what `DECODERS` gave."""
    fits, plans = _Fits(line for lines in files.values() for group in lines for line in group), _Plans(folders)
    runs, unfinished, lacking = [], {}, []
    for old, cell in plans.cells():
        trials, made = fits.of(old)
        if trials and not any(fit.number == 0 for fit in made):
            unfinished[cell.search_key(0)] = trials
        runs += [fits.run(fit, cell, trials, old.reference) for fit in made]
        flags = cell.protocol.overrides
        extends = cell.protocol.profile == "cpu" and flags == Overrides(trials=flags.trials, runs=flags.runs)
        if old.format == 1 and extends and cell.model.builtin and old.dataset in _FIRST_DATASETS[:7]:
            lacking += [] if trials or (made and made[0].number == 0) else [cell]
    if lacking:
        notice(
            f"the results of {lacking[0].protocol.label} lack their first fits, such as those of {lacking[0].label}. "
            "If they added to the records that the first release shipped, get results/ from its commit a24a729, "
            "and run: gtbench merge THAT_FOLDER"
        )
    planned = {(old.dataset, old.conditions.split) for _, group in plans.groups.values() for old in group}
    if strays := [path for path in files if files[path] and tuple(map(unquote, path.parts[-3:-1])) not in planned]:
        notice(f"no plan describes {strays[0]}, so it is in no table. Combine stores with: gtbench merge THEIR_RESULTS")
    return runs, unfinished


class _Fits:
    """A key has several fits if people made it on different machines, and then merged their stores."""

    def __init__(self, lines: Iterable[Environment | _Fit]) -> None:
        self._environments: dict[str, Environment] = {}
        self._by_key: dict[str, list[_Fit]] = {}
        for line in lines:
            if isinstance(line, Environment):
                self._environments[_name_of(line)] = line
                continue
            line.trial = replace(line.trial, machine=self._environments.get(line.environment, Environment()).machine)
            if not (known := self._by_key.get(line.trial.key)) or known[0].trial.error:
                self._by_key[line.trial.key] = [line]
            elif _outcome(line) not in (None, *map(_outcome, known)):
                known.append(line)

    def of(self, cell: _Cell) -> tuple[tuple[Trial, ...], list[_Fit]]:
        """Its trials and its runs, by the way through merged trials that has come furthest."""
        identity = digest(msgspec.to_builtins(replace(cell.conditions, starting_patience=0)))
        trials, runs = max(self._ways(cell, identity, []), key=lambda way: len(way[0]) + len(way[1]))
        tuning_failed = len(trials) == cell.trials > 0 and all(fit.trial.error for fit in trials)
        return tuple(fit.trial for fit in trials), trials[:1] if tuning_failed else runs

    def run(self, fit: _Fit, cell: Cell, trials: tuple[Trial, ...], reference: bool) -> Run:
        own, details = fit.trial, asdict(fit.scored) if fit.scored else {}
        if details:
            details["tuned"] = tuned = Result(details.pop("validation"), details.pop("test"))
            own = replace(
                own, objective=Merit(getattr(tuned.validation, cell.conditions.metric), tuned.validation.loss)
            )
        where = self._environments.get(fit.environment, Environment())
        return Run(cell, fit.number, where, own, trials, reference=reference, **details)

    def _ways(self, cell: _Cell, identity: str, earlier: list[_Fit]) -> Iterator[tuple[list[_Fit], list[_Fit]]]:
        """Trials came in cohorts, and a key covers how the earlier ones ended."""
        numbers = range(len(earlier), min(len(earlier) + cell.cohort, cell.trials))
        past: object = numbers and digest([[fit.trial.key, _outcome(fit)] for fit in earlier[-cell.cohort :]])
        if cell.format == 1:
            past = [fit.number for fit in earlier if fit.trial.error and len(earlier) >= cell.starts]
        found = [self._by_key.get(digest([identity, cell.search, number, past]), []) for number in numbers]
        if found and all(found):
            for cohort in product(*found):
                yield from self._ways(cell, identity, [*earlier, *cohort])
            return
        uncut = [(fit.trial.objective.rank, fit) for fit in earlier if fit.trial.objective and not fit.trial.cut]
        config = max(uncut, key=lambda pair: pair[0])[1].trial.config if uncut and not found else cell.config
        keys = [] if config is None else [cell.conditions.key(config, number) for number in range(cell.runs)]
        runs = [self._by_key[key][0] for key in keys if key in self._by_key]
        yield earlier + [options[0] for options in found if options], runs


def _outcome(fit: _Fit) -> object:
    trial = fit.trial
    return trial.objective and msgspec.to_builtins([trial.config, trial.objective, [*trial.checks.values()], trial.cut])


class _Plans:
    """All plan files, replayed in order. A later line for the same thing replaces an earlier one."""

    def __init__(self, folders: list[Path]) -> None:
        self._protocols: dict[str, ProtocolDescription] = {}
        self._versions: dict[tuple[str, str, str], Any] = {}  # by kind, name and revision
        self._studies: dict[tuple[str, str], StudyDescription] = {}
        self.groups: dict[tuple[str, ...], tuple[str, Sequence[_Cell]]] = {}  # with their protocol
        entries = [(path, entry) for folder in folders for path in plan_files(folder) for entry in _entries_of(path)]
        for order, (path, entry) in enumerate(entries, start=-len(entries)):  # before all of today's records
            try:
                self._take(entry, order)
            except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
                notice(f"ignoring an entry of {path}: {error}")

    def cells(self) -> Iterator[tuple[_Cell, Cell]]:
        for identity, group in (pair for pair in self.groups.values() if pair[0] in self._protocols):
            first, conditions = group[0], group[0].conditions
            # A store that is opened without the one beneath it has only the names.
            name, revision, graph = conditions.model, conditions.revision, conditions.graph
            model = ModelDescription(name, revision, name, builtin=_is_numbered(revision))
            model = self._versions.get(("model", name, "" if model.builtin else revision), model)
            dataset = DatasetDescription(first.dataset, graph, first.dataset)
            dataset = self._versions.get(("dataset", first.dataset, graph), dataset)
            study = self._studies.get((name, first.study), StudyDescription(first.study, first.study, ()))
            study = replace(study, variants=tuple(old.variant for old in group))
            for old in group:
                what = (self._protocols[identity], replace(model, revision=revision), dataset, old.conditions)
                search = (old.runs, old.search or digest(old.config), old.trials, old.trials > 0)
                yield old, Cell(*what, *search, study if old.study else None, old.variant, old.tuned_base, old.notes)

    def _take(self, entry: Entry, order: int) -> None:
        kind = entry["kind"]
        if kind == "protocol":
            self._protocols[entry["identity"]] = _protocol_of(entry)
        elif kind == "study":
            self._studies[entry["model"], entry["name"]] = msgspec.convert(entry | {"variants": ()}, StudyDescription)
        elif kind in ("model", "dataset"):
            builtin = kind == "model" and _is_numbered(entry["revision"])
            key, edited = (kind, entry["name"], "" if builtin else entry["revision"]), entry.get("replaces")
            earlier = (self._versions.get(one) for one in (key, (kind, entry["name"], edited or "")))
            replaced = {edited or "", *(revision for one in earlier if one for revision in one.replaces)}
            version = {"order": 0 if builtin else order, "replaces": sorted(replaced - {"", entry["revision"]})}
            described = ModelDescription if kind == "model" else DatasetDescription
            self._versions[key] = msgspec.convert(entry | version, described)
        elif kind == "cells":
            group = msgspec.convert(entry["cells"], tuple[_Cell, ...])
            first, conditions = group[0], group[0].conditions
            model = conditions.model, "" if _is_numbered(conditions.revision) else conditions.revision
            place = (entry["protocol"], *model, first.dataset, conditions.graph, conditions.split, first.study)
            self.groups.pop(place, None)
            self.groups[place] = entry["protocol"], group


def _is_numbered(revision: str) -> bool:
    """As a built-in model's is. A hash may be all digits too, but is longer."""
    return revision.isdigit() and len(revision) < 8


def _protocol_of(entry: Entry) -> ProtocolDescription:
    """The number of runs was part of an identity. Without its content, a protocol stays as it was."""
    described = msgspec.convert(entry | {"content": None}, ProtocolDescription)
    with suppress(KeyError, msgspec.ValidationError):
        content = msgspec.convert(entry["content"], Protocol)
        flags = replace(described.overrides, runs=None)
        return replace(described, identity=content.identity, overrides=flags, content=content)
    return described


def _entries_of(path: Path) -> Iterator[Entry]:
    if path.suffix == ".jsonl":
        yield from read_lines(path, {2: msgspec.json.decode})
        return
    try:
        manifest = msgspec.json.decode(path.read_bytes())
        require_known_format(manifest["format"], path)
        entries = dict(msgspec.convert(manifest.get("entries", []), list[tuple[tuple[str, ...], Any]]))
    except ValueError, KeyError, TypeError:
        raise GtbenchError(f"{path} is damaged. Restore it, or move it away: the records are kept") from None
    # A store that lay over the shipped one left out the protocol that the shipped one described.
    if any(key[:2] == ("cell", "cpu") for key in entries):
        entries.setdefault(("protocol", "cpu"), _CPU)
    latest = ("protocol", entries.pop(("latest",), ""))
    for key, value in sorted(entries.items(), key=lambda entry: entry[0][1:2] == latest[1:]):
        try:
            yield _as_plan_entry(key, value)
        except (KeyError, TypeError, IndexError, AttributeError) as error:
            notice(f"ignoring the entry {list(key)} of {path}: {error}")


def _as_plan_entry(key: tuple[str, ...], value: Any) -> Entry:
    kind, name = key[0], key[1]
    identity = _FIRST_CPU if name == "cpu" else digest(["format 1", name])
    if kind == "cell":
        return {"kind": "cells", "protocol": identity, "cells": [cell | {"format": 1} for cell in value]}
    entry = {**value, "kind": kind, "name": name}
    if kind == "dataset":
        return entry | {"revision": value["graph"] or "", "builtin": name in _FIRST_DATASETS}
    if kind == "study":
        return entry | {"model": name, "name": key[2]}
    if kind == "protocol":
        flags = {flag: value[flag] for flag in Overrides.__struct_fields__ if value.get(flag, "accuracy") != "accuracy"}
        return entry | {"identity": identity, "overrides": flags}
    return entry


_CPU = {
    "profile": "cpu",
    "description": "a few starting points and a few draws, at a capped width",
    "focus": "swapgt",
    "bounds": [
        "learning rate at least 0.005",
        "no such floor for Specformer and PolyFormer",
        "peak learning rate at least 0.003",
        "warm-up of at most 50 updates",
        "at most 4 graph layers",
        "one Transformer block",
        "at most 7 hop tokens",
        "at most 6 PageRank tokens of each kind",
        "dropout of 0.9 before the classifier cut to 0.5",
        "no dropout over eigenvalues",
    ],
}
