"""What a record says of its protocol, model and study, so that a report needs nothing but records."""

import msgspec
from msgspec import Struct

from gtbench.protocol.protocol import Overrides, Protocol


class ProtocolDescription(Struct, frozen=True, omit_defaults=True):
    identity: str
    profile: str
    overrides: Overrides
    description: str = ""
    focus: str = ""
    bounds: tuple[str, ...] = ()  # their notes
    content: Protocol | None = None  # the oldest records lack it

    @property
    def label(self) -> str:
        return self.overrides.label(self.profile)


class ModelDescription(Struct, frozen=True, omit_defaults=True):
    name: str
    revision: str
    display: str
    family: str = "GNN"
    citation: str = ""
    builtin: bool = False
    external: bool = False  # its predictions were made elsewhere
    behaviour: str = ""  # of a user's model: the hash of its code without comments, which new revisions are
    about: str = ""
    source: str = ""  # its file, from the folder where the command ran
    # As for a dataset, these three say which of several versions are current.
    origin: str = ""
    order: int = 0
    replaces: tuple[str, ...] = ()


class StudyDescription(Struct, frozen=True, omit_defaults=True):
    name: str
    title: str
    variants: tuple[str, ...]
    as_published: bool = False
    caveat: str = ""
    meanings: dict[str, str] = msgspec.field(default_factory=dict)
    perturbs: str = ""  # the kind of change that it makes to the graph, where it leaves the model alone
