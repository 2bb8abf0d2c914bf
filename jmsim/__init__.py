"""Simulation studies of joint models of longitudinal and time-to-event data."""

from importlib import import_module
from typing import TYPE_CHECKING

from jmsim.errors import InputError, JmsimError

__all__ = ["InputError", "JmsimError", "fit", "run", "simulate", "summarize"]

if TYPE_CHECKING:
    from jmsim.api.fit import fit
    from jmsim.api.run import run
    from jmsim.api.simulate import simulate
    from jmsim.api.summarize import summarize
else:
    # Loaded on first use: every command imports this module, and NumPy alone would double `--help`'s time.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'jmsim' has no attribute '{name}'")
        return getattr(import_module(f"jmsim.api.{name}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
