"""Telling whoever listens how far a fit has come. By default nobody does."""

from collections.abc import Callable
from contextvars import ContextVar

LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def announce(stage: str) -> None:
    if listener := LISTENER.get():
        listener(stage)
