"""Simulation studies of joint models of longitudinal and time-to-event data."""

from importlib import import_module
from typing import TYPE_CHECKING

from jmsim.errors import InputError, JmsimError

__all__ = [
    "InputError",
    "JmsimError",
    "accuracy",
    "contrast",
    "diagnose",
    "explore",
    "fit",
    "fit_methods",
    "load_fit",
    "lrt",
    "method",
    "pilot_scenario",
    "power",
    "predict",
    "run",
    "simulate",
    "summarize",
]

if TYPE_CHECKING:
    from jmsim.api.accuracy import accuracy
    from jmsim.api.contrast import contrast
    from jmsim.api.diagnose import diagnose
    from jmsim.api.explore import explore
    from jmsim.api.fit import fit, fit_methods
    from jmsim.api.lrt import lrt
    from jmsim.api.method import method
    from jmsim.api.pilot import pilot_scenario
    from jmsim.api.power import power
    from jmsim.api.predict import predict
    from jmsim.api.run import run
    from jmsim.api.saved import load_fit
    from jmsim.api.simulate import simulate
    from jmsim.api.summarize import summarize
else:
    _MODULES = {"fit_methods": "fit", "load_fit": "saved", "pilot_scenario": "pilot"}

    # Loaded on first use: every command imports this module, and NumPy alone would double `--help`'s time.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'jmsim' has no attribute '{name}'")
        return getattr(import_module(f"jmsim.api.{_MODULES.get(name, name)}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
