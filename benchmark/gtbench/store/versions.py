"""Which versions of a model or a graph are current. An edit replaces one. Two that only share a name both stay."""

from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from gtbench._files import digest
from gtbench.data.description import DatasetDescription
from gtbench.store.descriptions import ModelDescription


def origin_of(source: str = "") -> str:
    """Tells one person's version from another's: a hash of its file's whole path, or of the working directory."""
    return digest(str(Path(source).resolve()))[:8]


def current_versions[Version: (ModelDescription, DatasetDescription)](
    described: Iterable[Version],
) -> dict[str, list[Version]]:
    """By name, with the latest last."""
    found: dict[str, list[Version]] = {}
    ordered: list[Version] = sorted(dict.fromkeys(described), key=lambda one: (one.order, builtin_revision(one)))
    for new in ordered:
        versions = found.setdefault(new.name, [])
        versions[:] = [one for one in versions if not _same(one, new) and one.revision not in new.replaces]
        versions.append(new)
    return found


def as_latest[Version: (ModelDescription, DatasetDescription)](
    new: Version, current: dict[str, list[Version]], order: int
) -> Version:
    """`new` as a command records it. Of several people's versions, an edit replaces the one from the same place."""
    if builtin_revision(new):
        return new
    versions = current.get(new.name, [])
    if same := next((one for one in versions if _same(one, new)), None):
        known = replace(new, origin=same.origin, order=same.order, replaces=same.replaces)
        return known if same is versions[-1] and (known == same or new.builtin) else replace(known, order=order)
    own: list[Version] = [one for one in versions if one.origin == new.origin] or versions
    return replace(new, order=order, replaces=(own[-1].revision, *own[-1].replaces) if own else ())


def as_shown[Version: (ModelDescription, DatasetDescription)](
    recorded: Version, current: dict[str, list[Version]]
) -> Version | None:
    """The latest keeps the plain name. None, if an edit has replaced it."""
    versions = current[recorded.name]
    found = next((one for one in versions if _same(one, recorded)), None)
    if found is None or found is versions[-1]:
        return found
    mark = found.revision[:6]
    return replace(found, name=f"{found.name}@{mark}", display=f"{found.display} (version {mark})")


def builtin_revision(described: ModelDescription | DatasetDescription) -> int:
    """0 for all but a built-in model."""
    counted = isinstance(described, ModelDescription) and described.builtin and described.revision.isdigit()
    return int(described.revision) if counted else 0


def _same[Version: (ModelDescription, DatasetDescription)](one: Version, other: Version) -> bool:
    """A built-in model's cell stays in the tables until it is trained again."""
    return one.revision == other.revision or bool(builtin_revision(one) and builtin_revision(other))
