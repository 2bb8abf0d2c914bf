"""The registry of baselines."""

from jmsim.errors import InputError, meant
from jmsim.model.events.baselines.accelerated import AcceleratedWeibull, LogLogistic, LogNormal
from jmsim.model.events.baselines.base import Baseline
from jmsim.model.events.baselines.exponential import Exponential
from jmsim.model.events.baselines.flexible import BSpline, Piecewise, RestrictedCubic
from jmsim.model.events.baselines.gompertz import Gompertz
from jmsim.model.events.baselines.unspecified import Unspecified
from jmsim.model.events.baselines.weibull import Weibull
from jmsim.registry import Registry
from jmsim.spec.model.event import Event
from jmsim.spec.unavailable import unknown

BASELINES: dict[str, Registry[type[Baseline]]] = {
    "ph": Registry(
        {
            "exponential": Exponential,
            "weibull": Weibull,
            "gompertz": Gompertz,
            "piecewise": Piecewise,
            "bspline": BSpline,
            "rcs": RestrictedCubic,
            "unspecified": Unspecified,
        }
    ),
    "aft": Registry({"weibull": AcceleratedWeibull, "lognormal": LogNormal, "loglogistic": LogLogistic}),
}


def baseline(spec: Event, knots: tuple[float, ...]) -> Baseline:
    kind = baseline_class(spec)
    if kind.in_log_time and knots[0] <= 0:
        raise InputError("a spline in log time needs a lower bound above 0; raise it", ("bounds",))
    return kind.from_knots(knots)


def default_knots(spec: Event) -> int:
    """Its number of interior knots unless it says otherwise; zero if it has none, or is unknown."""
    return BASELINES["ph"].get(spec.baseline, Baseline).default_knots


def baseline_class(spec: Event) -> type[Baseline]:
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
