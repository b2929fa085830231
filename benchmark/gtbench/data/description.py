"""What a record says of its graph, so that a report needs no data."""

from typing import Annotated

from msgspec import Meta, Struct

from gtbench.protocol.protocol import Count


class DatasetDescription(Struct, frozen=True, omit_defaults=True):
    name: str
    revision: str  # the graph's content hash; empty if it has never been loaded
    display: str
    credit: str = ""
    builtin: bool = False
    nodes: Count | None = None
    edges: Count | None = None
    features: Count | None = None
    classes: Count | None = None
    homophily: Annotated[float, Meta(ge=0, le=1)] | None = None
    given_training: Count | None = None  # nodes, in the first given split
    without_splits: str = ""  # its content hash then, where its file holds splits
    field: str = ""  # where the graph comes from, such as roads or genes
    stand_in: bool = False  # it has no features of its own
    # As for a model, these three say which of several versions are current.
    origin: str = ""
    order: int = 0
    replaces: tuple[str, ...] = ()

    @property
    def graph(self) -> str:
        """The same for all copies of a graph, whatever splits they bring."""
        return self.without_splits or self.revision or self.name
