"""Scripts written for commit a24a729 may pass `--runs 5`, its default. They keep their folders and their baselines."""

import re
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from gtbench._messages import notice, plural
from gtbench.protocol.profile import DEFAULT, load_profile
from gtbench.protocol.protocol import Overrides, Protocol
from gtbench.store.descriptions import Cells
from gtbench.store.index import Index, Listed

_RUNS = 5
LABEL = f"{DEFAULT}-runs{_RUNS}"


def folder_label(label: str) -> str:
    return re.sub(rf"^({DEFAULT}(-trials\d+)?)-runs{_RUNS}\b", r"\1", label)


def tell_of_left_out(index: Index, wanted: Callable[[Listed], bool]) -> None:
    """For a command without the flag, which in that release showed these cells too."""
    default, five = (index.listed(protocol.identity) for protocol in _protocols())
    left_out = _places(filter(wanted, five)) - _places(default)
    if default and left_out:
        models = ", ".join(sorted({model for model, _, _ in left_out}))
        notice(f"this leaves out {plural(len(left_out), 'cell')} of {models}. To see all, add: --runs {_RUNS}")


def inherit(index: Index) -> None:
    """List the default protocol's cells under this one too, each with its first five runs."""
    own, five = _protocols()
    if (default := own.identity) not in index.protocols:
        return
    names = {"identity": five.identity, "label": five.label, "overrides": five.overrides, "content": five}
    index.protocols.setdefault(five.identity, replace(index.protocols[default], **names))
    if default in index.columns:
        index.columns.setdefault(five.identity, replace(index.columns[default], protocol=five.identity))
    for line in [line for line in index.cells.values() if line.protocol == default]:
        first = Cells(five.identity, tuple(replace(cell, runs=min(cell.runs, _RUNS)) for cell in line.cells))
        index.cells.setdefault(first.place, first)


def _protocols() -> tuple[Protocol, Protocol]:
    """Without the flag, and with it."""
    profile = load_profile(DEFAULT)
    return profile.protocol(), profile.protocol(Overrides(runs=_RUNS))


def _places(cells: Iterable[Listed]) -> set[tuple[str, str, str]]:
    return {(one.cell.model, one.cell.dataset, one.cell.split) for one in cells}
