"""The plan: every cell that a request asks for, in the profile's order."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import msgspec
from msgspec.structs import replace

from gtbench._files import digest
from gtbench._messages import GtbenchError, notice
from gtbench._names import find, resolve
from gtbench.model.config import BareConfig, settings_of, typed_value
from gtbench.model.model import Model
from gtbench.model.study import Study
from gtbench.protocol.profile import Block
from gtbench.protocol.protocol import Protocol, Training, Value
from gtbench.request import Request
from gtbench.runner.notes import bound_notes
from gtbench.runner.roster import Roster, roster_of
from gtbench.runner.search import Search, clamped
from gtbench.runner.sweeps import sweep_studies
from gtbench.store.cell import Cell, Conditions, Progress, Records
from gtbench.store.descriptions import Cells, Columns, Description, ProtocolDescription, StudyDescription
from gtbench.store.store import Store


@dataclass
class Plan:
    request: Request
    protocol: Protocol
    roster: Roster
    store: Store
    groups: list[Cells] = field(default_factory=list)
    searches: dict[str, Search] = field(default_factory=dict)  # by the hash that a cell holds
    studies: dict[tuple[str, str], Study] = field(default_factory=dict)  # by model and name
    unavailable: dict[str, str] = field(default_factory=dict)  # models and cells that cannot train here, and why
    unfit_variants: set[str] = field(default_factory=set)

    @property
    def cells(self) -> list[Cell]:
        return [cell for group in self.groups for cell in group.cells]

    def descriptions(self) -> Iterator[Description]:
        profile, protocol, roster = self.request.profile, self.protocol, self.roster
        notes = tuple(dict.fromkeys(bound.note for bound in protocol.bounds.values() if bound.note))
        names = (protocol.identity, protocol.label, profile.name)
        yield ProtocolDescription(*names, protocol.overrides, profile.description, profile.focus, notes, protocol)
        if not self.request.selection.datasets:
            listed = [roster.known_datasets[name] for name in profile.datasets + profile.on_request]
            yield Columns(protocol.identity, tuple(dataset.describe(load=False) for dataset in listed))
        selected = {cell.model for cell in self.cells}
        for name, entry in roster.registry.entries.items():
            # An edited model keeps its stale row until it is run itself.
            recorded = [known.revision for known in self.store.index.models.get(name, ())]
            if entry.builtin or name in selected or entry.revision in recorded:
                yield entry.describe()
        yield from (dataset.describe() for dataset in roster.datasets.values())
        for (model, name), study in self.studies.items():
            yield StudyDescription(
                model, name, study.title or name, bool(study.as_published), study.caveat, dict(study.meanings)
            )
        yield from self.groups

    def lay_out(self, records: Records) -> None:
        """Studies of a tuned configuration get theirs once it is recorded, so this is repeated after tuning."""
        blocks, selection, roster = self.request.profile.blocks, self.request.selection, self.roster
        pairs = [(dataset, split) for dataset, splits in roster.splits.items() for split in splits]
        ranked, main, identity = [], {}, self.protocol.identity
        for (dataset, split), name in product(pairs, roster.models):
            block = _block_of(blocks, name, dataset, split)
            main[name, dataset, split] = group = Cells(identity, (self._main_cell(name, dataset, split),))
            ranked.append((blocks.index(block) if block else -1, group))
        sweeps = sweep_studies(selection.sweep, self.protocol, {name: self._model(name) for name in roster.models})
        for name, study in self._selected_studies() + sweeps:
            listed = any(study.name in block.studies and name in block.model_names for block in blocks)
            for dataset, split in pairs:
                block = _block_of(blocks, name, dataset, split, study.name)
                # A profile's studies run where it lists them. One named with its datasets, or unlisted, runs on those.
                unasked = block is not None and roster.datasets[dataset].builtin
                if unasked or (name, study) in sweeps or (selection.studies and (selection.datasets or not listed)):
                    if study.base == "tuned" and (name, dataset, split) not in main:
                        main[name, dataset, split] = Cells(identity, (self._main_cell(name, dataset, split),))
                        ranked.append((-1, main[name, dataset, split]))
                    tuned = main[name, dataset, split].cells[0].progress(records) if study.base == "tuned" else None
                    if cells := self._study_cells(name, study, dataset, split, block.runs if block else None, tuned):
                        ranked.append((blocks.index(block) if block else len(blocks), Cells(identity, tuple(cells))))
        self.groups = [group for _, group in sorted(ranked, key=lambda pair: pair[0])]

    def _model(self, name: str) -> type[Model]:
        return self.roster.registry.entries[name].model

    def _selected_studies(self) -> list[tuple[str, Study]]:
        selection, everyone = self.request.selection, self.roster.registry.entries
        # With no models named, a study may also belong to a model that has no row of its own.
        owners = self.roster.models if selection.models else everyone
        declared = [(name, study) for name in owners for study in self._model(name).studies]
        if selection.studies is None:
            return [] if selection.sweep else declared
        known = {study.name: name for name in reversed(everyone) for study in self._model(name).studies}
        names = [resolve(name, known, "study") for name in selection.studies]
        for name in names:
            if not any(study.name == name for _, study in declared):
                raise GtbenchError(f"the study {name} belongs to {known[name]}; add that to --models")
        return [(owner, study) for owner, study in declared if study.name in names]

    def _conditions(self, name: str, dataset: str, split: str, training: Training) -> Conditions:
        source, overrides = self.roster.datasets[dataset], self.protocol.overrides
        return Conditions.of(
            training,
            model=name,
            revision=self.roster.registry.entries[name].revision,
            graph=source.content_hash,
            official=source.official_hash if split == "given" else "",
            split=split,
            fixed_split=overrides.fixed_split,
            metric=overrides.metric or source.metric,
        )

    def _unscaled(self, model: type[Model], dataset: str) -> dict[str, Any]:
        """Where rows cannot be scaled, no record may say that they were."""
        scales = "features" not in settings_of(type(model.starts[0])) or self.roster.datasets[dataset].rows_scale
        return {} if scales or model.starts[0]._values()["features"] not in ("raw", "row") else {"features": "raw"}

    def _main_cell(self, name: str, dataset: str, split: str) -> Cell:
        model, protocol = self._model(name), self.protocol
        budget, bounds = protocol.budget(split), protocol.bounds_for(split)
        asked = fixed_fields(protocol, model)
        fixed = asked | self._unscaled(model, dataset)
        try:
            search = Search.of(model.starts, bounds, fixed)
        except GtbenchError as error:
            raise GtbenchError(f"{name}: {error}") from None
        notes = bound_notes(self.roster.registry.entries[name], search, bounds, fixed)
        notes += ["Rows are not scaled, which these features do not allow"] * any(
            asked[key] != fixed[key] for key in asked
        )
        if footnote := model.footnote(search.starts[0], self.roster.datasets[dataset].describe().nodes or 0):
            notes.append(footnote)
        cell = Cell(self._conditions(name, dataset, split, protocol.training), dataset, budget.runs, notes=tuple(notes))
        if budget.trials == 0:
            return replace(cell, config=search.starts[0]._values())
        self.searches[key := digest([search.content_hash, msgspec.to_builtins(protocol.tuner)])] = search
        return replace(cell, trials=budget.trials, search=key, cohort=protocol.tuner.cohort)

    def _study_cells(
        self, name: str, study: Study, dataset: str, split: str, runs: int | None, tuned: Progress | None
    ) -> list[Cell]:
        model, protocol = self._model(name), self.protocol
        base: BareConfig | None = model.authors_settings(dataset, split)
        if tuned is not None:
            base = None if tuned.config is None else model.starts[0]._with(tuned.config)
        elif not study.as_published:
            base = clamped(base or model.starts[0], protocol.bounds_for(split))
        elif base is None:
            if self.request.selection.studies:
                notice(f"{name} has no published settings for {dataset}, {split}")
            return []
        self.studies[name, study.name] = study
        training = Training(*study.as_published) if study.as_published else protocol.training
        runs = self.request.overrides.runs or runs or protocol.budget(split).runs
        cell = Cell(self._conditions(name, dataset, split, training), dataset, runs, study=study.name)
        # Until the base is tuned, a starting point stands in for it, so that a bad variant is told before any training.
        unscaled, cells = self._unscaled(model, dataset), []
        start = (base or model.starts[0])._with(fixed_fields(protocol, model) | unscaled)
        for label, changes in study.variants.items():
            try:
                config = start._with(dict(changes(start) if callable(changes) else changes))
            except GtbenchError as error:
                raise GtbenchError(f"the study {study.name}, variant '{label}': {error}") from None
            if config != config._with(unscaled):
                self.unfit_variants.add(f"{dataset}'s rows cannot be scaled, so '{label}' of {study.name} is left out")
                continue
            known = {"config": config._values(), "reference": config == start} if base else {}
            cells.append(replace(cell, variant=str(label), tuned_base=tuned is not None, **known))
        return cells


def make_plan(request: Request) -> Plan:
    roster = roster_of(request.selection, request.profile)
    protocol = settled_protocol(request, roster)
    plan = Plan(request, protocol, roster, request.paths.open_store(protocol.label))
    roster.registry.adopt(plan.store.index.models)
    plan.lay_out(plan.store.standing(request.retry_failed))
    for reason in sorted(plan.unfit_variants):
        notice(reason)
    return plan


def settled_protocol(request: Request, roster: Roster) -> Protocol:
    """One protocol for all spellings: `--set` in its fields' own names and types, and no idle `--metric`."""
    configs = {name: type(entry.model.starts[0]) for name, entry in roster.models.items()}
    values: dict[str, Value] = {}
    for typed, value in request.overrides.set.items():
        name = resolve(typed, [name for config in configs.values() for name in settings_of(config)], "field")
        owner = next(owner for owner, config in configs.items() if name in settings_of(config))
        try:
            value = typed_value(configs[owner], name, value)
        except GtbenchError as error:
            raise GtbenchError(f"{owner}: {error}") from None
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
