"""The code of a model class that is passed in Python. Its file may have changed since the class was made."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from weakref import WeakKeyDictionary

import cloudpickle

from gtbench._messages import GtbenchError
from gtbench.model.code import MODULE_PREFIX, Code
from gtbench.model.identity import DESCRIPTIVE, behaviour_hash

_as_defined: WeakKeyDictionary[type, Code] = WeakKeyDictionary()


def remember(model: type) -> None:
    """Called as the class is made. One from a notebook has no file."""
    if not written(model).__module__.startswith(MODULE_PREFIX):
        with suppress(OSError, TypeError, SyntaxError, ValueError):
            _as_defined[model] = Code.read(Path(inspect.getfile(written(model))))


def written(model: type) -> type:
    """The class that the user wrote: the model itself, or the module that it wraps."""
    return vars(model).get("_wrapped", model)


def code_of(model: type) -> Code:
    """Raises OSError or TypeError for a class without a file."""
    path = Path(inspect.getfile(written(model)))
    # Workers get a script's class whole, not by its name.
    if model in _as_defined and written(model).__module__ == "__main__":
        return _as_defined[model]
    with suppress(SyntaxError):
        if behaviour_hash(code := Code.read(path)) == behaviour_hash(_as_defined.get(model, code)):
            return code
    raise GtbenchError(f"{path} has changed since {model.__name__} was imported; reload it, or start Python again")


@contextmanager
def unpickled(pickled: bytes, code: Code | None) -> Iterator[type]:
    """A copy of a class as a new process would get it, whose globals and local modules hold nothing of any fit."""
    files = {str(code.root / name) for name in code.files} if code else set()

    def take_out() -> dict[str, ModuleType]:
        modules = {
            name: vars(module).get("__file__")
            for name, module in list(sys.modules.items())
            if type(module) is ModuleType
        }
        return {name: sys.modules.pop(name) for name, file in modules.items() if file in files and name != "__main__"}

    displaced = take_out()
    # Cloudpickle would hand back the class that it was given, and overwrite its methods.
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
    try:
        yield cloudpickle.loads(pickled)
    finally:
        take_out()
        sys.modules.update(displaced)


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
            values += [] if isinstance(member, classmethod | staticmethod | property) else [member]
    return [getattr(value, "__qualname__", None) or repr(value) for value in values]
