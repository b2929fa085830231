"""A study's results: each variant against its baseline, and what the variants and the baseline are."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from gtbench._messages import plural
from gtbench.analysis import statistics
from gtbench.analysis.results import CellResult, Results
from gtbench.analysis.statistics import Estimate
from gtbench.report.markup import authored
from gtbench.report.tables.formats import file_name
from gtbench.report.tables.width_cap import is_width_cap

_OTHER_FIGURES = ("margin", "ranks", "cost", "versus_paper", "leaderboard")
_EFFECTS = {1: "better", -1: "worse"}


@dataclass(frozen=True)
class StudyResult:
    """One study on one kind of split."""

    name: str  # of its files
    title: str
    caveat: str
    meanings: dict[str, str]
    split: str
    cells: dict[str, dict[str, CellResult]]  # by dataset and variant
    distinct: list[str]  # the datasets that are pooled

    @property
    def file(self) -> str:
        return f"{file_name(self.name)}_{self.split}"

    @property
    def model(self) -> str:
        return self.baseline(next(iter(self.cells))).model

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(variant for cells in self.cells.values() for variant in cells))

    @property
    def has_runs(self) -> bool:
        return any(len(cell.runs) for cells in self.cells.values() for cell in cells.values())

    def baseline(self, dataset: str) -> CellResult:
        """The variant that changes nothing; the first, if each changes something."""
        cells = list(self.cells[dataset].values())
        return next((cell for cell in cells if cell.reference), cells[0])

    def is_baseline(self, variant: str) -> bool:
        return all(self.baseline(dataset).variant == variant for dataset in self.cells)

    def effect(self, dataset: str, variant: str) -> Estimate | None:
        return self._effects[dataset].get(variant)

    @cached_property
    def _effects(self) -> dict[str, dict[str, Estimate]]:
        found = {}
        for dataset, cells in self.cells.items():
            baseline = self.baseline(dataset)
            complete = {name: cell for name, cell in cells.items() if {cell.status, baseline.status} == {"complete"}}
            effects = {name: statistics.paired(cell.pairable, baseline.pairable) for name, cell in complete.items()}
            others = {name: effect for name, effect in effects.items() if name != baseline.variant}
            found[dataset] = effects | statistics.corrected(others)
        return found

    def graphs(self, variant: str) -> list[Estimate]:
        return [effect for dataset in self.distinct if (effect := self.effect(dataset, variant))]

    @cached_property
    def pooled(self) -> dict[str, Estimate]:
        """Empty if the graphs have different baselines, as a sweep of a tuned field has."""
        if not any(map(self.is_baseline, self.variants)):
            return {}
        found = {name: self.graphs(name) for name in self.variants if not self.is_baseline(name)}
        return statistics.corrected({name: statistics.pooled(effects) for name, effects in found.items() if effects})

    @property
    def pools_several(self) -> bool:
        return any(len(self.graphs(variant)) > 1 for variant in self.pooled)

    @cached_property
    def field(self) -> str | None:
        """The one numeric field that it varies, if so, with one value for all the runs of a cell.

        Two named variants, such as on and off, are no curve.
        """
        found = set[str]()
        for cells in self.cells.values():
            found.update(*(_changed(one, other) for one, other in combinations(cells.values(), 2)))
        if len(found) != 1:
            return None
        name = found.pop()
        values = [cell.settings.get(name) for cells in self.cells.values() for cell in cells.values() if cell.configs]
        labelled = len(self.variants) > 2 or all(variant.startswith(f"{name} = ") for variant in self.variants)
        return name if labelled and all(type(value) in (int, float) for value in values) else None

    @property
    def base(self) -> str:
        """A sentence that says what the variants start from."""
        if all(self.baseline(dataset).tuned_base for dataset in self.cells):
            return "The base is the tuned configuration, as in the main table."
        return (
            "The base is untuned: the authors' settings or else the model's default, under the profile's bounds. "
            "So its score is not the main table's."
        )

    @property
    def result(self) -> str:
        """In a sentence; empty until two variants are complete."""
        if not self.pooled:
            best = {
                dataset: max(effects, key=lambda name: effects[name].mean)
                for dataset, effects in self._effects.items()
                if len(effects) > 1
            }
            counts = {name: list(best.values()).count(name) for name in dict.fromkeys(best.values())}
            listed = ", ".join(f"‘{authored(name)}’ on {plural(count, 'graph')}" for name, count in counts.items())
            return listed and f"The highest mean is at {listed}."
        baseline = authored(next(filter(self.is_baseline, self.variants)))
        most = max(len(self.graphs(variant)) for variant in self.pooled)
        scope = f"Pooled over {most} graphs" if most > 1 else "On one graph"
        decided = [
            f"‘{authored(name)}’ is {_EFFECTS[one.sign]}, {one}" for name, one in self.pooled.items() if one.sign
        ]
        if decided:
            rest = "; the rest do not differ significantly" if len(decided) < len(self.pooled) else ""
            return f"{scope} and against ‘{baseline}’, {'; '.join(decided)}{rest}.{self._single_graphs}"
        name, largest = max(self.pooled.items(), key=lambda item: abs(item[1].mean))
        change = f"The largest change is {largest}, for ‘{authored(name)}’."
        return f"{scope}, no variant differs significantly from ‘{baseline}’. {change}{self._single_graphs}"

    @property
    def _single_graphs(self) -> str:
        """The stars in the table that the pooled verdict would seem to deny."""
        undecided = [name for name, one in self.pooled.items() if not one.sign]
        counts = {name: sum(bool(effect.sign) for effect in self.graphs(name)) for name in undecided}
        listed = [f"‘{authored(name)}’ differs on {plural(count, 'graph')}" for name, count in counts.items() if count]
        return f" Graph by graph, {', and '.join(listed)}." if listed else ""

    @property
    def definitions(self) -> list[str]:
        """The author's words for a variant, or else the fields that it changes."""
        lines = []
        for variant in self.variants:
            changes: dict[str, set[object]] = {}
            for dataset, cell in ((name, cells[variant]) for name, cells in self.cells.items() if variant in cells):
                for name in _changed(cell, self.baseline(dataset)):
                    changes.setdefault(name, set()).update(config[name] for config in cell.configs.values())
            fields = ", ".join(
                f"{name} = {_shown(*values)}" if len(values) == 1 else f"another {name}"
                for name, values in changes.items()
            )
            obvious = re.fullmatch(r"\w+ = \S+", variant)
            if meaning := authored(self.meanings.get(variant, "")) or ("" if obvious else fields):
                lines.append(f"‘{authored(variant)}’: {meaning.removesuffix('.')}.")
        return lines


