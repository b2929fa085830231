"""The code of a model class that is passed in Python. Its file may have changed since the class was made."""

import inspect
from contextlib import suppress
from pathlib import Path
from weakref import WeakKeyDictionary

from gtbench._messages import GtbenchError
from gtbench.model.code import MODULE_PREFIX, Code
from gtbench.model.identity import DESCRIPTIVE, behaviour_hash

_as_defined: WeakKeyDictionary[type, Code] = WeakKeyDictionary()


def remember(model: type) -> None:
    """Called as the class is made. One from a notebook has no file."""
    if not model.__module__.startswith(MODULE_PREFIX):
        with suppress(OSError, TypeError, SyntaxError, ValueError):
            _as_defined[model] = Code.read(Path(inspect.getfile(model)))


def code_of(model: type) -> Code:
    """Raises OSError or TypeError for a class without a file."""
    path = Path(inspect.getfile(model))
    if model in _as_defined and model.__module__ == "__main__":  # workers get such a class whole, not by its name
        return _as_defined[model]
    with suppress(SyntaxError):
        if behaviour_hash(code := Code.read(path)) == behaviour_hash(_as_defined.get(model, code)):
            return code
    raise GtbenchError(f"{path} has changed since {model.__name__} was imported; reload it, or start Python again")


def captured(model: type) -> list[str]:
    """What a class that a function made holds of that function's values."""
    if "<locals>" not in model.__qualname__:
        return []
    values = []
    for name, member in vars(model).items():
        if inspect.isfunction(member):
            closure = inspect.getclosurevars(member).nonlocals
            values += [value for variable, value in closure.items() if variable != "__class__"]
            values += member.__defaults__ or ()
        elif not name.startswith("_") and name not in (*DESCRIPTIVE, "name", "starts"):
            values += [member] * (not isinstance(member, classmethod | staticmethod | property))
    return [getattr(value, "__qualname__", None) or repr(value) for value in values]
