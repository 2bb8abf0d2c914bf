"""A function given from Python, pickled together with the user's own code that it relies on."""

import dis
import inspect
import io
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from jmsim.methods.local_modules import loaded_modules


def pickled(function: Callable[..., Any]) -> tuple[bytes, set[str]]:
    """The pickle, and the modules that are not in it but that loading or calling it may import.

    Local modules go in as they are in memory, so a value set in one at run time counts. If one holds something that
    cannot be pickled, such as a lock, they are left to be imported.
    """
    own = list(filter(None, [inspect.getmodule(function)]))
    try:
        return _dump(function, [*own, *loaded_modules().values()])
    except Exception:
        return _dump(function, own)


def _dump(function: Callable[..., Any], by_value: Iterable[ModuleType]) -> tuple[bytes, set[str]]:
    already = cloudpickle.list_registry_pickle_by_value()
    added = {module for module in by_value if module.__name__ not in already}
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(function)
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue(), pickler.imports


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that the pickle refers to by name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.imports: set[str] = set()
        self._by_value = cloudpickle.list_registry_pickle_by_value()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.imports.update(_imported_by(value))
        elif isinstance(value, ModuleType | FunctionType | type):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
            if name and self._by_value.isdisjoint([name, name.partition(".")[0]]):
                self.imports.add(name)
        elif callable(value) and isinstance(home := getattr(value, "__module__", None), str):
            self.imports.add(home)  # A wrapped function, as from functools.cache, is always pickled by name.
        return super().reducer_override(value)


def _imported_by(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME" and (module := instruction.argval):
            yield module
        elif instruction.opname == "IMPORT_FROM" and module:
            yield f"{module}.{instruction.argval}"