def _changed(cell: CellResult, base: CellResult) -> list[str]:
    """The fields in which some run differs from the same run of `base`."""
    pairs = [(config, base.configs[run]) for run, config in cell.configs.items() if run in base.configs]
    return list(dict.fromkeys(name for own, other in pairs for name in own if own[name] != other.get(name)))


def _shown(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def study_results(results: Results) -> list[StudyResult]:
    found = []
    ablations = {
        key: info
        for key, info in results.studies.items()
        if not (info.as_published or info.perturbs or is_width_cap(results, *key))
    }
    for (model, study), info in ablations.items():
        # The first model with a study of this name keeps the plain name, unless that is another figure's.
        first = next(key for key in ablations if key[1] == study)
        name = f"{model}_{study}" if first != (model, study) or study in _OTHER_FIGURES else study
        words = (f"{results.models[model].display}: {authored(info.title)}", authored(info.caveat), info.meanings)
        for split in results.splits:
            cells: dict[str, dict[str, CellResult]] = {dataset: {} for dataset in results.columns(split)}
            for cell in results.cells:
                if (cell.model, cell.study, cell.split) == (model, study, split):
                    cells[cell.dataset][cell.variant] = cell
            if cells := {dataset: variants for dataset, variants in cells.items() if variants}:
                distinct = {results.same_as(dataset, split): dataset for dataset in reversed(cells)}
                found.append(
                    StudyResult(name, *words, split, cells, [one for one in cells if one in distinct.values()])
                )
    return found
