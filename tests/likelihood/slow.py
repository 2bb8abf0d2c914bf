"""The models written out from their mathematics, a subject at a time, with nothing from jmsim.

A new family, trajectory, baseline or association needs one more entry in its table here. The tests of the
likelihood, its derivatives and the generator then take it in.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import cycle, pairwise, product

import numpy as np
from scipy import integrate, interpolate, special, stats


@dataclass(frozen=True)
class Entry:
    spec: dict  # its keys in a model
    truth: dict  # typical values of its parameters
    function: Callable
    breaks: tuple = ()  # times at which it jumps or bends


def curve(c, t, order=0):
    if order < 0:
        return c["a"] * t - c["b"] * np.expm1(-c["k"] * t) / c["k"]
    return c["a"] * (not order) + c["b"] * (-c["k"]) ** order * np.exp(-c["k"] * t)


def power(k):
    return interpolate.PPoly(np.eye(k + 1)[:, :1], [0, 1])


def natural(knots, heights):
    """The natural cubic spline through these points, continued as a line on both sides."""
    spline = interpolate.CubicSpline(knots, heights, bc_type="natural")
    left, right = spline([knots[0], knots[-1]], 1)
    spline.extend(np.array([[0], [0], [left], [heights[0] - left]]), np.array([knots[0] - 1.0]))
    spline.extend(np.array([[0], [0], [right], [heights[-1]]]), np.array([knots[-1] + 1.0]))
    return spline


def b_spline(knots, coefficients, degree=3):
    return interpolate.BSpline(np.pad(knots, degree, mode="edge"), coefficients, degree)


def _from_zero(f):
    return lambda t: f(t) - f(0)


def linear(columns):
    """The trajectory that is a sum of these piecewise polynomials, each with its coefficient."""
    orders = {
        0: columns,
        1: {name: f.derivative() for name, f in columns.items()},
        -1: {name: _from_zero(f.antiderivative()) for name, f in columns.items()},
    }
    return lambda c, t, order=0: sum(c[name] * f(t) for name, f in orders[order].items())


_NS, _BS = "ns(t, knots=[0.8], bounds=[0, 1.5])", "bs(t, knots=[0.7], degree=2, bounds=[0, 1.5])"
_LINE = {"Intercept": power(0), "t": power(1)}

# m(t) from a subject's own coefficients; with order 1 its slope, and with order -1 its area from zero.
TRAJECTORIES = {
    "line": Entry(
        {"fixed": "1 + t", "random": "1 + t"},
        {"coef.Intercept": 0.3, "coef.t": -0.4, "tau.Intercept": 0.6, "tau.t": 0.3},
        linear(_LINE),
    ),
    "level": Entry(
        {"fixed": "1", "random": "1"}, {"coef.Intercept": 0.3, "tau.Intercept": 0.6}, linear({"Intercept": power(0)})
    ),
    "curve": Entry(
        {"curve": "a + b*exp(-k*t)", "parameters": {"a": 0, "b": 1, "k": 2}, "random": "a + k"},
        {"coef.a": -0.2, "coef.b": 1.2, "coef.k": 2.0, "tau.a": 0.6, "tau.k": 0.2},
        curve,
    ),
    "poly": Entry(
        {"fixed": "1 + poly(t, 2)", "random": "0 + poly(t, 2)"},
        {"coef.Intercept": 0.3, "coef.poly(t, 2)[1]": 0.5, "coef.poly(t, 2)[2]": -0.3}
        | {"tau.poly(t, 2)[1]": 0.3, "tau.poly(t, 2)[2]": 0.1},
        linear({"Intercept": power(0), "poly(t, 2)[1]": power(1), "poly(t, 2)[2]": power(2)}),
    ),
    "ns": Entry(
        {"fixed": f"1 + {_NS}", "random": f"0 + {_NS}"},
        {"coef.Intercept": 0.3, f"coef.{_NS}[1]": -0.5, f"coef.{_NS}[2]": 0.1}
        | {f"tau.{_NS}[1]": 0.3, f"tau.{_NS}[2]": 0.2},
        linear({"Intercept": power(0)} | {f"{_NS}[{k}]": natural([0, 0.8, 1.5], np.eye(3)[k]) for k in (1, 2)}),
        (0.8, 1.5),
    ),
    "bs": Entry(
        {"fixed": f"1 + {_BS}", "random": "1"},
        {"coef.Intercept": 0.3, f"coef.{_BS}[1]": -0.5, f"coef.{_BS}[2]": 0.1, f"coef.{_BS}[3]": -0.2}
        | {"tau.Intercept": 0.6},
        linear({"Intercept": power(0)} | {f"{_BS}[{k}]": b_spline([0, 0.7, 1.5], np.eye(4)[k], 2) for k in (1, 2, 3)}),
        (0.7,),
    ),
    "broken_line": Entry(
        {"fixed": "1 + min(t, 0.6) + I(t > 0.9)", "random": "1 + min(t, 0.6)"},
        {"coef.Intercept": 0.3, "coef.min(t, 0.6)": -0.8, "coef.I(t > 0.9)": 0.7}
        | {"tau.Intercept": 0.6, "tau.min(t, 0.6)": 0.3},
        linear(
            {
                "Intercept": power(0),
                "min(t, 0.6)": interpolate.PPoly([[1, 0], [0, 0.6]], [0, 0.6, 1]),
                "I(t > 0.9)": interpolate.PPoly([[0, 1]], [0, np.nextafter(0.9, 1), 1]),
            }
        ),
        (0.6, 0.9),
    ),
}

# The log density of a measurement y about m.
FAMILIES = {
    "gaussian": Entry({}, {"sigma": 0.8}, lambda y, m, own: stats.norm.logpdf(y, m, own["sigma"])),
    "poisson": Entry({}, {}, lambda y, m, own: stats.poisson.logpmf(y, np.exp(m))),
    "bernoulli": Entry({}, {}, lambda y, m, own: stats.bernoulli.logpmf(y, special.expit(m))),
    "binomial": Entry({"trials": 4}, {}, lambda y, m, own: stats.binom.logpmf(y, 4, special.expit(m))),
}

LAG = 0.4


def _lagged(order):
    return lambda path, own, random, arm, t: path(own, np.maximum(t - LAG, 0), order)


# The term at time t, from the trajectory, the subject's own coefficients, and their random parts.
ASSOCIATIONS = {
    "value": Entry({"term": "value(z)"}, {}, lambda path, own, random, arm, t: path(own, t)),
    "slope": Entry({"term": "slope(z)"}, {}, lambda path, own, random, arm, t: path(own, t, 1)),
    "area": Entry({"term": "area(z)"}, {}, lambda path, own, random, arm, t: path(own, t, -1)),
    "random": Entry({"term": "random(z)"}, {}, lambda path, own, random, arm, t: path(random, t)),
    "effect": Entry({"term": "effect(z.Intercept)"}, {}, lambda path, own, random, arm, t: random["Intercept"]),
    "by_arm": Entry({"term": "value(z):arm"}, {}, lambda path, own, random, arm, t: path(own, t) * arm),
    "late_value": Entry({"term": f"value(z, lag={LAG})"}, {}, _lagged(0), (LAG,)),
    "late_slope": Entry({"term": f"slope(z, lag={LAG})"}, {}, _lagged(1), (LAG,)),
    "late_area": Entry({"term": f"area(z, lag={LAG})"}, {}, _lagged(-1), (LAG,)),
}


def integral(f, end, breaks=()):
    """Of f over (0, end), at first in log time to tame a singular start. Both may hold many problems."""
    first, *_ = edges = [np.minimum(edge, end) for edge in (*sorted(set(breaks)), np.inf)]
    total = integrate.quad_vec(
        lambda s: f(first * np.exp(s)) * first * np.exp(s), -150, 0, epsrel=1e-11, points=[-30, -8, -2]
    )[0]
    for a, b in pairwise(edges):
        if np.any(b > a):
            total = total + integrate.quad_vec(lambda s, a=a, b=b: f(a + s * (b - a)) * (b - a), 0, 1)[0]
    return total


def proportional(baseline):
    """From h0(own, t) to the function that gives log h(t) and H(t)."""

    def hazards(own, eta, t, breaks=()):
        def hazard(s):
            return baseline(own, s) * np.exp(eta(s))

        return np.log(baseline(own, t)) + eta(t), integral(hazard, t, breaks)

    return hazards


def accelerated(error):
    """log V(T) = scale * e, where V is the integral of exp(-eta)."""

    def hazards(own, eta, t, breaks=()):
        clock = integral(lambda s: np.exp(-eta(s)), t, breaks)
        e = np.log(clock) / own["scale"]
        return error.logpdf(e) - error.logsf(e) - eta(t) - np.log(own["scale"] * clock), -error.logsf(e)

    return hazards


def _weibull(own, t):
    return own["rate"] * own["shape"] * t ** (own["shape"] - 1)


def _listed(name, values):
    return {f"{name}[{k}]": value for k, value in enumerate(values, 1)}


def _piecewise(own, t):
    return np.select([t <= 0.6, t <= 1.1], [own["rates[1]"], own["rates[2]"]], own["rates[3]"])


def _b_spline(own, t):
    return np.exp(b_spline([0, 0.6, 1.5], list(below("spline", own).values()))(np.minimum(t, 1.5)))


@cache
def _through(*heights):
    return natural(np.log([0.2, 0.6, 1.5]), heights)


def _restricted_cubic(own, t):
    return np.exp(_through(*below("spline", own).values())(np.log(t)))


_AFT = {"coef.Intercept": 0.2, "scale": 0.7}
BASELINES = {
    ("ph", "weibull"): Entry({}, {"rate": 0.7, "shape": 1.4}, proportional(_weibull)),
    ("ph", "exponential"): Entry({}, {"rate": 0.7}, proportional(lambda own, t: own["rate"])),
    ("ph", "gompertz"): Entry(
        {}, {"rate": 0.7, "shape": -0.4}, proportional(lambda own, t: own["rate"] * np.exp(own["shape"] * t))
    ),
    ("ph", "piecewise"): Entry(
        {"knots": [0.6, 1.1]}, _listed("rates", [0.9, 0.3, 1.2]), proportional(_piecewise), (0.6, 1.1)
    ),
    ("ph", "bspline"): Entry(
        {"knots": [0.6], "bounds": [0, 1.5]},
        _listed("spline", [0.1, -1.2, -0.3, 0.4, -0.6]),
        proportional(_b_spline),
        (0.6, 1.5),
    ),
    ("ph", "rcs"): Entry(
        {"knots": [0.6], "bounds": [0.2, 1.5]},
        _listed("spline", [-0.2, -0.7, 0.1]),
        proportional(_restricted_cubic),
        (0.2, 0.6, 1.5),
    ),
    ("aft", "weibull"): Entry({}, _AFT, accelerated(stats.gumbel_l)),
    ("aft", "lognormal"): Entry({}, _AFT, accelerated(stats.norm)),
    ("aft", "loglogistic"): Entry({}, _AFT, accelerated(stats.logistic)),
}


def below(prefix, values):
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


@dataclass(frozen=True)
class Subject:
    t: np.ndarray
    y: np.ndarray
    time: float
    observed: bool
    covariates: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """A marker z, and an event `death` whose terms are `arm` and one association."""

    family: str = "gaussian"
    trajectory: str = "line"
    form: str = "ph"
    baseline: str = "weibull"
    association: str = "value"

    def __str__(self):
        return "-".join(vars(self).values())

    @property
    def term(self):
        return ASSOCIATIONS[self.association].spec["term"]

    @property
    def event(self):
        return BASELINES[self.form, self.baseline]

    @property
    def effects(self):
        return list(below("tau.", TRAJECTORIES[self.trajectory].truth))

    def model(self):
        marker = {"family": self.family, **FAMILIES[self.family].spec, **TRAJECTORIES[self.trajectory].spec}
        event = {"form": self.form, "baseline": self.baseline, "terms": f"arm + {self.term}"}
        return {"markers": {"z": marker}, "events": {"death": event | self.event.spec}}

    def truth(self):
        """By the names that tables show."""
        marker = TRAJECTORIES[self.trajectory].truth | FAMILIES[self.family].truth
        event = {"coef.arm": -0.3, f"coef.{self.term}": 0.5, **self.event.truth}
        values = {f"z.{name}": x for name, x in marker.items()} | {f"death.{n}": x for n, x in event.items()}
        return values | ({self._rho: 0.4} if len(self.effects) == 2 else {})

    @property
    def _rho(self):
        return "rho(z.{}, z.{})".format(*self.effects)

    def eta(self, values, coefficients, arm):
        """The event's linear predictor as a function of time."""
        coef, path = below("death.coef.", values), TRAJECTORIES[self.trajectory].function
        feature = ASSOCIATIONS[self.association].function
        random = {name: coefficients[name] - mean for name, mean in below("z.coef.", values).items()}
        time_constant = coef.get("Intercept", 0) + coef["arm"] * arm
        return lambda t: time_constant + coef[self.term] * feature(path, coefficients, random, arm, t)

    def hazards(self, values, coefficients, arm, t):
        """log h(t) and H(t)."""
        lags, knots = ASSOCIATIONS[self.association].breaks, TRAJECTORIES[self.trajectory].breaks
        breaks = (*self.event.breaks, *lags, *(knot + sum(lags) for knot in knots))
        return self.event.function(below("death.", values), self.eta(values, coefficients, arm), t, breaks)

    def loglik(self, values, subjects):
        """The random effects are summed out on a plain, even grid."""
        axis = np.linspace(-6.6, 6.6, 45)
        u = np.array(list(product(axis, repeat=len(self.effects)))).T
        log_weights = (stats.norm.logpdf(u) + np.log(axis[1] - axis[0])).sum(axis=0)
        if len(u) == 2:
            u[1] = values[self._rho] * u[0] + np.sqrt(1 - values[self._rho] ** 2) * u[1]
        coefficients = below("z.coef.", values)
        for name, standard in zip(self.effects, u, strict=True):
            coefficients[name] = coefficients[name] + values[f"z.tau.{name}"] * standard
        path, density = TRAJECTORIES[self.trajectory].function, FAMILIES[self.family].function
        total = 0.0
        for subject in subjects:
            log_h, cumulative = self.hazards(values, coefficients, subject.covariates["arm"], subject.time)
            given = subject.observed * log_h - cumulative
            for t, y in zip(subject.t, subject.y, strict=True):
                given = given + density(y, path(coefficients, t), below("z.", values))
            total += special.logsumexp(given + log_weights)
        return total


