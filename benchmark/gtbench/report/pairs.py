"""What `compare` shows: a table, and a figure with a panel for each graph."""

import math

from gtbench._messages import plural
from gtbench.analysis.groups import Group
from gtbench.analysis.pairs import Pair
from gtbench.protocol.protocol import METRICS
from gtbench.report.figures.drawing import Picture, draw_estimate, label_rows, new_figure, panels_of, shortened
from gtbench.report.tables.formats import ROWS_A_PAGE, Entry, Table

_METHOD = (
    "Brackets and bars are 95% t intervals over the paired runs. They are not corrected for the number of groups, so "
    "take a single one as a lead. Local homophily is the share of a node's labelled neighbours that have its class; "
    "a node at a boundary is in the higher group."
)


def _label(group: Group) -> str:
    is_plain = group.by == "all" or (group.by == "homophily" and not group.name[0].isdigit())
    return group.name if is_plain else f"{group.by} {group.name}"


def pair_table(pair: Pair, name: str) -> Table:
    blocks, results = [], pair.results
    for dataset, groups in pair.groups.items():
        rows = []
        for group in groups:
            metric = "" if group.metric == groups[0].metric else f" ({METRICS[group.metric]})"
            texts = [
                results.heading(dataset) if group.by == "all" else "",
                _label(group) + metric,
                f"{group.nodes:,.0f}",
            ]
            rows.append(list(map(Entry, [*texts, f"{group.first:.2f}", f"{group.second:.2f}", str(group.difference)])))
        blocks.append(rows)
    title, header = f"{' against '.join(pair.displays)}, {pair.split} split", ["Dataset", "Group", "Nodes"]
    runs = max(cell.planned_runs for cell in results.cells if cell.split == pair.split)
    caption = f"Test {results.metric(pair.split)} in percent, as a mean over at most {plural(runs, 'run')}. {_METHOD}"
    long = sum(map(len, blocks)) > ROWS_A_PAGE
    return Table(name, title, caption, [*header, *pair.displays, "Difference"], blocks, pair.frame, [], 2, long=long)


def pair_figure(pair: Pair, name: str) -> Picture:
    count, tallest = len(pair.groups), max(map(len, pair.groups.values()))
    across = min(count, 2)
    figure = new_figure(0.5 + math.ceil(count / across) * (0.4 + 0.135 * tallest), 3.5 * across)
    for axes, (dataset, groups) in zip(panels_of(figure, count, across), pair.groups.items(), strict=True):
        for position, group in enumerate(groups):
            draw_estimate(axes, position, group.difference)
            if position and group.by != groups[position - 1].by:
                axes.axhline(position - 0.45, color="0.9", linewidth=0.5, zorder=0)
        label_rows(axes, [f"{shortened(_label(group), 26)} ({group.nodes:,.0f})" for group in groups])
        axes.set_title(shortened(pair.results.heading(dataset)))
    first, second = (shortened(display, 22) for display in pair.displays)
    figure.suptitle(f"{first} against {second}, {pair.split} split")
    figure.supxlabel(f"Points by which {first} is ahead (test nodes in brackets)")
    return Picture.of(name, _METHOD, pair.frame, figure)
