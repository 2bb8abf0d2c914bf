"""Finding users' methods, and carrying their code to wherever it is to run.

Code comes only from the caller or from an installed package. A scenario can do no more than name it.
"""

import ast
import hashlib
import inspect
import os
import pickle
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from jmsim.errors import InputError
from jmsim.methods.plugins import MARK, Declared
from jmsim.methods.plugins.local_modules import Importer, LocalModule, Recorder, imported_names

GROUP = "jmsim.methods"  # of entry points
_LONGEST_MESSAGE = 400
_LOOKUPS = {"globals", "locals", "vars", "eval", "exec", "modules", "__globals__"}  # They find a function by its name.

Function = Callable[..., Any]
Source = str | os.PathLike[str] | Function
Sources = Source | Sequence[Source]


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
                yield getattr(_execute(copy, self.files[self.path.name]), self.name)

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


Plugins = Mapping[str, Plugin]

_IN_USE: ContextVar[Plugins | None] = ContextVar("plugins", default=None)


@contextmanager
def using(plugins: Plugins) -> Iterator[None]:
    """Inside, these can be named as methods."""
    token = _IN_USE.set(plugins)
    try:
        yield
    finally:
        _IN_USE.reset(token)


def in_use() -> Plugins:
    return _IN_USE.get() or {}


def find(name: str) -> Plugin | None:
    """An installed package's method is imported only when it is asked for."""
    if name in in_use():
        return in_use()[name]
    return next((_installed(point) for point in entry_points(group=GROUP, name=name)), None)


def names() -> list[str]:
    return [*in_use(), *sorted(entry_points(group=GROUP).names)]


def load(sources: Sources) -> dict[str, Plugin]:
    """The methods in plugin files, and functions given as such."""
    _installed.cache_clear()  # Each command reads the code as it is then.
    found: dict[str, Plugin] = {}
    for source in [sources] if isinstance(sources, str) or not isinstance(sources, Sequence) else sources:
        for plugin in [_given(source)] if callable(source) else _read(Path(source)):
            if found.setdefault(plugin.name, plugin).digest != plugin.digest:
                raise InputError(f"two plugins define a method '{plugin.name}'; rename one")
    return found


def explain(error: BaseException, file: str | None) -> str:
    """One line, with the last place in the user's file that the error passed through."""
    lines = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    text = " ".join("".join(c if c.isprintable() else " " for c in str(error)).split())
    text = text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 3] + "..."
    kind = "" if isinstance(error, InputError) else type(error).__name__ + ": " * bool(text)
    return kind + text + (f" ({Path(file).name}, line {lines[-1]})" if file and lines else "")


def _read(path: Path) -> Iterator[Plugin]:
    source, recorder = _content(path), Recorder(folder=path.absolute().parent)
    try:
        with recorder.active():
            module = _execute(path, source)
            marked = {n: f for n, f in vars(module).items() if isinstance(getattr(f, MARK, None), Declared)}
            listed = (Path(file) for function in marked.values() for file in getattr(function, MARK).files)
            declared = (".".join(file.with_suffix("").parts) for file in listed if file.suffix == ".py")
            modules = recorder.complete([*imported_names(source), *declared])
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: could not be loaded: {explain(error, str(path))}") from None
    if not marked:
        raise InputError(f'{path}: has no method; put @jmsim.method("PARAMETER", ...) above a function')
    for name, function in marked.items():
        own_code, reached = _own_code(source, name, set(marked))
        beside = [file for other in (name, *sorted(reached)) for file in getattr(marked[other], MARK).files]
        for file in (file for file in beside if Path(file).is_absolute() or ".." in Path(file).parts):
            raise InputError(f"{path}: '{file}' must lie in the plugin's folder or below; move it there")
        files = {str(file): _content(path.parent / file) for file in beside}
        code = Script(path.absolute(), name, files | {path.name: source}, modules)
        yield _plugin(name, function, code, [own_code, *files.values()])


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the plugin's path and its `files`") from None


def _execute(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"jmsim_plugin_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses and pickle look a module up by its name.
    with redirect_stdout(sys.stderr):
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _own_code(source: bytes, name: str, methods: set[str]) -> tuple[bytes, set[str]]:
    """The file without comments, layout, or other methods that this one cannot reach; and those that it can.

    A method is out of reach if nothing else mentions it, no decorator but jmsim's has seen it, and the file does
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


def _given(function: Function) -> Plugin:
    """By value, with the globals and local modules that it uses, as they are now."""
    from jmsim.methods.plugins.pickling import pickled

    name = getattr(function, "__name__", repr(function))
    try:
        content, comparable, imports = pickled(function)
    except Exception as error:
        raise InputError(f"'{name}' cannot be sent to workers ({error}); give its file instead") from None
    with (recorder := Recorder()).active():
        code = Pickled(content, recorder.complete(imports))
    return _plugin(name, function, code, [comparable])


@cache
def _installed(point: EntryPoint) -> Plugin:
    """A package that is installed for editing counts as local, so every edit of it is seen."""
    try:
        with (recorder := Recorder()).active():
            function = point.load()
            file = Path(inspect.getfile(sys.modules[point.module]))
            code = Pickled(pickle.dumps(function), recorder.complete(imported_names(file.read_bytes())))
    except Exception as error:
        raise InputError(f"the installed {point.value} could not be loaded: {explain(error, None)}") from None
    release = point.dist.version if point.dist else ""
    return _plugin(point.name, function, code, [release.encode(), _content(file)])


def _plugin(name: str, function: Function, code: Script | Pickled, inputs: Sequence[bytes]) -> Plugin:
    declared = getattr(function, MARK, None)
    if not isinstance(declared, Declared):
        raise InputError(f"'{name}' names no parameters; put @jmsim.method(\"PARAMETER\", ...) above it")
    if declared.files and not isinstance(code, Script):
        raise InputError(f"'{name}' has `files`, which travel only with a plugin file; give its file instead")
    arguments = list(inspect.signature(function).parameters.values())
    if not arguments:
        raise InputError(f"'{name}' takes no argument; its first must be the data set")
    named = [a for a in arguments[1:] if a.kind in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY)]
    imported = (part for module in code.modules for part in (module.name.encode(), module.code))
    parts = [repr(declared).encode(), *inputs, *imported]
    return Plugin(
        name=name,
        summary=(inspect.getdoc(function) or "a user's method").splitlines()[0].rstrip("."),
        parameters=declared.parameters,
        arguments={a.name: a.default is a.empty for a in named},
        open_ended=any(a.kind is a.VAR_KEYWORD for a in arguments),
        digest=hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16],
        code=code,
    )
