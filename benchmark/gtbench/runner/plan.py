"""The plan: every cell that a request asks for, in the profile's order."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from gtbench._files import digest
from gtbench._machine import without_collection
from gtbench._messages import GtbenchError, errors_about, notice
from gtbench._names import find, resolve
from gtbench.data.catalog import Dataset
from gtbench.data.description import DatasetDescription
from gtbench.model.config import BareConfig, settings_of, typed_value
from gtbench.model.model import Model
from gtbench.model.registry import Registered
from gtbench.model.study import Changes, Study
from gtbench.protocol.profile import Block, Profile
from gtbench.protocol.protocol import Overrides, Protocol, Training, Value
from gtbench.request import Request
from gtbench.runner import shared_search
from gtbench.runner.notes import bound_notes
from gtbench.runner.perturbing import perturbation_studies
from gtbench.runner.roster import Roster, roster_of
from gtbench.runner.search import Search, clamped
from gtbench.runner.sweeps import sweep_studies
from gtbench.runner.task import Task
from gtbench.store.descriptions import ModelDescription, ProtocolDescription, StudyDescription
from gtbench.store.record import Cell, Conditions, Settings
from gtbench.store.staleness import revisions_of
from gtbench.store.store import Store
from gtbench.store.versions import as_latest, origin_of


@dataclass
class Plan:
    request: Request
    protocol: Protocol
    roster: Roster
    store: Store
    tasks: list[Task] = field(default_factory=list)
    unavailable: dict[str, str] = field(default_factory=dict)  # models and cells that cannot train here, and why


@without_collection()
def make_plan(request: Request) -> Plan:
    roster = roster_of(request.selection, request.profile)
    protocol = settled_protocol(request, roster)
    plan = Plan(request, protocol, roster, request.paths.open_store(protocol.label))
    plan.tasks = _Layout(plan).tasks()
    for task in plan.tasks if protocol.tuner else ():
        task.standing = shared_search.recorded_runs(plan.store, task.cell)
        if task.standing:
            task.cell = replace(next(iter(task.standing.values())).cell, runs=task.cell.runs)
    return plan


class _Layout:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._roster, self._protocol, store = plan, plan.roster, plan.protocol, plan.store
        self._described = describe_protocol(plan.request.profile, plan.protocol)
        self._searches: dict[object, Search] = {}
        self._classes = {name: entry.model for name, entry in plan.roster.registry.entries.items()}
        self._models = {name: describe(entry, store) for name, entry in plan.roster.registry.entries.items()}
        self._datasets = {name: describe_dataset(one, store) for name, one in plan.roster.datasets.items()}

    def tasks(self) -> list[Task]:
        blocks, selection, roster = self._plan.request.profile.blocks, self._plan.request.selection, self._roster
        pairs = [(dataset, split) for dataset, splits in roster.splits.items() for split in splits]
        ranked, main = [], {}
        for (dataset, split), name in product(pairs, roster.models):
            block, main[name, dataset, split] = (
                _block_of(blocks, name, dataset, split),
                self._main(name, dataset, split),
            )
            ranked.append((blocks.index(block) if block else -1, main[name, dataset, split]))
        sweeps = sweep_studies(selection.sweep, self._protocol, {name: self._classes[name] for name in roster.models})
        perturbing = perturbation_studies(selection.perturb)
        sweeps += [(name, study) for study in perturbing for name in roster.models]
        for name, study in self._selected_studies() + sweeps:
            listed = any(study.name in block.studies and name in block.model_names for block in blocks)
            for dataset, split in pairs:
                block = _block_of(blocks, name, dataset, split, study.name)
                # A profile's studies run where it lists them. One named with its datasets, or unlisted, runs on those.
                unasked = block is not None and roster.datasets[dataset].builtin
                if unasked or (name, study) in sweeps or (selection.studies and (selection.datasets or not listed)):
                    if study.base == "tuned" and (name, dataset, split) not in main:
                        main[name, dataset, split] = self._main(name, dataset, split)
                        ranked.append((-1, main[name, dataset, split]))
                    base = main[name, dataset, split] if study.base == "tuned" else None
                    variants = self._variants(name, study, dataset, split, block.runs if block else None, base)
                    variants = map(_perturbed, variants) if study in perturbing else variants
                    ranked += [(blocks.index(block) if block else len(blocks), task) for task in variants]
        return [task for _, task in sorted(ranked, key=lambda pair: pair[0])]

    def _selected_studies(self) -> list[tuple[str, Study]]:
        selection = self._plan.request.selection
        # With no models named, a study may also belong to a model that has no row of its own.
        owners = self._roster.models if selection.models else self._classes
        declared = [(name, study) for name in owners for study in self._classes[name].studies]
        if selection.studies is None:
            return [] if selection.sweep or selection.perturb else declared
        known = {study.name: name for name, model in reversed(self._classes.items()) for study in model.studies}
        names = [resolve(name, known, "study") for name in selection.studies]
        for name in names:
            if not any(study.name == name for _, study in declared):
                raise GtbenchError(f"the study {name} belongs to {known[name]}; add that to --models")
        return [(owner, study) for owner, study in declared if study.name in names]

    def _task(self, name: str, dataset: str, split: str, training: Training, start: BareConfig) -> Task:
        """Of one configuration."""
        source, model = self._roster.datasets[dataset], self._models[name]
        conditions = conditions_of(model, source, split, self._protocol.overrides, training)
        runs = self._protocol.runs(split, dataset, self._datasets[dataset].nodes)
        cell = Cell(self._described, model, self._datasets[dataset], conditions, runs, digest(start._values()))
        entry, plan = self._roster.registry.entries[name], self._plan
        return Task(cell, entry, source, plan.store, plan.request.retry_failed, start._values())

    def _unscaled(self, model: type[Model], dataset: str) -> dict[str, Any]:
        """Where rows cannot be scaled, no record may say that they were."""
        scales = "features" not in settings_of(type(model.starts[0])) or self._roster.datasets[dataset].rows_scale
        return {} if scales or model.starts[0]._values()["features"] not in ("raw", "row") else {"features": "raw"}

    def _main(self, name: str, dataset: str, split: str) -> Task:
        model, protocol = self._classes[name], self._protocol
        asked = fixed_fields(protocol, model)
        fixed = asked | self._unscaled(model, dataset)
        with errors_about(name):
            if (key := (name, split, "features" in fixed and fixed["features"])) not in self._searches:
                self._searches[key] = Search.under(protocol, split, model.starts, fixed)
        search = self._searches[key]
        task = self._task(name, dataset, split, protocol.training, search.starts[0])
        notes = bound_notes(model, task.model.builtin, search, protocol.bounds_for(split), fixed)
        if any(asked[key] != fixed[key] for key in asked):
            notes.append("Rows are not scaled, which these features do not allow")
        if footnote := model.footnote(search.starts[0], task.cell.dataset.nodes or 0):
            notes.append(footnote)
        task.cell, task.fixed = replace(task.cell, notes=tuple(notes)), fixed
        if trials := protocol.budget(split).trials:
            mark = digest([search.content_hash, msgspec.to_builtins(protocol.tuner or protocol.search)])
            task.cell = replace(task.cell, trials=trials, search=mark, shared_search=bool(protocol.tuner))
        return task

    def _variants(
        self, name: str, study: Study, dataset: str, split: str, runs: int | None, base: Task | None
    ) -> Iterator[Task]:
        model, protocol = self._classes[name], self._protocol
        start = None if base else model.authors_settings(dataset, split)
        if not study.as_published or base:
            start = clamped(start or model.starts[0], protocol.bounds_for(split))
        elif start is None:
            if self._plan.request.selection.studies:
                notice(f"{name} has no published settings for {dataset}, {split}")
            return
        # A start stands in for a tuned base, so that a bad variant is told before any training.
        unscaled = self._unscaled(model, dataset)
        start = start._with(fixed_fields(protocol, model) | unscaled)
        configs = {label: _varied(start, study, label) for label in study.variants}
        for label in [label for label, config in configs.items() if config != config._with(unscaled)]:
            notice(f"{dataset}'s rows cannot be scaled, so '{label}' of {study.name} is left out")
            del configs[label]
        words = (tuple(map(str, configs)), bool(study.as_published), study.caveat, dict(study.meanings))
        described = StudyDescription(study.name, study.title or study.name, *words)
        training = Training(*study.as_published) if study.as_published else protocol.training
        for label, config in configs.items():
            task = self._task(name, dataset, split, training, config)
            count = protocol.overrides.runs or runs or task.cell.runs
            task.cell = replace(task.cell, runs=count, study=described, variant=str(label), tuned_base=bool(base))
            task.reference, task.base = config == start, base
            if base:
                task.cell = replace(
                    task.cell, runs=min(count, base.cell.runs), search=digest([base.cell.search, task.start])
                )
                task.vary = partial(_varied_choice, type(start), study, label)
            yield task


def _perturbed(task: Task) -> Task:
    """A level of zero changes nothing, and so shares the main table's runs."""
    assert task.cell.study is not None
    kind, _, level = task.cell.variant.partition(" = ")
    conditions = replace(task.cell.conditions, perturbation=f"{kind}={level}" if float(level) else "")
    task.cell = replace(task.cell, conditions=conditions, study=replace(task.cell.study, perturbs=kind))
    return task


