"""The user's modules that a plugin imports, read once and from then on imported from what was read.

A module is local unless it is installed, which is to say that it comes with Python or lies where an installer put it.
Python imports a module once in a process and again in each worker, so without this an edit could go unnoticed by
the one and be picked up by the others.
"""

import ast
import os
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

_NEVER_LOCAL = {"jmsim", "__main__", "__mp_main__"}
_IMPORT_FUNCTIONS = {"import_module", "__import__"}
_ONE_AT_A_TIME = threading.RLock()  # A process's threads share its table of imported modules.


@dataclass(frozen=True)
class LocalModule:
    name: str  # dotted
    file: Path
    source: bytes

    @property
    def is_package(self) -> bool:
        return self.file.name == "__init__.py"

    @property
    def place(self) -> str:
        """Its path from a folder from which it can be imported."""
        return self.name.replace(".", "/") + ("/__init__.py" if self.is_package else ".py")

    @property
    def code(self) -> bytes:
        """Without comments or layout."""
        try:
            return ast.unparse(ast.parse(self.source)).encode()
        except (SyntaxError, ValueError):
            return self.source


class Importer:
    """Imports local modules from the sources that it holds, and refuses any other."""

    def __init__(self, modules: Iterable[LocalModule] = (), folder: Path | None = None) -> None:
        """`folder` is the plugin's, where local modules are looked for first."""
        self.modules = {module.name: module for module in modules}
        self._folders = [str(folder)] if folder else []

    @contextmanager
    def active(self) -> Iterator[None]:
        """Inside, local modules are imported afresh. Afterwards the process has the ones that it had before."""
        with _ONE_AT_A_TIME:
            search_path, before = list(sys.path), self._unload()
            sys.path += self._folders  # For any processes that the plugin starts.
            sys.meta_path.insert(0, self)
            try:
                yield
            finally:
                self._unload()
                sys.meta_path.remove(self)
                sys.path[:] = search_path
                sys.modules.update(before)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Python calls this for each import. None leaves the module to Python's own search."""
        if name not in self.modules and (spec := self._local_spec(name, path)):
            if not spec.origin:  # A folder with no __init__.py has no code of its own.
                return spec
            self._on_unread_module(name, Path(spec.origin))
        if module := self.modules.get(name):
            return spec_from_file_location(name, module.file, loader=_SourceLoader(module))
        if any(held.startswith(f"{name}.") for held in self.modules):  # Such a folder, which this machine lacks.
            return ModuleSpec(name, None, is_package=True)
        return None

    def _on_unread_module(self, name: str, file: Path) -> None:
        raise ImportError(
            f"jmsim cannot tell when {file} is edited; import '{name}' at the top of the plugin", name=name
        )

    def _local_spec(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Where a local module is. An installed module is never hidden by a file beside the plugin."""
        if name in _NEVER_LOCAL or (path is not None and not is_local(name)):
            return None
        if path is not None:
            return _unless_compiled(_search(name, path))
        finders = (f for f in sys.meta_path if hasattr(f, "find_spec") and not isinstance(f, Importer))
        specs = (finder.find_spec(name, None) for finder in finders)
        usual = next(filter(None, specs), None)
        if usual and not _is_local_spec(usual):
            return None
        beside = _search(name, self._folders)
        return _unless_compiled(beside if beside and (beside.origin or not usual) else usual)

    def _unload(self) -> dict[str, ModuleType]:
        tops = {*loaded_modules(), *(name.partition(".")[0] for name in self.modules)}
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in tops}


class Recorder(Importer):
    """Reads each local module as it is imported, and with a package all the modules in it."""

    def _on_unread_module(self, name: str, file: Path) -> None:
        module = self.modules[name] = LocalModule(name, file.absolute(), file.read_bytes())
        for inner in _package_files(file.parent) if module.is_package else ():
            if inner.suffix == ".py" and inner.stem.isidentifier():
                dotted = ".".join([name, *inner.relative_to(file.parent).with_suffix("").parts]).removesuffix(
                    ".__init__"
                )
                self.modules.setdefault(dotted, LocalModule(dotted, inner.absolute(), inner.read_bytes()))

    def complete(self, names: Iterable[str]) -> tuple[LocalModule, ...]:
        """Add these modules, and all that any module imports inside a function, without running them."""
        waiting, searched, scanned = set(names), set[str](), set[str]()
        while waiting or self.modules.keys() - scanned:
            for name in sorted(waiting):
                self._read(name)
            searched |= waiting
            unread = [module for name, module in self.modules.items() if name not in scanned]
            scanned |= self.modules.keys()
            waiting = {name for module in unread for name in imported_names(module.source, _package(module))} - searched
        return tuple(self.modules[name] for name in sorted(self.modules))

    def _read(self, dotted: str) -> None:
        """The end of the name may be that of something inside a module."""
        name, *rest = dotted.split(".")
        spec = None if name in self.modules else self._local_spec(name, None)
        while spec and not spec.origin and rest:
            name += f".{rest.pop(0)}"
            spec = _unless_compiled(_search(name, spec.submodule_search_locations or ()))
        if spec and spec.origin and name not in self.modules:
            self._on_unread_module(name, Path(spec.origin))


class _SourceLoader(SourceFileLoader):
    """Never reads or writes compiled files, whose time stamps miss an edit within a second."""

    def __init__(self, module: LocalModule) -> None:
        super().__init__(module.name, str(module.file))
        self._source = module.source

    def get_code(self, fullname: str | None) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


def imported_names(source: bytes, package: str = "") -> Iterator[str]:
    """Whatever a file may import, anywhere in it. `package` is where its relative imports start."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return  # Importing it reports this.
    for node in ast.walk(tree):
        names = []
        match node:
            case ast.Import():
                names = [alias.name for alias in node.names]
            case ast.ImportFrom():
                start = "." * node.level + (f"{node.module}." if node.module else "")
                names = [start + alias.name for alias in node.names]
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(str(name)), *_]):
                names = [name] if name and called in _IMPORT_FUNCTIONS else []
        for name in names:
            with suppress(ImportError):
                yield resolve_name(name, package)


