"""A joint model to which features are added in any combination, written out with nothing from jmsim."""

from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np
from scipy import special, stats

from tests.likelihood.slow import integral

FEATURES = ("strata", "changing", "competing", "recurrent", "entry", "counts", "limit", "selection", "jumps")


@dataclass(frozen=True)
class Person:
    site: str
    entry: float
    time: float
    cause: int  # 0 censored, 1 death, 2 transplant
    z: dict  # by time; None for a missed visit
    counts: dict = field(default_factory=dict)
    relapses: tuple = ()
    doses: tuple = ((0, 0),)  # (from when, dose)
    limit: float = -0.2

    def dose(self, t, just_before):
        """A measurement sees a change made at its own time; a hazard does not."""
        earlier = [dose for start, dose in self.doses if start < t or (start == t and not just_before)]
        return earlier[-1] if earlier else self.doses[0][1]


# With ties, an entry and a change of dose at a death, a change at a visit, and somebody who was never seen.
PEOPLE = (
    Person("a", 0, 1.1, 1, {0: 0.7, 0.4: -0.6, 0.9: None}, {0.2: 2}, (0.3, 0.8), ((0, 1), (0.4, 2), (1.1, 0))),
    Person("b", 0.3, 1.7, 0, {0.3: None, 1.2: 1.3}, {0.5: 0, 1.2: 3}, (0.8,), ((0, 0), (0.75, 1))),
    Person("a", 0.5, 1.1, 1, {0.5: -0.2, 1: 0.4}, {}, (), ((0, 1),)),
    Person("b", 0, 0.5, 1, {0: -1}, {0: 1}, (0.1, 0.2, 0.45), limit=0.1),
    Person("a", 0.2, 1.4, 2, {}),
    Person("a", 0, 0.5, 1, {0: 0.2}, {0.5: 1}),
)


@dataclass(frozen=True)
class Combination:
    """A marker z and an event `death`, with some of FEATURES."""

    features: tuple

    def __str__(self):
        return "+".join(self.features)

    def __contains__(self, feature):
        return feature in self.features

    def terms(self):
        """Each event's coefficients."""
        death = {"value(z)": 0.5, "dose": -0.3, "value(n)": 0.4, "effect(relapse.Intercept)": 0.7}
        needs = {"dose": "changing", "value(n)": "counts", "effect(relapse.Intercept)": "recurrent"}
        found = {"death": {term: x for term, x in death.items() if term not in needs or needs[term] in self}}
        found |= {"transplant": {"value(z)": -0.4}} if "competing" in self else {}
        return found | ({"relapse": {"value(z)": 0.3}} if "recurrent" in self else {})

    def document(self):
        """As a model file."""
        z = {"fixed": "1 + t" + " + dose" * ("changing" in self), "random": "1"}
        z |= {"limit": "lod"} if "limit" in self else {}
        z |= {"missing": "1 + value(z)" + " + z" * ("limit" not in self)} if "selection" in self else {}
        markers = {"z": z} | ({"n": {"family": "poisson", "fixed": "1 + t"}} if "counts" in self else {})
        own = {"death": {"code": 1}, "transplant": {"code": 2}, "relapse": {"recurrent": True, "random": "1"}}
        shared = {"baseline": "unspecified" if "jumps" in self else "weibull"}
        shared |= {"strata": "site"} if "strata" in self else {}
        events = {name: {"terms": " + ".join(x), **own[name], **shared} for name, x in self.terms().items()}
        data = {"varying": ["dose"]} if "changing" in self else {}
        data |= {"entry": "entry"} if "entry" in self else {}
        return {"model": {"markers": markers, "events": events}, "data": data}

    @property
    def effects(self):
        return ["z", *["n"] * ("counts" in self), *["relapse"] * ("recurrent" in self)]

    def baselines(self, event):
        return [f"{event}.{site}" for site in "ab"] if "strata" in self else [event]

    def truth(self):
        values = {"z.coef.Intercept": 0.3, "z.coef.t": -0.4, "z.sigma": 0.8}
        values |= {"z.coef.dose": 0.25} if "changing" in self else {}
        values |= {"z.missing.Intercept": -0.8, "z.missing.value(z)": -0.2} if "selection" in self else {}
        values |= {"z.missing.z": 0.6} if "selection" in self and "limit" not in self else {}
        values |= {"n.coef.Intercept": 0.1, "n.coef.t": 0.2} if "counts" in self else {}
        values |= {f"{owner}.tau.Intercept": 0.6 - 0.1 * j for j, owner in enumerate(self.effects)}
        values |= {f"rho({a}.Intercept, {b}.Intercept)": 0.3 for a, b in combinations(self.effects, 2)}
        for j, (event, terms) in enumerate(self.terms().items()):
            values |= {f"{event}.coef.{term}": x for term, x in terms.items()}
            for k, key in enumerate(self.baselines(event)):
                values |= {f"{key}.rate": [0.4, 0.15, 0.9][j] * (1 + k), f"{key}.shape": 1.4 - 0.6 * k}
        return values

    def occurrences(self, event, person):
        if event == "relapse":
            return person.relapses
        return (person.time,) * (person.cause == {"death": 1, "transplant": 2}[event])

    def baseline(self, event, person):
        return f"{event}.{person.site}" if "strata" in self else event

    def loglik(self, values, people, jumps=None):
        """`jumps` are {baseline: {time: size}}. The random effects are summed out on a plain, even grid."""
        axis = np.linspace(-6.3, 6.3, 23)
        u = np.array(list(product(axis, repeat=len(self.effects)))).T
        log_weights = (stats.norm.logpdf(u) + np.log(axis[1] - axis[0])).sum(axis=0)
        correlation = np.eye(len(u))
        for (j, one), (k, other) in combinations(enumerate(self.effects), 2):
            correlation[j, k] = correlation[k, j] = values[f"rho({one}.Intercept, {other}.Intercept)"]
        standard = zip(self.effects, np.linalg.cholesky(correlation) @ u, strict=True)
        b = {owner: values[f"{owner}.tau.Intercept"] * x for owner, x in standard}
        total = 0.0
        for person in people:
            given = Given(self, values, jumps, person, b)
            total += special.logsumexp(given.markers() + given.events() + log_weights)
            total -= special.logsumexp(given.survival_to_entry() + log_weights)
        return total


