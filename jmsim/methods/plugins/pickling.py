"""A function given from Python, pickled together with the user's own code that it relies on."""

import dis
import inspect
import io
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from jmsim.methods.plugins.local_modules import loaded_modules

_IMPORT_MACHINERY = {"__builtins__", "__cached__", "__loader__", "__spec__"}


def pickled(function: Callable[..., Any]) -> tuple[bytes, bytes, set[str]]:
    """The pickle, a form of it that is the same in every session, and the other modules that it may import.

    Local modules go in as they are in memory, so a value set in one at run time counts. If one holds something that
    cannot be pickled, such as a lock, they are left to be imported.
    """
    defining_module = list(filter(None, [inspect.getmodule(function)]))
    try:
        return _dump(function, [*defining_module, *loaded_modules().values()])
    except Exception:
        return _dump(function, defining_module)


def _dump(function: Callable[..., Any], by_value: Iterable[ModuleType]) -> tuple[bytes, bytes, set[str]]:
    already = cloudpickle.list_registry_pickle_by_value()
    added = {module for module in by_value if module.__name__ not in already}
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(function)
        _SortingPickler(comparable := io.BytesIO()).dump(function)
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue(), comparable.getvalue(), pickler.imports


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that the pickle refers to by name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.imports: set[str] = set()
        self._by_value = cloudpickle.list_registry_pickle_by_value()

    def reducer_override(self, value: Any) -> Any:
        name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if not isinstance(name, str) or not (callable(value) or isinstance(value, ModuleType)):
            return super().reducer_override(value)
        by_value = name == "__main__" or not self._by_value.isdisjoint([name, name.partition(".")[0]])
        # A wrapped function, as from functools.cache, is always pickled by name.
        if not by_value or not isinstance(value, ModuleType | FunctionType | type):
            self.imports.add(name)
        elif isinstance(value, ModuleType):
            content = {key: entry for key, entry in vars(value).items() if key not in _IMPORT_MACHINERY}
            return _Module, (self.globals_ref.setdefault(id(vars(value)), {}),), content
        if isinstance(value, FunctionType) and by_value and (imported := list(_imported_by(value.__code__))):
            self.imports.update(filter(None, [*imported, value.__globals__.get("__package__")]))  # If one is relative.
        return super().reducer_override(value)


class _SortingPickler(_Pickler):
    """Python orders a set of texts differently in each session. What this writes is compared, and never loaded."""

    def persistent_id(self, value: Any) -> str | None:
        of_texts = type(value) in (set, frozenset) and all(isinstance(member, str) for member in value)
        return repr(sorted(value)) if of_texts else None


class _Module:
    """Stands for a module. Unlike cloudpickle's own copy of one, its attributes are its functions' globals."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.__dict__ = namespace


def _imported_by(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM" and module:
            yield f"{module}.{instruction.argval}"
        elif isinstance(instruction.argval, CodeType):
            yield from _imported_by(instruction.argval)
