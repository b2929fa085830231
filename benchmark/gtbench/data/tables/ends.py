"""Which two columns of the edges table are an edge's ends. Where whole numbers could be either, it asks."""

import re

import numpy as np
import pyarrow as pa

from gtbench._messages import GtbenchError, notice
from gtbench.data.tables.ids import numbers_of
from gtbench.data.tables.numbers import readings_of
from gtbench.data.tables.roles import Layout, plain
from gtbench.data.tables.table import Table

ADVICE = "name source and target under [columns] in a dataset TOML file, or give their numbers, counted from 1"
_NO_END = re.compile(r"(edge|link|row|e)?(id|idx|index|no|number|key)?|unnamed\d+|w|weights?|type|time(stamp)?|date")
_MOST_COLUMNS = 20


def named_ends(header: list[str], layout: Layout) -> list[int]:
    roles = [role for role in ("source", "target") if type(layout.columns.get(role)) is not int]
    return [at for role in roles if (at := layout.position(header, role)) is not None]


def ends_of(table: Table, heading: list[str], layout: Layout, ids: pa.Array) -> list[int]:
    declared = [layout.columns.get(role) for role in ("source", "target")]
    if numbered := [at - 1 for at in declared if type(at) is int]:
        if len(set(numbered)) != 2 or min(numbered) < 0:
            raise GtbenchError("under [columns], source and target must be two names, or two numbers from 1")
        return numbered
    named = named_ends(table.header or [], layout)
    if any(declared) and len(named) != 2:
        raise GtbenchError(f"{table.path} has no header with the columns that the dataset's TOML file names")
    may_be_times = not any(declared) and {"start", "end"} & {plain(heading[at]) for at in named}
    if len(named) == 2 and not may_be_times:
        return named
    width = min(int(np.median(table.lengths)), _MOST_COLUMNS)
    names = heading if len(heading) >= table.lengths[0] else []
    if width <= 2:
        return [0, 1]
    columns = {
        at: numbers_of(table.column(at), ids)
        for at in range(width)
        if not (names and _NO_END.fullmatch(plain(names[at])))
    }
    # A few unknown ids are an error in an end, and no reason to take another column for it.
    likely = [at for at, numbers in columns.items() if (numbers >= 0).mean() > 0.9]
    if len(named) == 2 and len(others := [at for at in likely if at not in named]) < 2:
        return named
    if len(named) == 2 and set(named) <= set(likely):
        raise _question(table, names, [*others[:2], *named])
    if len(columns) < 2:
        raise GtbenchError(f"{table.path}: its header does not show which columns are an edge's ends; {ADVICE}")
    ends = likely[:2] if len(likely) >= 2 else list(columns)[:2]
    if not names and ends != [0, 1] and (columns[1] >= 0).mean() > 0.5 and ends[0] == 0:
        ends = [0, 1]  # its unknown ids are then told
    if len(likely) > 2 and _may_lead([columns[at] for at in likely[:3]], _counts_up(table.column(likely[0]))):
        raise _question(table, names, likely[:3])
    if names or ends != [0, 1]:
        first, second = _titles(names, ends)
        notice(f"{table.path}: {first} and {second} are taken for an edge's ends. If they are not, {ADVICE}")
    return ends


def _may_lead(columns: list[np.ndarray], is_counter: bool) -> bool:
    """Whether the first looks like a weight or a counter, and the two after it like ends."""
    (first, second, third), (own, *others) = columns, [len(np.unique(column)) for column in columns]
    if 2 * others[1] <= max(own, others[0]) and 2 * own > min(others):
        return False
    has_loops = (first == second).any() and not (second == third).any()
    return 2 * own <= min(others) or is_counter or bool(has_loops)


def _counts_up(texts: pa.Array) -> bool:
    """Nearly always: pandas' index starts again where frames were joined."""
    numbers = readings_of(texts.slice(0, 10_000))["."]
    return len(numbers) > 5 and (np.diff(numbers) == 1).mean() > 0.8


def _titles(names: list[str], positions: list[int]) -> list[str]:
    return [names[at] if names else f"column {at + 1}" for at in positions]


def _question(table: Table, names: list[str], positions: list[int]) -> GtbenchError:
    titles = ", ".join(_titles(names, positions))
    return GtbenchError(
        f"{table.path}: {titles} all hold ids. Which two are an edge's source and target? To say, {ADVICE}"
    )