def _varied_choice(kind: type[BareConfig], study: Study, label: str, chosen: Settings) -> Settings:
    """A field that is newer than the record stays out unless varied, so that an unchanged choice keeps its key."""
    base = kind(**chosen)
    varied = _varied(base, study, label)._values()
    return {name: value for name, value in varied.items() if name in chosen or value != getattr(base, name)}


def _varied(base: BareConfig, study: Study, label: str) -> BareConfig:
    changes: Changes = study.variants[label]
    with errors_about(f"the study {study.name}, variant '{label}'"):
        return base._with(dict(changes(base) if callable(changes) else changes))


def conditions_of(
    model: ModelDescription, dataset: Dataset, split: str, flags: Overrides, training: Training
) -> Conditions:
    return Conditions.of(
        training,
        model=model.name,
        revision=model.revision,
        graph=dataset.content_hash,
        official=dataset.official_hash if split == "given" else "",
        split=split,
        fixed_split=flags.fixed_split,
        metric=flags.metric or dataset.metric,
    )


def describe_protocol(profile: Profile, protocol: Protocol) -> ProtocolDescription:
    content = profile.protocol(replace(protocol.overrides, runs=None))
    notes = tuple(dict.fromkeys(bound.note for bound in content.bounds.values() if bound.note))
    words = (profile.description, profile.focus, notes)
    return ProtocolDescription(content.identity, profile.name, content.overrides, *words, content)


