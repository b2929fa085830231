"""Finds models: the shipped ones, those in ./models, and plug-ins, all in the same way."""

import inspect
import pickle
import subprocess
import sys
import traceback
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cloudpickle
from torch import nn

from gtbench._files import builtin_names, digest, plugin_files, plugin_folders, shipped, table_order
from gtbench._messages import GtbenchError, raise_if_debugger_quit
from gtbench._names import file_and_class, find, normalise, resolve
from gtbench.model.classes import captured, code_of, unpickled, written
from gtbench.model.code import Code
from gtbench.model.config import BareConfig
from gtbench.model.identity import behaviour_hash
from gtbench.model.model import Model
from gtbench.model.stage import Stage
from gtbench.model.study import Study
from gtbench.model.torch_settings import torch_settings_kept
from gtbench.model.wrapping import Wrapped, how_to_wrap, wrap

_FRAMES_KEPT = 6


@dataclass(frozen=True)
class Registered:
    name: str
    revision: str
    code: Code | None  # None for a class from a notebook
    builtin: bool = False
    path: Path | None = None
    given: type[Model] | bytes | None = None  # a class that was passed in Python, or its pickle
    marks: tuple[str, ...] = ()  # what tells that class from the others of its file
    plain: str = ""  # the name, in its file, of a plain module that is wrapped

    @cached_property
    def sealed(self) -> Registered:
        """It can go to any worker, which runs none of its code on receiving it."""
        try:
            return replace(self, given=cloudpickle.dumps(self.given)) if isinstance(self.given, type) else self
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise GtbenchError(f"{self.name} cannot be sent to a worker: {error}") from None

    @contextmanager
    def active(self, afresh: bool = False) -> Iterator[type[Model]]:
        with torch_settings_kept():
            if isinstance(self.given, bytes):
                with unpickled(self.given, self.code) as model:
                    yield model
            elif self.given:
                yield self.given
            elif self.code:
                with self.code.active(afresh) as module:
                    found = [_wrapped_in(module, self.plain)] if self.plain else _models_in(module)
                    yield next(model for model in found if model.name == self.name)

    def afresh(self) -> AbstractContextManager[type[Model]]:
        """For one run. A built-in model keeps nothing in its globals."""
        return self.sealed.active(afresh=not self.builtin)

    @property
    def model(self) -> type[Model]:
        """For its declarations. Train it inside `active()`, where its local imports work."""
        with self.active() as model:
            return model

    @property
    def display(self) -> str:
        """Not one that it has inherited."""
        return vars(self.model).get("display") or self.name

    @property
    def lacking(self) -> str:
        """What to install before it can train; empty if nothing."""
        names = " ".join(name for name in self.model.required_packages if find_spec(name) is None)
        if names:
            return f"{self.name} needs a package that is missing: pip install {names}"
        faults = (
            f"{self.name} needs {name}, which does not load here: {fault}"
            for name in self.model.required_packages
            if (fault := _fault_of(name))
        )
        return next(faults, "")


@cache
def _fault_of(package: str) -> str:
    """Tried in another process, since a library that lacks or doubles OpenMP can end the one that loads it."""
    if package in sys.modules:
        return ""
    code = f"import sys; sys.path[:] = {sys.path!r}; import {package}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, errors="replace")
    return "" if done.returncode == 0 else done.stderr.strip().rpartition("\n")[2][:300] or "it crashes"