def is_local(name: str) -> bool:
    """Of a module whose top-level package has been imported."""
    top = name.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__spec__", None)
    if top in _NEVER_LOCAL or not isinstance(spec, ModuleSpec):
        return False
    return isinstance(spec.loader, _SourceLoader) or _is_local_spec(spec)


def loaded_modules() -> Mapping[str, ModuleType]:
    """The local modules and packages that this process has imported, by top-level name."""
    return {name: module for name, module in list(sys.modules.items()) if "." not in name and is_local(name)}


def _package(module: LocalModule) -> str:
    return module.name if module.is_package else module.name.rpartition(".")[0]


def _package_files(package: Path) -> Iterator[Path]:
    """Those in it and in the folders below it that could be imported from."""
    for folder, inner, names in os.walk(package):
        inner[:] = sorted(filter(str.isidentifier, inner))
        yield from (Path(folder, name) for name in sorted(names))


def _search(name: str, folders: Iterable[str]) -> ModuleSpec | None:
    """Python's own search of these folders, by their present listings and without importing any package."""
    listed = list(folders)
    for folder in listed:
        sys.path_importer_cache.pop(folder, None)
    if (located := PathFinder.find_spec(name.rpartition(".")[2], listed)) is None:
        return None
    spec = ModuleSpec(name, None, origin=located.origin)
    spec.submodule_search_locations = list(located.submodule_search_locations or ()) or None
    return spec


def _unless_compiled(spec: ModuleSpec | None) -> ModuleSpec | None:
    return spec if spec and (not spec.origin or _is_source(spec.origin)) else None


def _is_local_spec(spec: ModuleSpec) -> bool:
    """Of a top-level module."""
    if spec.origin and not _is_source(spec.origin):
        return False
    places = list(spec.submodule_search_locations or filter(None, [spec.origin]))
    return bool(places) and not any(_holds_installed_packages(os.path.dirname(place)) for place in places)


@cache
def _is_source(origin: str) -> bool:
    """Whether it is Python source throughout. Compiled code cannot be imported twice in a process."""
    file = Path(origin)
    if file.suffix != ".py" or not file.is_file():
        return False
    if file.name != "__init__.py" or _holds_installed_packages(str(file.parent.parent)):
        return True
    return not any(inner.name.endswith(tuple(EXTENSION_SUFFIXES)) for inner in _package_files(file.parent))


@cache
def _holds_installed_packages(folder: str) -> bool:
    path = Path(folder).resolve()
    standard = {Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib")}
    return (
        path in standard
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        or any(path.glob("*.dist-info"))
    )
