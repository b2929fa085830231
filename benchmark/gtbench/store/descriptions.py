"""The lines of a plan file: which cells there are, and what a report must know of their models, graphs and studies."""

import msgspec

from gtbench.data.description import DatasetDescription
from gtbench.protocol.protocol import Overrides, Protocol
from gtbench.store.cell import Cell
from gtbench.store.record import Line


class ProtocolDescription(Line, frozen=True, tag="protocol"):
    identity: str
    label: str
    profile: str
    overrides: Overrides
    description: str = ""
    focus: str = ""
    bounds: tuple[str, ...] = ()  # their notes
    content: Protocol | None = None  # format 1 did not record it


class ModelDescription(Line, frozen=True, tag="model"):
    name: str
    revision: str
    display: str
    family: str = "GNN"
    citation: str = ""
    builtin: bool = False
    replaces: str = ""  # the revision that this one is an edit of
    behaviour: str = ""  # of a user's model: the hash of its code without comments. New revisions are that hash.
    about: str = ""
    source: str = ""  # its file, from the folder where the command ran
    origin: str = ""  # a hash of its file's whole path, which tells one person's version from another's


class StudyDescription(Line, frozen=True, tag="study"):
    model: str
    name: str
    title: str
    as_published: bool = False
    caveat: str = ""
    meanings: dict[str, str] = msgspec.field(default_factory=dict)


class Columns(Line, frozen=True):
    """The profile's datasets, which have a column even if they are not run."""

    protocol: str
    datasets: tuple[DatasetDescription, ...]


class Cells(Line, frozen=True):
    """A main cell, or all variants of a study on one graph and kind of split."""

    protocol: str
    cells: tuple[Cell, ...]

    def __post_init__(self) -> None:
        if not self.cells:
            raise ValueError("it lists no cell")

    @property
    def place(self) -> tuple[str, ...]:
        """A later line with the same place replaces this one. Built-in models have whole numbers as revisions."""
        cell = self.cells[0]
        revision = "" if is_numbered(cell.conditions.revision) else cell.conditions.revision
        return self.protocol, cell.model, cell.dataset, cell.split, cell.study, revision, cell.conditions.graph


Description = ProtocolDescription | ModelDescription | DatasetDescription | StudyDescription | Columns | Cells


def is_numbered(revision: str) -> bool:
    """A hash may be all digits too, but is longer."""
    return revision.isdigit() and len(revision) < 8