@dataclass
class Registry:
    entries: dict[str, Registered] = field(default_factory=dict)
    broken: dict[Path, str] = field(default_factory=dict)  # files that failed to load, and why

    @classmethod
    def discover(cls, plugins: Iterable[Path | str] = ()) -> Registry:
        registry = cls()
        for folder in plugin_folders("models"):
            for path in plugin_files(folder, "[!_.]*"):
                # A user's ./models may hold scripts that have nothing to do with us, and must not be run.
                files = list(path.glob("*.py")) if (path / "__init__.py").is_file() else [path]
                if any(file.suffix == ".py" and b"gtbench" in file.read_bytes() for file in files):
                    registry.add_file(path, is_shipped=folder == shipped("models"))
        for plugin in map(Path, plugins):
            if not (plugin.suffix == ".py" and plugin.is_file()) and not (plugin / "__init__.py").is_file():
                raise GtbenchError(f"the plug-in {plugin} is not a Python file or package")
            if not registry.add_file(plugin):
                registry.broken.setdefault(plugin, f"{plugin} has no subclass of gtbench.Model that sets a name")
        registry.entries = dict(sorted(registry.entries.items(), key=lambda item: table_order(item[0], "models")))
        return registry

    def add_file(self, path: Path, is_shipped: bool = False) -> list[str]:
        try:
            code = Code.read(path)
            with torch_settings_kept(), code.active() as module:
                models = _models_in(module)
            for model in models:
                _require_declarations(model)
        except (Exception, SystemExit) as error:
            raise_if_debugger_quit(error)
            self.broken[path] = f"{path} failed to load: {explain(error, path.resolve().parent)}"
            return []
        for model in models:
            if is_shipped and model.name in builtin_names()["models"]:
                self._add(Registered(model.name, str(model.revision), code, builtin=True), path)
            else:
                self._add(Registered(model.name, behaviour_hash(code), code, path=path), path)
        return [model.name for model in models]

    def add_typed(self, typed: str) -> str:
        """From `FILE.py:Class`. Returns the model's name."""
        path, attribute = file_and_class(typed) or (Path(typed), "")
        if not path.is_file():
            raise GtbenchError(f"there is no file {path}")
        try:
            code = Code.read(path)
            with torch_settings_kept(), code.active() as module:
                modules = {name: one for name, one in vars(module).items() if _is_module_class(one)}
        except (Exception, SystemExit) as error:
            raise_if_debugger_quit(error)
            raise GtbenchError(f"{path} failed to load: {explain(error, path.resolve().parent)}") from None
        own = [name for name, one in modules.items() if one.__module__ == module.__name__]
        if not attribute and len(own) != 1:
            raise GtbenchError(f"name a class of {path}, as in {path}:{own[-1] if own else 'Net'}")
        named = (name for name in own if vars(modules[name]).get("name") == attribute)  # as its row is called
        attribute = (
            attribute
            if attribute in modules
            else next(named, "") or resolve(attribute or own[0], own or modules, "class")
        )
        if issubclass(found := modules[attribute], Model):
            if found not in _models_in(module) or found.name not in self.add_file(path):
                raise GtbenchError(self.broken.get(path, f"{attribute} must be defined in {path}, and set a name"))
            return found.name
        name, marks = _wrapped_in(module, attribute).name, (attribute,)
        if clash := find(name, builtin_names()["models"] + builtin_names()["reserved"]):
            advice = how_to_wrap(found, f'name="my_{name}"')
            raise GtbenchError(f"{typed}: the model name '{name}' is taken by the built-in '{clash}'. {advice}")
        revision = digest([behaviour_hash(code), *marks])
        self._add(Registered(name, revision, code, path=path, marks=marks, plain=attribute), typed)
        return name

    def add_class(self, model: type[Model]) -> str:
        model = wrap(model) if _is_module_class(model) and not issubclass(model, Model) else model
        if not (_is_module_class(model) and "name" in vars(model)):
            raise GtbenchError(
                f"a model is a name, a torch module's class, or a subclass of gtbench.Model that sets a name; "
                f"not {model!r}"
            )
        _require_declarations(model)
        try:
            code, path = code_of(model), Path(inspect.getfile(written(model)))
            marks = model.marks() if issubclass(model, Wrapped) else (model.__qualname__, *captured(model))
            at_top = marks == (written(model).__name__,)  # a report can find no other class in its file
            revision = digest([behaviour_hash(code), *marks])
            entry = Registered(model.name, revision, code, path=path if at_top else None, given=model, marks=marks)
        except OSError, TypeError:
            # Nothing could tell that it was edited, so it never resumes.
            entry = Registered(model.name, f"unsaved-{uuid.uuid4().hex[:12]}", None, given=model)
        if (known := self.entries.get(model.name)) and not known.builtin:
            del self.entries[model.name]  # the class in hand takes the place of its own file in ./models
        self._add(entry, model.__qualname__)
        return model.name

    def _add(self, entry: Registered, origin: object) -> None:
        if clash := find(entry.name, [*self.entries, *builtin_names()["reserved"]]):
            if clash == entry.name and clash in self.entries and _same_code(entry, self.entries[clash]):
                return
            raise GtbenchError(f"{origin}: the model name '{entry.name}' is taken by '{clash}'; choose another")
        self.entries[entry.name] = entry

    def broken_file_of(self, name: str) -> Path | None:
        """The file that failed to load and seems to define `name`."""
        for path in self.broken:
            text = normalise(path.read_text(errors="replace")) if path.is_file() else ""
            if normalise(name) == normalise(path.stem) or any(f"{q}{normalise(name)}{q}" in text for q in "\"'"):
                return path
        return None


