"""What identifies a user's model, found without running its code: all of it that can change a result."""

import ast
from collections.abc import Iterable, Iterator
from pathlib import Path

from gtbench._files import digest
from gtbench.model.code import Code
from gtbench.store.descriptions import ModelDescription

# A study's variants are configurations, which the records' keys cover.
DESCRIPTIVE = {"display", "about", "citation", "departures", "studies"}


def behaviour_hash(code: Code) -> str:
    """The same after a change to comments, layout, docstrings or a model's descriptive attributes."""
    return digest(
        {
            name: ast.unparse(_stripped(ast.parse(content)))
            if name.endswith(".py")
            else content.replace(b"\r\n", b"\n").hex()
            for name, content in code.files.items()
        }
    )


def is_stale(model: ModelDescription, plugins: Iterable[str | Path] = ()) -> bool:
    """Whether files here define this model, and none of them as it was recorded."""
    edited, source = False, [Path(model.source)] * bool(model.source)
    for path in dict.fromkeys([*source, *map(Path, plugins), *Path("models").glob("[!_.]*")]):
        if not (path / "__init__.py").is_file() and not (path.suffix == ".py" and path.is_file()):
            continue
        try:
            code = Code.read(path)
        except (SyntaxError, ValueError, OSError):
            edited |= path in source
            continue
        if {model.revision, model.behaviour} & set(_revisions(code)):
            return False
        names = set(_declared_names(code))
        edited |= model.name in names or (path in source and not names)
    return edited


def _revisions(code: Code) -> Iterator[str]:
    """Those that the registry can give the file or its classes. Format 1 hashed the files' bytes."""
    for content in (behaviour_hash(code), code.content_hash):
        yield content
        yield from (digest([content, node.name]) for node in _classes(code))


def _declared_names(code: Code) -> Iterator[str]:
    for statement in (statement for node in _classes(code) for statement in node.body):
        value = getattr(statement, "value", None)
        if _assigned(statement) == "name" and isinstance(value, ast.Constant):
            yield str(value.value)


def _classes(code: Code) -> Iterator[ast.ClassDef]:
    trees = (ast.parse(content) for name, content in code.files.items() if name.endswith(".py"))
    return (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))


def _stripped(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            is_model = isinstance(node, ast.ClassDef) and {"name", "starts"} & set(map(_assigned, node.body))
            node.body = [
                statement
                for statement in node.body
                if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
                and not _is_our_import(statement)
                and not (is_model and _assigned(statement) in DESCRIPTIVE)
            ]
    return tree


def _is_our_import(statement: ast.stmt) -> bool:
    """A first study adds `Study` to one. What a model uses shows where it is used."""
    is_ours = isinstance(statement, ast.ImportFrom) and statement.module == "gtbench"
    return is_ours and not any(alias.asname for alias in getattr(statement, "names", ()))


def _assigned(statement: ast.stmt) -> str:
    if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
        return getattr(statement.targets[0], "id", "")
    return getattr(statement.target, "id", "") if isinstance(statement, ast.AnnAssign) else ""
