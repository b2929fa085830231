"""Chooses the built-in models' starts, by one procedure for all. docs/models.md describes it.

python tools/choose_starts.py [MODEL…]    trains what starts/scores.csv lacks, and prints each model's starts

Several processes may run at once, on different models. The candidates need the release RELEASE in git's history.
"""

import argparse
import io
import json
import subprocess
import time
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from msgspec.structs import replace

from gtbench._files import builtin_names, replacing
from gtbench._messages import GtbenchError
from gtbench.data.cache import data_folder
from gtbench.data.catalog import registered_datasets
from gtbench.data.graph import GraphData
from gtbench.data.splits import evaluation_split
from gtbench.model.config import BareConfig, settings_of
from gtbench.model.registry import Registered, Registry
from gtbench.protocol.profile import load_profile
from gtbench.runner.process import prepare_process
from gtbench.runner.search import clamped
from gtbench.runner.trainer import Trainer, build

FOLDER = Path(__file__).with_name("starts")
SCORES = FOLDER / "scores.csv"
RELEASE = "54eabb9"
PROTOCOL = load_profile("next").protocol()
TRAINING = PROTOCOL.training
# A sample has fewer nodes to learn from, and most of its cost would be fits that crawl on to the limit.
SAMPLE_TRAINING = replace(TRAINING, epochs=300)
CANDIDATES, FINALISTS, STARTS = 12, 7, 5
SEED = 100  # of samples, splits and fits; no table's run has it

# The release's cells by regime. Each regime gives one winner in turn.
FEW_LABELS = [
    ["acm sparse", "citeseer sparse", "citeseer given", "cora given", "pubmed given"],
    ["blogcatalog sparse", "uai2010 sparse", "flickr sparse"],
    ["photo sparse", "computer sparse"],
]
MANY_LABELS = [
    ["minesweeper given", "tolokers given"],
    ["blogcatalog dense", "uai2010 dense", "flickr dense"],
    ["photo dense", "computer dense", "acm dense", "citeseer dense"],
    ["chameleon given", "squirrel given"],
]


@dataclass(frozen=True)
class Column:
    """A graph, or a sample of `nodes` of its nodes, and a split of it."""

    dataset: str
    split: str
    nodes: int | None = None

    @property
    def name(self) -> str:
        return f"{self.dataset} {self.split}" + (f" of {self.nodes}" if self.nodes else "")


# A sample keeps about the sparse split's number of training nodes, or the dense split's two to each validation node.
FEW, MANY = "12-60-28", "64-35-1"
FIRST_ROUND = [
    Column("citeseer", "given"),
    Column("blogcatalog", FEW, 1200),
    Column("computer", MANY, 800),
    Column("minesweeper", "given"),  # whole, since depth pays only with many labels
]
SECOND_ROUND = [
    Column("flickr", MANY, 700),
    Column("photo", FEW, 1000),
    Column("tolokers", MANY, 1000),
    Column("chameleon", "given"),
    Column("uai2010", FEW, 1200),
    Column("cora", "given"),
]
COLUMNS = FIRST_ROUND + SECOND_ROUND


def changes_of(config: BareConfig) -> dict[str, Any]:
    defaults = type(config)()._values()
    return {name: value for name, value in config._values().items() if value != defaults[name]}


def is_searched(config: BareConfig) -> bool:
    """Whether a search could draw it."""
    changes = changes_of(config)
    return all(
        declared.searches(getattr(config, name)) if declared.choices or declared.between else name not in changes
        for name, declared in settings_of(type(config)).items()
    )


@cache
def recorded_trials() -> pd.DataFrame:
    text = subprocess.check_output(["git", "show", f"{RELEASE}:reports/trials.csv"], cwd=FOLDER)
    trials = pd.read_csv(io.BytesIO(text), usecols=["model", "dataset", "split", "trial", "objective", "config"])
    return trials.assign(cell=trials.dataset + " " + trials.split)


