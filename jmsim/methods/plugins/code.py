"""A user's method with its code, in a form that can be carried to wherever it is to run."""

import ast
import hashlib
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import Any

from jmsim.methods.plugins.local_modules import Importer, LocalModule

_LOOKUPS = {"globals", "locals", "vars", "eval", "exec", "modules", "__globals__"}  # They find a function by its name.

Function = Callable[..., Any]


@dataclass(frozen=True)
class Script:
    """A plugin file, those that it declares and those that it imports, by content: a worker may not see this disk."""

    path: Path
    name: str  # of the function
    files: dict[str, bytes]  # by path from the plugin's folder
    modules: tuple[LocalModule, ...] = ()

    @contextmanager
    def opened(self) -> Iterator[Function]:
        """It runs from a copy, so that an edit during a study cannot mix two versions' results."""
        with tempfile.TemporaryDirectory(prefix="jmsim-", ignore_cleanup_errors=True) as folder:
            copy = self.copy(Path(folder))
            with Importer((self._beside_files(module, copy.parent) for module in self.modules), copy.parent).active():
                yield getattr(execute(copy, self.files[self.path.name]), self.name)

    def copy(self, folder: Path) -> Path:
        for name, content in ({module.place: module.source for module in self.modules} | self.files).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder / self.path.name

    def _beside_files(self, module: LocalModule, folder: Path) -> LocalModule:
        """A module that may read declared files by its `__file__` must find their copies. Any other keeps its place."""
        declared = (self.path.parent / name for name in self.files if name != self.path.name)
        if module.file.is_relative_to(self.path.parent) and any(f.is_relative_to(module.file.parent) for f in declared):
            return replace(module, file=folder / module.file.relative_to(self.path.parent))
        return module


@dataclass(frozen=True)
class Pickled:
    content: bytes
    modules: tuple[LocalModule, ...] = ()  # that unpickling or calling it imports

    @contextmanager
    def opened(self) -> Iterator[Function]:
        with Importer(self.modules).active():
            yield pickle.loads(self.content)


@dataclass(frozen=True)
class Plugin:
    name: str
    summary: str
    parameters: tuple[str, ...]
    arguments: dict[str, bool]  # those after the data, and whether each is required
    open_ended: bool  # whether it takes any other keyword
    digest: str  # of all the code that can change its results
    code: Script | Pickled


def execute(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"jmsim_plugin_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses and pickle look a module up by its name.
    with redirect_stdout(sys.stderr):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def relevant_code(source: bytes, name: str, methods: set[str]) -> tuple[bytes, set[str]]:
    """The file without comments, layout, or the methods that this one cannot call; and the names of those it can.

    A method cannot be called if nothing else mentions it, no decorator but jmsim's has seen it, and the file does
    not look names up as it runs.
    """
    body = ast.parse(source).body
    plain = {node.name for node in body if isinstance(node, ast.FunctionDef) and len(node.decorator_list) == 1}
    others = (methods & plain) - {name}
    while True:
        kept = [node for node in body if not (isinstance(node, ast.FunctionDef) and node.name in others)]
        parts = [part for node in kept for part in ast.walk(node)]
        used = {part.id for part in parts if isinstance(part, ast.Name)}
        if not _LOOKUPS.isdisjoint([*used, *(part.attr for part in parts if isinstance(part, ast.Attribute))]):
            used |= others
        if not used & others:
            return "\n".join(map(ast.unparse, kept)).encode(), methods - others - {name}
        others -= used
