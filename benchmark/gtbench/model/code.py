"""A model file with its local imports: hashed for identity, and portable to workers that share no disk."""

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from gtbench._files import digest, replacing
from gtbench.data.cache import data_folder

MODULE_PREFIX = "gtbench_model_"
_DATA_SUFFIXES = (".csv", ".json", ".toml")

# For each loaded Code: its entry module, its folder, and the local modules that it imported.
_loaded: dict[str, tuple[ModuleType, Path, dict[str, ModuleType]]] = {}


@dataclass(frozen=True)
class Code:
    root: Path
    entry: str
    files: dict[str, bytes]  # by path below the root

    @classmethod
    def read(cls, path: Path) -> Code:
        """From a file, or from a package folder with its data files."""
        path = path.resolve()
        entry = path / "__init__.py" if path.is_dir() else path
        waiting = [entry, *(file for file in path.glob("*") if file.suffix in _DATA_SUFFIXES)]
        files: dict[str, bytes] = {}
        while waiting:
            file = waiting.pop()
            if (name := file.relative_to(path.parent).as_posix()) not in files:
                files[name] = file.read_bytes()
                if file.suffix == ".py":
                    waiting += _local_imports(file, files[name], path.parent)
        return cls(path.parent, entry.relative_to(path.parent).as_posix(), files)

    @property
    def content_hash(self) -> str:
        return digest({name: content.replace(b"\r\n", b"\n").hex() for name, content in self.files.items()})

    @property
    def module_name(self) -> str:
        return f"{MODULE_PREFIX}{self.content_hash}"

    @contextmanager
    def active(self, afresh: bool = False) -> Iterator[ModuleType]:
        """The imported module. Its neighbours, such as a `utils.py`, are importable inside this block alone.

        `afresh` runs the code again, so that its globals hold nothing from an earlier use.
        """
        known = None if afresh else _loaded.get(self.module_name)
        module, folder, own = known or (None, self._folder(), {})
        tops = {Path(name).parts[0].removesuffix(".py") for name in self.files if name != self.entry}
        tops |= {self.module_name} if afresh else set()

        def take_out() -> dict[str, ModuleType]:
            loaded = list(sys.modules) if tops else []  # a plan enters here thousands of times
            return {name: sys.modules.pop(name) for name in loaded if name.partition(".")[0] in tops}

        displaced = take_out()
        sys.modules.update(own)
        sys.path.insert(0, str(folder))
        # Python trusts bytecode by size and whole seconds, so it can miss a quick edit.
        writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            module = module or self._execute(folder)
            if not afresh:
                _loaded[self.module_name] = (module, folder, own)
            yield module
        finally:
            sys.dont_write_bytecode = writing
            sys.path.remove(str(folder))
            own.update(take_out())
            sys.modules.update(displaced)

    def _execute(self, folder: Path) -> ModuleType:
        specification = spec_from_file_location(self.module_name, folder / self.entry)
        assert specification is not None and specification.loader is not None
        # PyG's MessagePassing and dataclasses look their module up while it is being executed.
        module = sys.modules[self.module_name] = module_from_spec(specification)
        specification.loader.exec_module(module)
        return module

    def _folder(self) -> Path:
        """Where it was read if that is here and unchanged, so that it finds its other files. Else a private copy."""
        for folder in (self.root, data_folder() / "code" / self.content_hash):
            stale = [
                name
                for name, content in self.files.items()
                if not (folder / name).is_file() or (folder / name).read_bytes() != content
            ]
            if not stale:
                return folder
        for name in stale:
            with replacing(folder / name) as partial:
                partial.write_bytes(self.files[name])
        return folder


def _local_imports(file: Path, content: bytes, root: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(content, str(file))):
        if isinstance(node, ast.Import):
            base, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for name in names:
            parts = name.split(".")
            if base == root and (parts[0] in sys.stdlib_module_names or parts[0] == "gtbench"):
                continue
            for depth in range(1, len(parts) + 1):
                stem = base.joinpath(*parts[:depth])
                candidates = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
                yield from (path for path in candidates if path.is_file() and path.is_relative_to(root))
