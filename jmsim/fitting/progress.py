"""Messages on how far a fit has come. They are dropped unless the command line has set a listener."""

from collections.abc import Callable
from contextvars import ContextVar

LISTENER: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def announce(stage: str) -> None:
    if listener := LISTENER.get():
        listener(stage)
