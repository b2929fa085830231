"""The plan: every cell that the options ask for, in the profile's order."""

import re
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from gtbench._messages import GtbenchError, notice
from gtbench._names import find, resolve
from gtbench.contract.config import Config, settings_of
from gtbench.contract.model import Model
from gtbench.contract.study import Study
from gtbench.experiment.options import Options
from gtbench.experiment.profile import Block, Bound
from gtbench.experiment.search import Search, clamped
from gtbench.experiment.selection import Selection, select
from gtbench.records.cell import Cell, Conditions
from gtbench.records.manifest import Manifest

# The usual names of a width, for marking a model whose own is not declared with `width()` and escapes the cap.
_WIDTH_NAMES = re.compile("hid|width|dim|channels")


@dataclass
class Plan:
    options: Options
    selection: Selection
    cells: list[Cell] = field(default_factory=list)
    searches: dict[str, Search] = field(default_factory=dict)  # by hash
    studies: dict[tuple[str, str], Study] = field(default_factory=dict)  # by model and name

    def manifest(self) -> Manifest:
        options, selection, profile = self.options, self.selection, self.options.loaded_profile
        columns = [] if options.datasets else profile.datasets + profile.on_request
        entries: dict[tuple[str, ...], Any] = {("latest",): options.label}
        entries["protocol", options.label] = {
            **options.protocol(),
            "description": profile.description,
            "focus": profile.focus,
            "bounds": list(dict.fromkeys(bound.note for bound in profile.bounds.values() if bound.note)),
        }
        if columns:
            entries["columns", options.label] = {
                name: selection.known_datasets[name].describe(load=False) for name in columns
            }
        # Every loaded model, so that an edited one's old cells stop being current even where it is not selected.
        entries |= {("model", name): entry.describe() for name, entry in selection.registry.entries.items()}
        entries |= {("dataset", name): dataset.describe() for name, dataset in selection.datasets.items()}
        for (model, name), study in self.studies.items():
            entries["study", model, name] = {
                "title": study.title or name,
                "as_published": bool(study._as_published),
                "caveat": study._caveat,
            }
        for cell in self.cells:
            key = ("cell", options.label, cell.model, cell.dataset, cell.split, cell.study)
            entries.setdefault(key, []).append(cell.to_json())
        return Manifest(entries)


def make_plan(options: Options) -> Plan:
    plan = Plan(options, select(options))
    selection, blocks = plan.selection, options.loaded_profile.blocks
    models = {name: entry.model for name, entry in selection.registry.entries.items()}
    require_known_fields(options, selection)
    pairs = [(dataset, split) for dataset, splits in selection.splits.items() for split in splits]
    ranked = []
    for (dataset, split), name in product(pairs, selection.models):
        block = _block_of(blocks, name, dataset, split)
        ranked.append((blocks.index(block) if block else -1, _main_cell(plan, models[name], dataset, split)))
    for name, study in _selected_studies(plan, models):
        listed = any(study.name in block.studies and name in block.models for block in blocks)
        for dataset, split in pairs:
            block = _block_of(blocks, name, dataset, split, study.name)
            # A profile's studies run where it lists them. A study named with its datasets, or unlisted, runs on those.
            unasked = block is not None and selection.datasets[dataset].builtin
            if unasked or (options.studies and (options.datasets or not listed)):
                cells = _study_cells(plan, models[name], study, dataset, split, block.runs if block else None)
                ranked += [(blocks.index(block) if block else len(blocks), cell) for cell in cells]
    plan.cells = [cell for _, cell in sorted(ranked, key=lambda pair: pair[0])]
    return plan


def _block_of(blocks: list[Block], model: str, dataset: str, split: str, study: str = "") -> Block | None:
    for block in blocks:
        covers = model in block.models and split in block.splits and dataset in (block.datasets or [dataset])
        if covers and study in (block.studies or [""]):
            return block
    return None


def _selected_studies(plan: Plan, models: dict[str, type[Model]]) -> list[tuple[str, Study]]:
    options = plan.options
    # With no models named, a study may also belong to a model that has no row of its own.
    owners = plan.selection.models if options.models else models
    declared = [(name, study) for name in owners for study in models[name].studies]
    if options.studies is None:
        return declared
    known = [study.name for model in models.values() for study in model.studies]
    names = [resolve(name, known, "study") for name in options.studies]
    for name in names:
        if not any(study.name == name for _, study in declared):
            owner = next(key for key, model in models.items() if any(study.name == name for study in model.studies))
            raise GtbenchError(f"the study {name} belongs to {owner}; add that to --models")
    return [(owner, study) for owner, study in declared if study.name in names]


