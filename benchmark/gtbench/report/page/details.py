"""What the page alone needs: each cell's details, and small pictures."""

import base64
import gzip
import json
import shlex
from collections.abc import Iterator
from typing import Any

import pandas as pd

from gtbench.analysis.comparisons import mean_score
from gtbench.analysis.gaps import reason_for
from gtbench.analysis.published import figures_for
from gtbench.analysis.results import CellResult, Results, Row
from gtbench.protocol.profile import DEFAULT, profile_names
from gtbench.report.markup import plain_text
from gtbench.report.tables.formats import Entry, Table


class Details:
    """Numbers the cells that the page shows, and packs what it reveals of them."""

    def __init__(self, results: Results, tables: list[Table]) -> None:
        entries = (entry for table in tables for group in table.groups for row in group for entry in row)
        cells = dict.fromkeys(entry.cell for entry in entries if entry.cell)
        self._results, self.numbers = results, {cell: number for number, cell in enumerate(cells)}
        text = json.dumps(list(map(self._of, cells)), separators=(",", ":"))
        self.packed = base64.b64encode(gzip.compress(text.encode(), mtime=0)).decode()

    def _of(self, cell: CellResult) -> dict[str, Any]:
        results, metric = self._results, cell.metric
        study = results.studies.get((cell.model, cell.study))
        variant = f", {cell.variant}" if study else ""
        runs = _rows(cell.finished, "run", f"val_{metric}", f"test_{metric}", "epochs", "seconds")
        configs = list(map(json.loads, cell.trials["config"]))
        varied = [name for config in configs[:1] for name in config if len({one.get(name) for one in configs}) > 1]
        trials = _rows(cell.trials, "run", "trial", "status", "chosen", "objective")
        return {
            "title": plain_text(
                f"{results.models[cell.model].display}{variant} on {results.title(cell.dataset)}, {cell.split} split"
            ),
            "published": _published(results, cell),
            "commands": _commands(results, cell),
            "lines": [
                *(
                    f"{kind.title()} {number} failed: {error}"
                    for kind, fits in (("trial", cell.trials), ("run", cell.runs))
                    for number, status, error in _rows(fits, kind, "status", "error")
                    if status == "failed"
                ),
            ],
            "runs": [
                [int(run), f"{val:.2f}", f"{test:.2f}", *(("", "") if pd.isna(epochs) else (int(epochs), time))]
                for run, val, test, epochs, time in runs
            ],
            "settings": [[_words(name), _short(value)] for name, value in cell.settings.items()],
            "varied": list(map(_words, varied)),
            "trials": [
                ["all" if pd.isna(run) else int(run), int(number), "chosen" if chosen else status]
                + ["" if status == "failed" else f"{objective:.2f}"]
                + [_short(config.get(name)) for name in varied]
                for (run, number, status, chosen, objective), config in zip(trials, configs, strict=True)
            ],
        }


def _published(results: Results, cell: CellResult) -> list[tuple[str, str]]:
    """For each published score, its source and a line about it."""
    row, lines = Row(cell.model, "", cell.study), []
    if cell.status == "complete" and (not cell.study or results.studies[cell.model, cell.study].as_published):
        for figure in figures_for(results, row, cell.dataset, cell.split):
            line = f"Ours is {mean_score(cell):.2f}, and the published score is {figure.mean:.2f} ({figure.source})."
            lines.append(
                (figure.source, f"{line} {reason_for(results, row, cell.dataset, cell.split, figure)}".strip())
            )
    return lines


def _commands(results: Results, cell: CellResult) -> list[tuple[str, str]]:
    model, flags, profile = results.models[cell.model], results.protocol.overrides, results.protocol.profile
    if model.external or profile not in profile_names():
        return []
    words = ["--models", cell.model if model.builtin or not model.source else f"{model.source}:{cell.model}"]
    words += ["--datasets", cell.dataset if results.datasets[cell.dataset].builtin else "PATH", "--splits", cell.split]
    words += [] if profile == DEFAULT else ["--profile", profile]
    for name in ("trials", "metric"):
        words += [] if getattr(flags, name) is None else [f"--{name}", str(getattr(flags, name))]
    words += ["--fixed-split"] if flags.fixed_split else []
    words += ["--set", *(f"{name}={value}" for name, value in flags.set.items())] if flags.set else []
    line, studies = shlex.join(words), shlex.join(["--studies", cell.study or "none"])
    commands = [("To train run 0 again, and compare", f"gtbench verify {line}" + (f" {studies}" if cell.study else ""))]
    if not cell.study.startswith(("sweep_", "perturb_")):
        commands.append(
            ("To tune and train it afresh, with today's search", f"gtbench {line} {studies} --results fresh")
        )
    return commands


def _rows(frame: pd.DataFrame, *columns: str) -> Iterator[tuple[Any, ...]]:
    """Many times faster than pandas' own way, for a few rows."""
    return zip(*(frame[name].tolist() for name in columns), strict=True)


def _words(field: str) -> str:
    return " ".join({"lr": "learning rate"}.get(word, word) for word in field.split("_"))


def _short(value: object) -> object:
    return f"{value:.3g}" if isinstance(value, float) else value


def bodies(table: Table) -> list[tuple[bool, list[list[list[Entry]]]]]:
    """Neighbouring groups of rows that are sorted together, and whether they are sorted at all."""
    found: list[tuple[bool, list[list[list[Entry]]]]] = []
    for index, group in enumerate(table.groups):
        sortable = index not in table.summaries
        if group and found and sortable and found[-1][0]:
            found[-1][1].append(group)
        elif group:
            found.append((sortable, [group]))
    return found