def describe_dataset(dataset: Dataset, store: Store) -> DatasetDescription:
    described = replace(dataset.describe(), origin="" if dataset.builtin else origin_of())
    return as_latest(described, store.datasets, store.next_order)


def describe(entry: Registered, store: Store) -> ModelDescription:
    """Code that the store knows by an older kind of hash keeps that revision, and so its records."""
    model, revision, source = entry.model, entry.revision, ""
    if entry.code and not entry.builtin:
        own = revisions_of(entry.code, entry.marks)
        recorded = (run.cell.model for run in reversed(store.runs) if run.cell.model.name == entry.name)
        revision = next((one.revision for one in recorded if {one.revision, one.behaviour} & own), revision)
    with suppress(ValueError):  # on Windows, another drive has no relative path
        source = Path(os.path.relpath(entry.path)).as_posix() if entry.path else ""
    about = vars(model).get("about")
    described = ModelDescription(entry.name, revision, entry.display, model.family, model.citation, entry.builtin)
    described = replace(described, about=about if isinstance(about, str) else "")
    if not entry.builtin:
        described = replace(described, behaviour=entry.revision, source=source, origin=origin_of(source))
    return as_latest(described, store.models, store.next_order)


def settled_protocol(request: Request, roster: Roster) -> Protocol:
    """One protocol for all spellings: `--set` in its fields' own names and types, and no idle `--metric`."""
    configs = {name: type(entry.model.starts[0]) for name, entry in roster.models.items()}
    values: dict[str, Value] = {}
    for typed, value in request.overrides.set.items():
        name = resolve(typed, [name for config in configs.values() for name in settings_of(config)], "field")
        owner = next(owner for owner, config in configs.items() if name in settings_of(config))
        with errors_about(owner):
            value = typed_value(configs[owner], name, value)
        values[name] = int(value) if isinstance(value, float) and value.is_integer() else value
    metric = request.overrides.metric
    if metric == "accuracy" and all(dataset.metric == metric for dataset in roster.datasets.values()):
        metric = None
    return request.profile.protocol(replace(request.overrides, set=dict(sorted(values.items())), metric=metric))


def fixed_fields(protocol: Protocol, model: type[Model]) -> dict[str, Any]:
    known = settings_of(type(model.starts[0]))
    return {name: value for typed, value in protocol.overrides.set.items() if (name := find(typed, known))}


def _block_of(blocks: tuple[Block, ...], model: str, dataset: str, split: str, study: str = "") -> Block | None:
    for block in blocks:
        covers = model in block.model_names and split in block.splits and dataset in (block.datasets or [dataset])
        if covers and study in (block.studies or [""]):
            return block
    return None
