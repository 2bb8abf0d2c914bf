"""Tables of things by name, to which a package that lies above them can add its own."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")

# Packages that bring a whole kind of model. Importing one registers its parts.
EXTENSIONS = ("jmsim.revival",)


def import_extensions(module: str) -> None:
    """That module of each, which registers a part that is too slow to import for every use."""
    for package in EXTENSIONS:
        import_module(f"{package}.{module}")


class Registry(Mapping[str, T]):
    """The extensions are imported only when a name is missing or all are listed, so most studies never load them."""

    def __init__(self, entries: Mapping[str, T], extensions: tuple[str, ...] = EXTENSIONS) -> None:
        self._entries = dict(entries)
        self._extensions = extensions

    def register(self, name: str, entry: T) -> None:
        self._entries[name] = entry

    def __getitem__(self, name: str) -> T:
        return (self._entries if name in self._entries else self._extended())[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._extended())

    def __len__(self) -> int:
        return len(self._extended())

    def _extended(self) -> dict[str, T]:
        for package in self._extensions:
            import_module(package)
        return self._entries
