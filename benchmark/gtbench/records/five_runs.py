"""Scripts written for commit a24a729 may pass `--runs 5`, its default. They keep their folders and their baselines."""

import re

from msgspec.structs import replace

from gtbench._messages import notice, plural
from gtbench.protocol.profile import DEFAULT, load_profile
from gtbench.protocol.protocol import Overrides
from gtbench.records.descriptions import Cells
from gtbench.records.index import Index

_RUNS = 5
LABEL = f"{DEFAULT}-runs{_RUNS}"


def folder_label(label: str) -> str:
    return re.sub(rf"^({DEFAULT}(-trials\d+)?)-runs{_RUNS}\b", r"\1", label)


def tell_of_left_out(index: Index) -> None:
    """For a command without the flag, which in that release showed these cells too."""
    profile = load_profile(DEFAULT)
    default, five = (
        {(one.cell.model, one.cell.dataset, one.cell.split) for one in index.listed(protocol.identity)}
        for protocol in (profile.protocol(), profile.protocol(Overrides(runs=_RUNS)))
    )
    if default and (left_out := five - default):
        models = ", ".join(sorted({model for model, _, _ in left_out}))
        notice(f"this leaves out {plural(len(left_out), 'cell')} of {models}. To see all, add: --runs {_RUNS}")


def inherit(index: Index) -> None:
    """List the default protocol's cells under this one too, each with its first five runs."""
    profile = load_profile(DEFAULT)
    default, five = profile.protocol().identity, profile.protocol(Overrides(runs=_RUNS))
    if default not in index.protocols:
        return
    names = {"identity": five.identity, "label": five.label, "overrides": five.overrides, "content": five}
    index.protocols.setdefault(five.identity, replace(index.protocols[default], **names))
    if default in index.columns:
        index.columns.setdefault(five.identity, replace(index.columns[default], protocol=five.identity))
    for line in [line for line in index.cells.values() if line.protocol == default]:
        first = Cells(five.identity, tuple(replace(cell, runs=min(cell.runs, _RUNS)) for cell in line.cells))
        index.cells.setdefault(first.place, first)
