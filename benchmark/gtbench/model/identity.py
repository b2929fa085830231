"""What identifies a model, found without running its code: all of it that can change a result."""

import ast
from collections.abc import Callable
from functools import cache

from gtbench._files import digest, shipped
from gtbench.model.code import Code

# A study's variants are configurations, which the records' keys cover.
DESCRIPTIVE = {"display", "about", "citation", "departures", "studies"}


def _outline(node: object) -> object:
    """The same on every Python. Versions print code differently, and add fields and pieces that are empty."""
    if isinstance(node, list):
        return list(map(_outline, node))
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return ["f", [_outline(piece) for piece in node.values if getattr(piece, "value", None) != ""]]
    if isinstance(node, ast.AST):
        filled = {name: _outline(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, filled]
    return node


def behaviour_hash(code: Code, form: Callable[[ast.AST], object] = _outline) -> str:
    """The same after a change to comments, layout, docstrings or a model's descriptive attributes."""
    return digest(
        {
            name: form(_stripped(ast.parse(content))) if name.endswith(".py") else content.replace(b"\r\n", b"\n").hex()
            for name, content in code.files.items()
        }
    )


def classes_of(code: Code) -> list[ast.ClassDef]:
    trees = (ast.parse(content) for name, content in code.files.items() if name.endswith(".py"))
    return [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


def declared(node: ast.ClassDef, attribute: str) -> str | None:
    """The constant that a class gives it."""
    values = (getattr(statement, "value", None) for statement in node.body if _assigned(statement) == attribute)
    return next((str(value.value) for value in values if isinstance(value, ast.Constant)), None)


@cache
def builtin_revisions() -> dict[str, str | None]:
    """Today's, by name. A class that declares none has that of the first in its file that does."""
    found: dict[str, str | None] = {}
    for path in shipped("models").glob("[!_.]*"):
        classes = classes_of(Code.read(path)) if path.suffix == ".py" or (path / "__init__.py").is_file() else []
        inherited = next(filter(None, (declared(node, "revision") for node in classes)), None)
        found |= {name: declared(node, "revision") or inherited for node in classes if (name := declared(node, "name"))}
    return found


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