def _conditions(plan: Plan, model: type[Model], dataset: str, split: str, limits: tuple[int, int] | None) -> Conditions:
    options, profile = plan.options, plan.options.loaded_profile
    revision, graph = (
        plan.selection.registry.entries[model.name].revision,
        plan.selection.datasets[dataset].content_hash,
    )
    epochs, patience = limits or (profile.epochs, profile.patience)
    return Conditions(model.name, revision, graph, split, options.fixed_split, options.metric, epochs, patience)


def require_known_fields(options: Options, selection: Selection) -> None:
    fields = [name for entry in selection.models.values() for name in settings_of(type(entry.model.starts[0]))]
    for name in options.set:
        resolve(name, fields, "field")


def fixed_fields(options: Options, model: type[Model]) -> dict[str, Any]:
    known = settings_of(type(model.starts[0]))
    return {name: value for typed, value in options.set.items() if (name := find(typed, known))}


def _main_cell(plan: Plan, model: type[Model], dataset: str, split: str) -> Cell:
    options, profile = plan.options, plan.options.loaded_profile
    budget, bounds = profile.budgets[split], profile.bounds_for(split, model.family)
    try:
        fixed = fixed_fields(options, model)
        search = Search.of(list(model.starts), bounds, fixed, profile.startup_trials, profile.prune_after)
    except GtbenchError as error:
        raise GtbenchError(f"{model.name}: {error}") from None
    notes = _notes(model.starts[0], search, bounds, fixed)
    if footnote := model._footnote(search.starts[0], plan.selection.datasets[dataset].describe()["nodes"]):
        notes.append(footnote)
    conditions, runs = _conditions(plan, model, dataset, split, None), options.runs or budget.runs
    trials = budget.trials if options.trials is None else options.trials
    if trials == 0:
        return Cell(conditions, dataset, runs, config=search.starts[0]._values(), notes=notes)
    plan.searches[search.content_hash] = search
    return Cell(conditions, dataset, runs, trials, search.content_hash, len(search.starts), notes=notes)


def _notes(authors: Config, search: Search, bounds: dict[str, Bound], fixed: dict[str, Any]) -> list[str]:
    """Where the profile changes the authors' settings, and where a model escapes the cap on width."""
    notes = []
    for name, declared in settings_of(type(authors)).items():
        if declared.role in bounds and name not in fixed and getattr(search.starts[0], name) != getattr(authors, name):
            notes.append(bounds[declared.role].note)
        if "width" in bounds and (declared.role == "width" or _WIDTH_NAMES.search(name)):
            searched = search.space.get(name)
            values = [getattr(start, name) for start in search.starts]
            values += (searched.choices or searched.between or ()) if searched else ()
            if any(type(value) is int and value > bounds["width"].high for value in values):
                notes.append(f"wider than the cap of {bounds['width'].high} that binds the other models")
    return [note[0].upper() + note[1:] for note in dict.fromkeys(notes) if note]


def _study_cells(
    plan: Plan, model: type[Model], study: Study, dataset: str, split: str, runs: int | None
) -> list[Cell]:
    options, profile = plan.options, plan.options.loaded_profile
    base = model._published(dataset, split)
    if study._as_published and base is None:
        if options.studies:
            notice(f"{model.name} has no published settings for {dataset}, {split}")
        return []
    if not study._as_published:
        base = clamped(base or model.starts[0], profile.bounds_for(split, model.family))
    assert base is not None
    base = base._with(fixed_fields(options, model))
    plan.studies[model.name, study.name] = study
    conditions = _conditions(plan, model, dataset, split, study._as_published)
    cells = []
    for label, changes in study.variants.items():
        try:
            config = base._with(dict(changes(base) if callable(changes) else changes))
        except GtbenchError as error:
            raise GtbenchError(f"the study {study.name}, variant '{label}': {error}") from None
        cells.append(
            Cell(
                conditions,
                dataset,
                options.runs or runs or profile.budgets[split].runs,
                config=config._values(),
                study=study.name,
                variant=str(label),
                reference=config == base,
            )
        )
    return cells