def restored(default: BareConfig, recorded: dict[str, Any], split: str) -> BareConfig:
    """A recorded trial to two digits. A value that a bound may have cut is the default again, or else a choice."""
    bounds, values = PROTOCOL.bounds_for(split), {}
    for name, value in recorded.items():
        declared, original = settings_of(type(default))[name], getattr(default, name)
        if declared.role in bounds:
            options = (original, value, *(declared.choices or ()))
            cut = [one for one in options if bounds[declared.role].clamp(one) == value]
            value = next(one for one in cut if one == original or declared.searches(one))
        values[name] = float(f"{value:.2g}") if isinstance(value, float) and value != original else value
    return default._with(values)


def winners(trials: pd.DataFrame) -> Iterator[tuple[bool, pd.DataFrame]]:
    """Each cell's draws, best first, and whether it has few labels.

    The regimes take turns, and each gives first the cell where drawing gained most over the release's starts.
    """
    starts, draws = trials[trials.trial < 3], trials[trials.trial >= 3]
    gains = draws.groupby("cell").objective.max() - starts.groupby("cell").objective.max()
    regimes = [regime for pair in zip_longest(FEW_LABELS, MANY_LABELS) for regime in pair if regime]
    for turn in range(max(map(len, regimes))):
        for regime in regimes:
            for cell in gains[regime].sort_values(ascending=False, kind="stable").index[turn : turn + 1]:
                ranked = draws[draws.cell == cell].sort_values("objective", ascending=False, kind="stable")
                yield regime in FEW_LABELS, ranked


def candidates(name: str, default: BareConfig) -> dict[BareConfig, str]:
    """With their sources. The first is the authors' most typical setting."""
    listed = tomllib.loads((FOLDER / "published.toml").read_text(encoding="utf-8"))[name]
    trials = recorded_trials().query("model == @name")

    def configs(rows: pd.DataFrame, remedy: dict[str, Any]) -> Iterator[BareConfig]:
        for config, split in zip(rows.config, rows.split, strict=True):
            yield restored(default, json.loads(config), split)._with(listed.get("always", {}) | remedy)

    found = {default._with(listed["typical"]): "typical"}
    for changes in listed.get("others", ()):
        found.setdefault(default._with(changes), "published or remedy")
    if outside := [config for config in found if not is_searched(config)]:
        raise GtbenchError(f"{name}: the search cannot reach {changes_of(outside[0])}")
    for config in configs(trials.query("cell == 'acm sparse' and trial < 3"), {}):
        found.setdefault(config, "earlier start")
    for has_few_labels, draws in winners(trials):
        remedy = listed.get("few_labels", {}) if has_few_labels else {}
        for config in islice(filter(is_searched, configs(draws, remedy)), 1):
            found.setdefault(config, f"winner on {draws.cell.iloc[0]}")
    return dict(islice(found.items(), CANDIDATES))


@cache
def graph_of(column: Column) -> GraphData:
    data = registered_datasets()[column.dataset].graph_for(column.split)
    if column.nodes is None:
        return data
    # In proportion to degree, which keeps far more of each node's edges than a uniform sample.
    weights = data.adjacency.sum(axis=1).astype(float)
    nodes = np.random.RandomState(SEED).choice(len(weights), column.nodes, False, weights / weights.sum())
    edges = np.stack(data.adjacency[nodes][:, nodes].nonzero(), axis=1)
    return GraphData.build(data.features[nodes], edges, data.labels[nodes])


def validation_score(entry: Registered, config: BareConfig, column: Column) -> float:
    """In percent, at the kept epoch. A fit that diverges scores 0."""
    data, metric = graph_of(column), registered_datasets()[column.dataset].metric
    split, config = evaluation_split(data, column.split, SEED), clamped(config, PROTOCOL.bounds_for(column.split))
    with entry.active() as model_class:
        model = build(model_class, config, data, split.train, SEED, revision=entry.revision)
        rules = SAMPLE_TRAINING if column.nodes else TRAINING
        trainer = Trainer(model, split.validation, data.labels[split.validation], metric, rules)
        try:
            return round(100 * trainer.train().merit.score, 1)
        except GtbenchError as error:
            if "diverged" not in str(error):
                raise
            return 0.0


def shortfall(scores: pd.DataFrame, chosen: list[str]) -> tuple[float, float]:
    """How far the best of `chosen` stays below each column's best, as a mean square; then their mean, for ties."""
    gaps = scores.max() - scores.loc[chosen]
    return round((gaps.min() ** 2).mean(), 6), (gaps**2).to_numpy().mean()


