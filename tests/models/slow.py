"""The models written out from their mathematics, a subject at a time, with nothing from jmsim.

A new family, trajectory, baseline or association needs one more entry in its table here. The tests of the
likelihood, its derivatives and the generator then take it in.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy import integrate, special, stats


@dataclass(frozen=True)
class Entry:
    spec: dict  # its keys in a model
    truth: dict  # typical values of its parameters
    function: Callable


def curve(c, t):
    return c["a"] + c["b"] * np.exp(-c["k"] * t)


# m(t) from a subject's own coefficients.
TRAJECTORIES = {
    "line": Entry(
        {"fixed": "1 + t", "random": "1 + t"},
        {"coef.Intercept": 0.3, "coef.t": -0.4, "tau.Intercept": 0.6, "tau.t": 0.3},
        lambda c, t: c["Intercept"] + c["t"] * t,
    ),
    "level": Entry(
        {"fixed": "1", "random": "1"},
        {"coef.Intercept": 0.3, "tau.Intercept": 0.6},
        lambda c, t: c["Intercept"] + 0 * t,
    ),
    "curve": Entry(
        {"curve": "a + b*exp(-k*t)", "parameters": {"a": 0, "b": 1, "k": 2}, "random": "a + k"},
        {"coef.a": -0.2, "coef.b": 1.2, "coef.k": 2.0, "tau.a": 0.6, "tau.k": 0.2},
        curve,
    ),
}

# The log density of a measurement y about m.
FAMILIES = {
    "gaussian": Entry({}, {"sigma": 0.8}, lambda y, m, own: stats.norm.logpdf(y, m, own["sigma"])),
    "poisson": Entry({}, {}, lambda y, m, own: stats.poisson.logpmf(y, np.exp(m))),
    "bernoulli": Entry({}, {}, lambda y, m, own: stats.bernoulli.logpmf(y, special.expit(m))),
    "binomial": Entry({"trials": 4}, {}, lambda y, m, own: stats.binom.logpmf(y, 4, special.expit(m))),
}

# The term at time t, from the whole trajectory m.
ASSOCIATIONS = {"value": Entry({"term": "value(z)"}, {}, lambda m, t: m(t))}


def integral(f, end, breaks=()):
    """Of f over (0, end), in log time, which tames a singular start. Both may hold many problems."""
    points = [-30, -8, -2, *(np.log(edge / end) for edge in breaks if edge < end)]
    return integrate.quad_vec(
        lambda s: f(end * np.exp(s)) * end * np.exp(s), -150, 0, epsrel=1e-11, points=points
    )[0]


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


_AFT = {"coef.Intercept": 0.2, "scale": 0.7}
BASELINES = {
    ("ph", "weibull"): Entry({}, {"rate": 0.7, "shape": 1.4}, proportional(_weibull)),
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
        steady = coef.get("Intercept", 0) + coef["arm"] * arm
        return lambda t: steady + coef[self.term] * feature(lambda s: path(coefficients, s), t)

    def hazards(self, values, coefficients, arm, t):
        """log h(t) and H(t)."""
        return self.event.function(below("death.", values), self.eta(values, coefficients, arm), t)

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


EVENT_CASES = [
    Case("gaussian", trajectory, *baseline, association)
    for trajectory, baseline, association in product(TRAJECTORIES, BASELINES, ASSOCIATIONS)
]
CASES = [
    Case(family, trajectory, *baseline)
    for family, trajectory, baseline in product(FAMILIES, TRAJECTORIES, BASELINES)
] + [case for case in EVENT_CASES if case.association != "value"]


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