def _same_code(*entries: Registered) -> bool:
    """As when one file is met twice."""
    return len({one.given or (one.code and one.code.content_hash) for one in entries}) == 1


def explain(error: BaseException, folder: Path | None) -> str:
    """One line: the error, and the last line of the model's own code that it passed through."""
    if isinstance(error, SyntaxError):
        return f"{Path(error.filename or '').name}, line {error.lineno}: SyntaxError: {error.msg}"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if folder
        and frame.filename.startswith(str(folder))
        and not {"site-packages", "gtbench"} & set(Path(frame.filename).relative_to(folder).parts)
    ]
    place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}: " if frames else ""
    kind = "" if isinstance(error, GtbenchError) else f"{type(error).__name__}: "
    return f"{place}{kind}{' '.join(str(error).split())[:400]}"


def last_frames(error: BaseException) -> tuple[str, ...]:
    """Where it was raised, and how the model's code got there. Folders are left out, since records are shared."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if "_call_impl" not in frame.name]
    return tuple(
        f"{Path(frame.filename).name}, line {frame.lineno}, in {frame.name}: {(frame.line or '')[:200]}"
        for frame in frames[-_FRAMES_KEPT:]
    )


def folder_of(model: type[Model]) -> Path | None:
    try:
        return Path(inspect.getfile(written(model))).parent
    except OSError, TypeError:
        return None


def _is_module_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, nn.Module)


def _wrapped_in(module: Any, attribute: str) -> type[Model]:
    """Made once for each time that the file is run, as a class in it would be."""
    made = vars(module).setdefault("__wrapped_modules__", {})
    if attribute not in made:
        made[attribute] = wrap(getattr(module, attribute), attribute.lower())
    return made[attribute]


def _models_in(module: Any) -> list[type[Model]]:
    return [
        value
        for value in dict.fromkeys(value for value in vars(module).values() if isinstance(value, type))
        if issubclass(value, Model) and "name" in vars(value) and value.__module__.startswith(module.__name__)
    ]


def _require_declarations(model: type[Model]) -> None:
    if not isinstance(model.name, str) or not model.name.strip() or not model.name.isprintable():
        raise GtbenchError(f"{model.__name__}.name must be one line of text")
    starts = getattr(model, "starts", None)
    if not isinstance(starts, tuple | list) or not starts or not all(isinstance(start, BareConfig) for start in starts):
        raise GtbenchError(f"{model.__name__}.starts must be a tuple of configurations: the first trials of a search")
    config = type(starts[0])
    if any(type(start) is not config for start in starts):
        raise GtbenchError(f"{model.__name__}.starts must all be of one configuration class")
    if inspect.get_annotations(config) and "__dataclass_fields__" not in vars(config):
        raise GtbenchError(f"{config.__name__} needs the decorator @dataclass(frozen=True)")
    stages = model.stages
    if not isinstance(stages, tuple | list) or not stages or not all(isinstance(one, str | Stage) for one in stages):
        raise GtbenchError(f"{model.__name__}.stages must be a tuple of names and gtbench.Stage")
    if not isinstance(model.studies, tuple | list) or not all(isinstance(study, Study) for study in model.studies):
        raise GtbenchError(f"{model.__name__}.studies must be a tuple of gtbench.Study")