@dataclass(frozen=True)
class Given:
    """A person's log-likelihoods, given their random effects b."""

    model: Combination
    v: dict
    jumps: dict
    person: Person
    b: dict

    @property
    def entry(self):
        return self.person.entry if "entry" in self.model else 0

    def z(self, t, just_before=False):
        fixed = self.v["z.coef.Intercept"] + self.v["z.coef.t"] * t
        return fixed + self.v.get("z.coef.dose", 0) * self.person.dose(t, just_before) + self.b["z"]

    def n(self, t):
        return self.v["n.coef.Intercept"] + self.v["n.coef.t"] * t + self.b["n"]

    def markers(self):
        total = sum(self.visit(t, y) for t, y in self.person.z.items())
        counts = self.person.counts.items() if "counts" in self.model else ()
        return total + sum(stats.poisson.logpmf(y, np.exp(self.n(t))) for t, y in counts)

    def visit(self, t, y):
        m, sigma = self.z(t), self.v["z.sigma"]

        def probit(y):
            v = self.v
            return v["z.missing.Intercept"] + v["z.missing.value(z)"] * m + v.get("z.missing.z", 0) * y

        if y is None and "selection" in self.model:
            errors = np.linspace(-8, 8, 41)[:, None]
            return np.log((stats.norm.pdf(errors) * 0.4 * special.ndtr(probit(m + sigma * errors))).sum(axis=0))
        if y is None:
            return 0
        made = special.log_ndtr(-probit(y)) if "selection" in self.model else 0
        if "limit" in self.model and y <= self.person.limit:
            return made + stats.norm.logcdf(self.person.limit, m, sigma)
        return made + stats.norm.logpdf(y, m, sigma)

    def hazard(self, event, t):
        terms = {
            "value(z)": lambda: self.z(t, just_before=True),
            "value(n)": lambda: self.n(t),
            "dose": lambda: self.person.dose(t, just_before=True),
            "effect(relapse.Intercept)": lambda: self.b["relapse"],
        }
        eta = sum(self.v[f"{event}.coef.{term}"] * terms[term]() for term in self.model.terms()[event])
        risk, key = np.exp(eta + self.b.get(event, 0)), self.model.baseline(event, self.person)
        if "jumps" in self.model:
            return self.jumps[key][t] * risk
        return self.v[f"{key}.rate"] * self.v[f"{key}.shape"] * t ** (self.v[f"{key}.shape"] - 1) * risk

    def cumulative(self, event, end):
        if "jumps" in self.model:
            times = self.jumps.get(self.model.baseline(event, self.person), ())
            return sum(self.hazard(event, t) for t in times if t <= end)
        changes = [start for start, _ in self.person.doses[1:]]
        return integral(lambda t: self.hazard(event, t), end, changes) if end else 0

    def events(self):
        total = 0
        for event in self.model.terms():
            total += sum(np.log(self.hazard(event, t)) for t in self.model.occurrences(event, self.person))
            total -= self.cumulative(event, self.person.time)
        # Relapses before entry go unseen, and nobody is excluded for them.
        return total + (self.cumulative("relapse", self.entry) if "recurrent" in self.model else 0)

    def survival_to_entry(self):
        return -sum(self.cumulative(event, self.entry) for event in self.model.terms() if event != "relapse")


def table(people):
    """Columns with a row for each time at which something was recorded."""
    rows = [
        {"id": number, "t": t, "z": p.z.get(t), "n": p.counts.get(t), "relapse": int(t in p.relapses)}
        | {"z_missed": int(p.z.get(t, 0) is None), "dose": dict(p.doses).get(t), "lod": p.limit}
        | {"site": p.site, "entry": p.entry, "time": p.time, "status": p.cause}
        for number, p in enumerate(people)
        for t in sorted({*p.z, *p.counts, *p.relapses, *dict(p.doses)})
    ]
    return {name: [row[name] for row in rows] for name in rows[0]}
