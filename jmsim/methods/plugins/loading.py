"""Finding users' methods: in plugin files, as functions, and in installed packages.

Code comes only from the caller or from an installed package. A scenario can do no more than name it.
"""

import hashlib
import inspect
import os
import pickle
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from jmsim.errors import InputError
from jmsim.methods.plugins import MARK, Declared
from jmsim.methods.plugins.code import Function, Pickled, Plugin, Script, execute, relevant_code
from jmsim.methods.plugins.local_modules import Recorder, imported_names

GROUP = "jmsim.methods"  # of entry points
_LONGEST_MESSAGE = 400

Source = str | os.PathLike[str] | Function
Sources = Source | Sequence[Source]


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
    plugins: dict[str, Plugin] = {}
    for source in [sources] if isinstance(sources, str) or not isinstance(sources, Sequence) else sources:
        for plugin in [_given(source)] if callable(source) else _read(Path(source)):
            if plugins.setdefault(plugin.name, plugin).digest != plugin.digest:
                raise InputError(f"two plugins define a method '{plugin.name}'; rename one")
    return plugins


def explain(error: BaseException, file: str | None) -> str:
    """The error in one line, with the last place in the user's file that the error passed through."""
    lines = [n for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    text = " ".join("".join(c if c.isprintable() else " " for c in str(error)).split())
    text = text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 3] + "..."
    kind = "" if isinstance(error, InputError) else type(error).__name__ + ": " * bool(text)
    return kind + text + (f" ({Path(file).name}, line {lines[-1]})" if file and lines else "")


def _read(path: Path) -> Iterator[Plugin]:
    source, recorder = _content(path), Recorder(folder=path.absolute().parent)
    try:
        with recorder.active():
            module = execute(path, source)
            marked = {n: f for n, f in vars(module).items() if isinstance(getattr(f, MARK, None), Declared)}
            listed = (Path(file) for function in marked.values() for file in getattr(function, MARK).files)
            declared = (".".join(file.with_suffix("").parts) for file in listed if file.suffix == ".py")
            modules = recorder.complete([*imported_names(source), *declared])
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: could not be loaded: {explain(error, str(path))}") from None
    if not marked:
        raise InputError(f'{path}: has no method; put @jmsim.method("PARAMETER", ...) above a function')
    for name, function in marked.items():
        relevant, called = relevant_code(source, name, set(marked))
        beside = [file for other in (name, *sorted(called)) for file in getattr(marked[other], MARK).files]
        if outside := [file for file in beside if Path(file).is_absolute() or ".." in Path(file).parts]:
            raise InputError(f"{path}: '{outside[0]}' must lie in the plugin's folder or below; move it there")
        files = {str(file): _content(path.parent / file) for file in beside}
        code = Script(path.absolute(), name, files | {path.name: source}, modules)
        yield _plugin(name, function, code, [relevant, *files.values()])


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the plugin's path and its `files`") from None


def _given(function: Function) -> Plugin:
    """A function pickled by value, with the globals and local modules that it uses, as they are now."""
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