def cover(scores: pd.DataFrame, count: int) -> list[str]:
    """`count` of the rows, chosen greedily: the default, then what adds most to it and to the typical first row.

    They are returned in the order in which they add most.
    """

    def extended(chosen: list[str], pool: list[str]) -> list[str]:
        return [
            *chosen,
            min((row for row in pool if row not in chosen), key=lambda row: shortfall(scores, [*chosen, row])),
        ]

    rows = list(scores.index)
    ordered = extended([], rows)
    members = list(dict.fromkeys([*ordered, rows[0]]))
    while len(members) < count:
        members = extended(members, rows)
    while len(ordered) < count:
        ordered = extended(ordered, members)
    return ordered


def finalists(scores: pd.DataFrame) -> list[str]:
    """The first round's cover, and the best all-rounders among the rest, in the table's order."""
    first = scores[[column.name for column in FIRST_ROUND]]
    all_rounders = sorted(first.index, key=lambda row: shortfall(first, [row]))
    kept = list(dict.fromkeys([*cover(first, STARTS), *all_rounders]))[:FINALISTS]
    return [row for row in scores.index if row in kept]


def choose(scores: pd.DataFrame) -> list[dict[str, Any]]:
    """A model's starts, as changes to its defaults. `scores` has its candidates' settings as the index."""
    columns = [column.name for column in COLUMNS]
    return [json.loads(row) for row in cover(scores.loc[finalists(scores), columns], STARTS)]


def read_scores(name: str) -> pd.DataFrame:
    return pd.read_csv(SCORES).query("model == @name").set_index("settings")


def write_scores(name: str, scores: pd.DataFrame) -> None:
    with FileLock(data_folder() / "starts.lock"):
        others = pd.read_csv(SCORES).query("model != @name")
        table = pd.concat([others, scores.reset_index()])[[*scores.columns, "settings"]]
        table = table.sort_values("model", key=lambda names: names.map(builtin_names()["models"].index), kind="stable")
        with replacing(SCORES) as partial:
            table.to_csv(partial, index=False, lineterminator="\n")


def complete_scores(entry: Registered, columns: list[Column]) -> pd.DataFrame:
    """Scores are kept while a candidate's settings and its model's revision stay the same."""
    default, revision = type(entry.model.starts[0])(), int(entry.revision)
    sources = candidates(entry.name, default)
    configs = {json.dumps(changes_of(config)): config for config in sources}
    header = ["model", "revision", "source", *(column.name for column in COLUMNS)]
    scores = read_scores(entry.name).query("revision == @revision")
    scores = scores.reindex(pd.Index(configs, name="settings"), columns=header)
    scores = scores.assign(model=entry.name, revision=revision, source=list(sources.values()))
    for column in columns:
        rows, started = list(configs) if column in FIRST_ROUND else finalists(scores), time.process_time()
        scores[column.name] = scores.loc[rows, column.name]  # less the former finalists
        if lacking := [row for row in rows if pd.isna(scores.at[row, column.name])]:
            for row in lacking:
                scores.at[row, column.name] = validation_score(entry, configs[row], column)
                write_scores(entry.name, scores)
            print(f"{entry.name} on {column.name}: {time.process_time() - started:.0f} s", flush=True)
    write_scores(entry.name, scores)
    return scores


def main() -> None:
    names = [name for name in builtin_names()["models"] if name in load_profile("next").models]
    parser = argparse.ArgumentParser(description="Choose the built-in models' starts.")
    parser.add_argument("models", nargs="*", default=names, metavar="MODEL")
    parser.add_argument("--columns", type=int, default=len(COLUMNS), metavar="N", help="stop after the first N")
    arguments, registry = parser.parse_args(), Registry.discover()
    if unknown := [name for name in arguments.models if name not in names]:
        parser.error(f"{unknown[0]} is not one of {', '.join(names)}")
    prepare_process()
    torch.set_flush_denormal(True)
    for name in arguments.models:
        scores = complete_scores(registry.entries[name], COLUMNS[: arguments.columns])
        if arguments.columns >= len(COLUMNS):
            print(name, *choose(scores), sep="\n    ", flush=True)


if __name__ == "__main__":
    main()
