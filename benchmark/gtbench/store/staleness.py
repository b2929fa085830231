"""Whether a model here is still the one that was recorded. Its code is read, and never run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from gtbench._files import digest
from gtbench._reads import changed
from gtbench.model.code import Code
from gtbench.model.identity import behaviour_hash, classes_of, declared
from gtbench.store.descriptions import ModelDescription
from gtbench.store.migration import former_hashes
from gtbench.store.record import Run


def revisions_of(code: Code, marks: Sequence[str]) -> set[str]:
    """All by which a store may know this code. `marks` tell a class that was passed in Python from its file."""
    return {digest([one, *marks]) if marks else one for one in (behaviour_hash(code), *former_hashes(code))}


def edits_of(runs: Iterable[Run], plugins: Iterable[str | Path] = ()) -> list[tuple[str, str, str]]:
    """For each version of a user's model that is no longer as recorded: its name, revision, and what has changed."""
    own = [run for run in runs if not (run.cell.model.builtin or run.cell.model.external)]
    found = [(one, "its code") for one in dict.fromkeys(run.cell.model for run in own) if is_stale(one, plugins)]
    for run in own:
        found += [
            (run.cell.model, f"its file {name}") for name in changed(run.reads, Path(run.cell.model.source).parent)
        ]
    return [(model.name, model.revision, cause) for model, cause in dict.fromkeys(found)]


def is_stale(model: ModelDescription, plugins: Iterable[str | Path] = ()) -> bool:
    """Whether files here define this model, and none of them as it was recorded."""
    edited, source = False, [Path(model.source)] if model.source else []
    for path in dict.fromkeys([*source, *map(Path, plugins), *Path("models").glob("[!_.]*")]):
        if not (path / "__init__.py").is_file() and not (path.suffix == ".py" and path.is_file()):
            continue
        try:
            code = Code.read(path)
        except SyntaxError, ValueError, OSError:
            edited |= path in source
            continue
        marks = [(), *((node.name,) for node in classes_of(code))]
        if any({model.revision, model.behaviour} & revisions_of(code, one) for one in marks):
            return False
        names = {declared(node, "name") for node in classes_of(code)} - {None}
        edited |= model.name in names or (path in source and not names)
    return edited
