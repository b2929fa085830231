"""Finds models: the shipped ones, those in ./models, and plug-ins, all in the same way."""

import inspect
import pickle
import traceback
import uuid
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cloudpickle

from gtbench._files import builtin_names, digest, plugin_files, plugin_folders, shipped, table_order
from gtbench._messages import GtbenchError
from gtbench._names import find, normalise
from gtbench.model.classes import captured, code_of, unpickled
from gtbench.model.code import Code
from gtbench.model.config import BareConfig
from gtbench.model.identity import behaviour_hash
from gtbench.model.model import Model
from gtbench.model.stage import Stage
from gtbench.model.study import Study
from gtbench.model.torch_settings import torch_settings_kept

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

    @cached_property
    def sealed(self) -> "Registered":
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
                    yield next(model for model in _models_in(module) if model.name == self.name)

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
        return names and f"{self.name} needs a package that is missing: pip install {names}"


@dataclass
class Registry:
    entries: dict[str, Registered] = field(default_factory=dict)
    broken: dict[Path, str] = field(default_factory=dict)  # files that failed to load, and why

    @classmethod
    def discover(cls, plugins: Iterable[Path | str] = ()) -> "Registry":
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
            self.broken[path] = f"{path} failed to load: {explain(error, path.resolve().parent)}"
            return []
        for model in models:
            if is_shipped and model.name in builtin_names()["models"]:
                self._add(Registered(model.name, str(model.revision), code, builtin=True), path)
            else:
                self._add(Registered(model.name, behaviour_hash(code), code, path=path), path)
        return [model.name for model in models]

    def add_class(self, model: type[Model]) -> str:
        if not (isinstance(model, type) and issubclass(model, Model) and "name" in vars(model)):
            raise GtbenchError(f"a model is a name, or a subclass of gtbench.Model that sets a name; not {model!r}")
        _require_declarations(model)
        try:
            code, path, marks = code_of(model), Path(inspect.getfile(model)), (model.__qualname__, *captured(model))
            at_top = model.__qualname__ == model.__name__  # a report can find no other class in its file
            revision = digest([behaviour_hash(code), *marks])
            entry = Registered(model.name, revision, code, path=path if at_top else None, given=model, marks=marks)
        except (OSError, TypeError):
            # Nothing could tell that it was edited, so it never resumes.
            entry = Registered(model.name, f"unsaved-{uuid.uuid4().hex[:12]}", None, given=model)
        if (known := self.entries.get(model.name)) and not known.builtin:
            del self.entries[model.name]  # the class in hand takes the place of its own file in ./models
        self._add(entry, model.__qualname__)
        return model.name

    def _add(self, entry: Registered, origin: object) -> None:
        if clash := find(entry.name, [*self.entries, "core"]):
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
        return Path(inspect.getfile(model)).parent
    except (OSError, TypeError):
        return None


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
