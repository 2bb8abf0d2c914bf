"""The registry of baselines."""

from collections.abc import Callable

from jmsim.errors import InputError, meant
from jmsim.model.events.baselines import accelerated
from jmsim.model.events.baselines.base import Baseline
from jmsim.model.events.baselines.exponential import Exponential, Gompertz
from jmsim.model.events.baselines.flexible import BSpline, Piecewise, RestrictedCubic
from jmsim.model.events.baselines.harmonic import Harmonic
from jmsim.model.events.baselines.unspecified import Unspecified
from jmsim.model.events.baselines.weibull import Weibull
from jmsim.spec.model.event import Event
from jmsim.spec.unavailable import unknown

# Each is made from its knots, if it has any.
BASELINES: dict[str, dict[str, Callable[[tuple[float, ...]], Baseline]]] = {
    "ph": {
        "exponential": lambda _: Exponential(),
        "weibull": lambda _: Weibull(),
        "gompertz": lambda _: Gompertz(),
        "piecewise": Piecewise,
        "bspline": BSpline,
        "rcs": RestrictedCubic,
        "harmonic": lambda _: Harmonic(),
        "unspecified": lambda _: Unspecified(),
    },
    "aft": {
        "weibull": lambda _: accelerated.WEIBULL,
        "lognormal": lambda _: accelerated.LOGNORMAL,
        "loglogistic": lambda _: accelerated.LOGLOGISTIC,
    },
}
KNOTS = {"piecewise": 4, "bspline": 2, "rcs": 2}  # interior ones, by default


def baseline(spec: Event, knots: tuple[float, ...]) -> Baseline:
    if spec.baseline == "rcs" and knots[0] <= 0:
        raise InputError("a spline in log time needs a lower bound above 0; raise it", ("bounds",))
    return maker(spec)(knots)


def maker(spec: Event) -> Callable[[tuple[float, ...]], Baseline]:
    if spec.form not in BASELINES:
        raise InputError(unknown("form", spec.form, BASELINES), ("form",))
    name, choices = spec.baseline.replace("log-", "log"), BASELINES[spec.form]
    if name in choices:
        return choices[name]
    for form, others in BASELINES.items():
        if name in others:
            raise InputError(f"baseline '{spec.baseline}' needs `form: {form}`", ("baseline",))
    everywhere = [known for baselines in BASELINES.values() for known in baselines]
    offered = everywhere if meant(name, everywhere) else choices
    raise InputError(unknown("baseline", spec.baseline, offered), ("baseline",))