def _meaningful(trajectory, association):
    if association == "effect":
        return "tau.Intercept" in TRAJECTORIES[trajectory].truth
    return (trajectory, association) not in {("level", "slope"), ("level", "late_slope"), ("curve", "random")}


# Every baseline meets every trajectory, and so does every association, with the baselines taking turns.
EVENT_CASES = [Case("gaussian", trajectory, *baseline) for trajectory, baseline in product(TRAJECTORIES, BASELINES)] + [
    Case("gaussian", trajectory, *baseline, association)
    for (trajectory, association), baseline in zip(
        product(TRAJECTORIES, list(ASSOCIATIONS)[1:]), cycle(BASELINES), strict=False
    )
    if _meaningful(trajectory, association)
]
CASES = EVENT_CASES + [
    Case(family, trajectory, *baseline)
    for family, trajectory, baseline in product(list(FAMILIES)[1:], list(TRAJECTORIES)[:3], BASELINES)
    if baseline[0] == "aft" or baseline[1] == "weibull"
]


def partial_loglik(coefficients, x, time, observed, efron=True):
    """Cox's, where x(t) gives everybody's terms as (term, subject)."""
    total = 0.0
    for t in np.unique(time[observed]):
        eta, dying = coefficients @ x(t), observed & (time == t)
        risk, tied = np.exp(eta), dying.sum()
        shares = np.arange(tied) / tied * efron
        total += eta[dying].sum() - np.log(risk[time >= t].sum() - shares * risk[dying].sum()).sum()
    return total


def line_covariance(values):
    sd, rho = np.array([values["z.tau.Intercept"], values["z.tau.t"]]), values["rho(z.Intercept, z.t)"]
    return np.outer(sd, sd) * np.array([[1, rho], [rho, 1]])


def predicted_lines(values, subjects):
    """(2, subject) the best linear unbiased predictions of intercept and slope."""
    mean, spread = np.array([values["z.coef.Intercept"], values["z.coef.t"]]), line_covariance(values)
    lines = []
    for subject in subjects:
        z = np.vander(subject.t, 2, increasing=True)
        variance = z @ spread @ z.T + values["z.sigma"] ** 2 * np.eye(len(z))
        lines.append(mean + spread @ z.T @ np.linalg.solve(variance, subject.y - z @ mean))
    return np.array(lines).T
