"""The registry of baselines."""

from collections.abc import Callable

from jmsim.errors import InputError, suggest
from jmsim.models.baselines import accelerated
from jmsim.models.baselines.base import Baseline
from jmsim.models.baselines.unspecified import Unspecified
from jmsim.models.baselines.weibull import Weibull
from jmsim.spec.model import Event

BASELINES: dict[str, dict[str, Callable[[Event], Baseline]]] = {
    "ph": {
        "weibull": lambda _: Weibull(),
        "unspecified": lambda _: Unspecified(),
    },
    "aft": {
        "weibull": lambda _: accelerated.WEIBULL,
        "lognormal": lambda _: accelerated.LOGNORMAL,
        "loglogistic": lambda _: accelerated.LOGLOGISTIC,
    },
}


def baseline(spec: Event) -> Baseline:
    if spec.form not in BASELINES:
        raise InputError(f"unknown form '{spec.form}'; {suggest(spec.form, BASELINES)}", ("form",))
    name, choices = spec.baseline.replace("-", ""), BASELINES[spec.form]
    if name in choices:
        return choices[name](spec)
    for form, others in BASELINES.items():
        if name in others:
            raise InputError(f"baseline '{spec.baseline}' needs `form: {form}`", ("baseline",))
    raise InputError(f"unknown baseline '{spec.baseline}'; {suggest(name, choices)}", ("baseline",))
