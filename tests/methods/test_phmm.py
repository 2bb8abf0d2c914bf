"""Clustered hazards against slow likelihoods, R's survival package, and the truth."""

from collections import Counter
from functools import cache
from itertools import product

import numpy as np
import pyarrow as pa
import pytest
from scipy.optimize import minimize
from scipy.special import gammaln

import jmsim
from tests.methods.witness import as_vector, assert_maximum

CHI_SQUARE = 3.841459  # the 95% point, on one degree of freedom


def model(**event):
    return {"model": {"events": {"e": {"baseline": "unspecified", "cluster": "c"} | event}}}


def midpoint(file, data, method="phmm", settings=None):
    """These data's times are whole. test_grouped_times.py has the default for such times."""
    return jmsim.fit(
        file, table(data), method=method, settings={f"methods.{method}.ties": "midpoint"} | (settings or {})
    )


def table(columns):
    """From arrays (cluster, member), in an order that scatters the clusters."""
    shape = columns["x"].shape
    order = np.random.default_rng(0).permutation(np.prod(shape))
    labelled = columns | {"c": np.arange(shape[0])[:, None]}
    return pa.table({name: np.broadcast_to(v, shape).ravel()[order] for name, v in labelled.items()})


def follow(rng, eta, prefix=""):
    """With one outcome the times are whole, so that there are few jumps to differentiate."""
    time = rng.standard_exponential(eta.shape) / np.exp(eta)
    time, end = time if prefix else np.ceil(25 * time), rng.integers(5, 8, eta.shape)
    return {f"{prefix}time": np.minimum(time, end), f"{prefix}status": (time <= end).astype(int)}


def centres(count=80, size=12):
    rng = np.random.default_rng(1)
    x, (a, b) = rng.integers(0, 2, (count, size)), rng.normal(size=(2, count, 1))
    return {"x": x} | follow(rng, 0.9 * a + (1.2 * b + 0.5) * x)


def hazards(data, values, jumps, event="e", prefix="", origin=0.0, ties="midpoint"):
    """Each member's status, log hazard and cumulative hazard, where the random effects are zero."""
    t, status = data[f"{prefix}time"], data[f"{prefix}status"]
    eta = values.get(f"{event}.coef.x", 0.0) * data["x"]
    if event in jumps:
        times, tied = np.unique(t[status == 1], return_counts=True)
        place, steps = np.searchsorted(times, t, side="right"), np.append(0, jumps[event])
        # Of d who tie, the k-th has met k / d of the jump: on average (d + 1) / 2d.
        unmet = status * (ties == "midpoint") * (1 - (tied + 1) / (2 * tied))[place - 1]
        exposure = np.cumsum(steps)[place] - unmet * steps[place]
        return (status, np.log([1, *jumps[event]])[place] + eta, exposure * np.exp(eta))
    rate, shape, age = values[f"{event}.rate"], values.get(f"{event}.shape", 1.0), t - origin
    return status, np.log(rate * shape * age ** (shape - 1)) + eta, rate * age**shape * np.exp(eta)


@cache
def even_grid(nodes, factors):
    """Points (factor, node) for standard normals, and their log weights."""
    points = np.linspace(-5.8, 5.8, nodes)
    weights = np.exp(-(points**2) / 2)
    grid = np.array(list(product(range(nodes), repeat=factors)))
    return points[grid].T, np.log(weights / weights.sum())[grid].sum(axis=1)


def integrated(status, log_hazard, cumulative, loadings, nodes, counts=1):
    """The effects are `loadings` (cluster, member, factor) times standard normals. Clusters occur `counts` times."""
    points, log_weights = even_grid(nodes, loadings.shape[-1])
    kinds, kind = np.unique(loadings, axis=0, return_inverse=True)
    each = np.sum(status * log_hazard, axis=1)
    for number, own in enumerate(kinds):
        effects, chosen = own @ points, kind.ravel() == number
        rows, row = np.unique(np.hstack([status, cumulative])[chosen], axis=0, return_inverse=True)
        terms = rows @ np.vstack([effects, -np.exp(effects)]) + log_weights
        top = terms.max(axis=1)  # SciPy's logsumexp takes several times as long.
        each[chosen] += (top + np.log(np.exp(terms - top[:, None]).sum(axis=1)))[row.ravel()]
    return np.sum(counts * each)


def normal_likelihood(data, origin=0.0, ties="midpoint"):
    def loglik(values, jumps):
        first, second = values["e.tau.Intercept"], values.get("e.tau.x", 0.0)
        rho, x = values.get("rho(e.Intercept, e.x)", 0.0), np.sort(data["x"], axis=1)
        ordered = {name: np.take_along_axis(v, data["x"].argsort(axis=1), 1) for name, v in data.items()}
        loadings = np.stack([first + rho * second * x, np.sqrt(1 - rho**2) * second * x], axis=-1)
        return integrated(*hazards(ordered, values, jumps, origin=origin, ties=ties), loadings, 44)

    return loglik


@pytest.mark.parametrize(
    ("event", "correlated"),
    [
        ({}, None),
        ({"random": "1 + x"}, None),
        ({"random": "1 + x"}, []),
        ({"random": "1 + x", "baseline": "weibull"}, None),
        ({"baseline": "weibull", "origin": 0.5}, None),
    ],
    ids=["intercept", "slope", "independent", "weibull", "origin"],
)
def test_phmm_maximises_the_likelihood_and_its_errors_allow_for_the_jumps(event, correlated):
    data = centres()
    fit = midpoint(model(terms="x", **event), data, settings={"model.correlated": correlated})
    assert ("rho(e.Intercept, e.x)" in fit.parameters) == ("random" in event and correlated is None)
    assert_maximum(fit, normal_likelihood(data, event.get("origin", 0.0)))


def test_breslows_rule_exposes_all_who_tie_to_the_whole_jump():
    fit = jmsim.fit(model(terms="x"), table(centres()), settings=["methods.phmm.ties=breslow"])
    assert_maximum(fit, normal_likelihood(centres(), ties="breslow"))


def test_cluster_effects_are_posterior_means_and_deviations():
    data = centres()
    fit = midpoint(model(terms="x"), data)
    values = {name: parameter.estimate for name, parameter in fit.parameters.items()}
    status, _, cumulative = hazards(data, values, {"e": fit.baselines["e"].jumps})
    b = np.linspace(-8, 8, 2001)[:, None]
    density = np.exp(b * status.sum(1) - np.exp(b) * cumulative.sum(1) - b**2 / 2 / values["e.tau.Intercept"] ** 2)
    mean, square = ((b**power * density).sum(0) / density.sum(0) for power in (1, 2))
    effects = [fit.clusters["e.Intercept"][str(c)] for c in range(len(mean))]
    assert [effect.estimate for effect in effects] == pytest.approx(mean, abs=1e-3)
    assert [effect.upper for effect in effects] == pytest.approx(mean + 1.959964 * np.sqrt(square - mean**2), abs=2e-3)


def test_gamma_frailty_maximises_its_closed_form_likelihood():
    data = centres()

    def loglik(values, jumps):
        status, log_hazard, cumulative = hazards(data, values, jumps)
        k, d = 1 / values["e.frailty_variance"], status.sum(1)
        each = gammaln(k + d) - gammaln(k) + k * np.log(k) - (k + d) * np.log(k + cumulative.sum(1))
        return np.sum(status * log_hazard) + each.sum()

    assert_maximum(midpoint(model(terms="x"), data, "gamma_frailty"), loglik)


def twins(count, genetic, common, prefixes=("",)):
    """The outcomes' components have a correlation of one half. `x` differs within some pairs."""
    rng = np.random.default_rng(2)
    mz, x = rng.integers(0, 2, (count, 1)), rng.integers(0, 2, (count, 2))
    data, both = {"x": x, "zygosity": mz + 0 * x}, rng.normal(size=(count, 4))
    for prefix in prefixes:
        u = (both + rng.normal(size=both.shape)) / np.sqrt(2)
        genes = np.where(mz, u[:, :1], (u[:, :1] + u[:, 1:3]) / np.sqrt(2))
        data |= follow(rng, np.sqrt(genetic) * genes + np.sqrt(common) * u[:, 3:] - 1.5, prefix)
    return data


def twin_likelihood(data, unique=0.0, by=False, events=("e",), nodes=30):
    """Pairs with the same data are integrated once."""
    _, first, counts = np.unique(np.hstack(list(data.values())), axis=0, return_index=True, return_counts=True)
    zygosity, x = data["zygosity"][first, :1, None], data["x"][first]

    def loglik(values, jumps):
        same = np.eye(2)
        alike = {"genetic": same + (1 - same) * (1 + zygosity) / 2, "common": np.ones((2, 2))}
        covariance = np.eye(2 * len(events)) * unique
        for part, twin in alike.items():
            levels = [f"{part}[{level}]" if by else part for level in (0, 1)]
            sd = np.hstack([np.sqrt([values[f"{e}.{name}"] for name in levels])[x] for e in events])
            rho = values.get(f"rho(a.{part}, b.{part})") or 0.0
            outcome = rho + (1 - rho) * np.eye(len(events))
            covariance = covariance + np.kron(outcome, twin) * sd[:, :, None] * sd[:, None]
        sizes, axes = np.linalg.eigh(covariance)
        parts = [hazards(data, values, jumps, e, f"{e}_" * (len(events) > 1)) for e in events]
        members = (np.hstack(part)[first] for part in zip(*parts, strict=True))
        return integrated(*members, axes * np.sqrt(sizes.clip(0))[:, None], nodes, counts)

    return loglik


@pytest.mark.parametrize("options", [{}, {"unique": 0.3}, {"by": "x"}], ids=["plain", "unique", "by"])
def test_twin_fits_maximise_the_likelihood(options):
    data = twins(8000, 1.5, 0.8)
    fit = midpoint(model(twins=options), data, settings={"methods.phmm.intervals": "wald"})
    assert_maximum(fit, twin_likelihood(data, options.get("unique", 0.0), "by" in options))


def test_two_outcomes_of_twins_maximise_the_likelihood():
    data, event = twins(100, 0.7, 0.6, ("a_", "b_")), {"baseline": "exponential", "cluster": "c", "twins": {}}
    file = {"model": {"events": {"a": event, "b": event}}, "methods": {"phmm": {"intervals": "wald"}}}
    fit, loglik = jmsim.fit(file, table(data)), twin_likelihood(data, events="ab", nodes=16)
    best = {name: p.estimate for name, p in fit.parameters.items() if ".share." not in name}
    assert fit.loglik == pytest.approx(top := loglik(best, {}), abs=1e-3)
    for name, move in product((name for name in best if best[name] is not None), (-0.03, 0.03)):
        moved = np.clip(best[name] + move, *((-1, 1) if name.startswith("rho") else (0, np.inf)))
        assert loglik(best | {name: moved}, {}) < top + 1e-4, name


def test_twins_shares_count_the_residual_variance():
    fit = jmsim.fit(model(twins={"unique": 0.3}), table(twins(3000, 3.0, 0.5)))
    genetic, common = (fit.parameters[f"e.{part}"].estimate for part in ("genetic", "common"))
    parts = np.array([genetic, common, 0.3 + np.pi**2 / 6])
    shares = [fit.parameters[f"e.share.{part}"].estimate for part in ("genetic", "common", "unique")]
    assert shares == pytest.approx(parts / parts.sum())


def fall(fit, loglik, held, limit, free):
    """Twice the fall in log-likelihood when a parameter is held at a limit and all else is refitted."""
    function, x = as_vector(fit, loglik, [held, *free])
    bounds = [(0, None)] * len(free) + [(None, None)] * (len(x) - len(free) - 1)
    return 2 * (function(x) + minimize(lambda rest: -function(np.append(limit, rest)), x[1:], bounds=bounds).fun)


@pytest.mark.parametrize(("genetic", "common"), [(0.5, 0.5), (3.0, 0.5)])
def test_twin_intervals_near_zero_are_where_the_profile_likelihood_falls(genetic, common):
    data = twins(1500, genetic, common)
    fit, loglik, checked = midpoint(model(twins={}), data), twin_likelihood(data, nodes=26), 0
    for name, other in ("e.genetic", "e.common"), ("e.common", "e.genetic"):
        found = fit.parameters[name]
        if found.se is None or found.estimate < 3 * found.se:
            low, high = (fall(fit, loglik, name, limit, [other]) for limit in (found.lower, found.upper))
            assert high == pytest.approx(CHI_SQUARE, abs=0.05)
            assert low == pytest.approx(CHI_SQUARE, abs=0.05) if found.lower else low < CHI_SQUARE
            checked += 1
    assert checked


def test_with_no_sign_of_shared_risk_the_unique_share_may_be_the_whole():
    data = twins(200, 0.0, 0.0)
    data["time"][:, 1] = 8 - data["time"][:, 0]  # the sooner one twin ends, the later the other
    found = jmsim.fit(model(twins={}), table(data)).parameters["e.share.unique"]
    assert found.lower < found.estimate == found.upper == 1


def test_a_deviation_near_zero_has_a_profile_interval():
    data = centres(15, 3)
    fit = midpoint(model(), data)
    limit = fit.parameters["e.tau.Intercept"].upper
    assert fall(fit, normal_likelihood(data), "e.tau.Intercept", limit, []) == pytest.approx(CHI_SQUARE, abs=0.05)


def uneven():
    """Thirty clusters of unequal size, with ties, from uniform numbers alone."""
    u = np.random.default_rng(3).random((4, 200))
    c, x, z = (30 * u[0] ** 2).astype(int), (u[1] < 0.5).astype(int), u[2].round(2)
    time = np.ceil(-10 * np.log(u[3]) / np.exp(np.sin(c) + 0.5 * x - z))
    return pa.table({"c": c, "x": x, "z": z, "time": np.minimum(time, 20), "status": (time <= 20).astype(int)})


# R 4.2.2 with survival 3.5-3, on `uneven()`: coxph(Surv(time, status) ~ x + z + TERM, ties = TIES), giving
# coef() and sqrt(diag(vcov())). TERM is cluster(c), strata(c), or frailty(c, eps = 1e-9, sparse = FALSE) with
# outer.max = 100 and iter.max = 100, whose variance is history[[1]]$theta.
COXPH = {
    ("cox_robust", "efron"): [0.6814011, -0.7241413, 0.1958564, 0.3041896],
    ("cox_robust", "breslow"): [0.6501413, -0.6886830, 0.1864337, 0.2891109],
    ("cox_stratified", "efron"): [0.6613454, -1.1139373, 0.1892761, 0.3379245],
    ("cox_stratified", "breslow"): [0.6433338, -1.0311850, 0.1886058, 0.3358249],
}
COXPH_GAMMA = [0.755701, -0.936297, 0.218661]  # Breslow ties


@pytest.mark.parametrize(("method", "ties"), COXPH)
def test_comparators_are_those_of_coxph(method, ties):
    fit = jmsim.fit(model(terms="x + z"), uneven(), settings={f"methods.{method}.ties": ties})
    found = fit.parameters.values()
    assert [p.estimate for p in found] + [p.se for p in found] == pytest.approx(COXPH[method, ties], abs=1e-5)


def test_gamma_frailty_is_that_of_coxph():
    fit = jmsim.fit(model(terms="x + z"), uneven(), settings=["methods.gamma_frailty.ties=breslow"])
    assert [p.estimate for p in fit.parameters.values()] == pytest.approx(COXPH_GAMMA, abs=1e-3)


WEIBULL = {"rate": 0.3, "shape": 1.4}
SLOPES = {"coef": {"x": -0.5}, "tau": {"Intercept": 0.7, "x": 0.5}}
PAIRS = {"twins": {"mz": 3000, "dz": 3000}}
COMPONENTS = {"genetic": 1.0, "common": 0.5}
CLUSTERS = {"clusters": {"count": 500, "sizes": "random"}, "N": 5000}
RECOVERY = {
    "slopes": ({"e": {"terms": "x", "random": "1 + x"}}, {"e": WEIBULL | SLOPES, "rho": -0.4}, CLUSTERS),
    "gompertz": (
        {"e": {"baseline": "gompertz", "terms": "x", "random": "1 + x"}},
        {"e": {"rate": 0.2, "shape": 0.3} | SLOPES, "rho": 0.2},
        CLUSTERS,
    ),
    "piecewise": (
        {"e": {"baseline": "piecewise", "knots": [1]}},
        {"e": {"rates": [0.2, 0.5], "tau": {"Intercept": 1}}},
        CLUSTERS,
    ),
    "origin": ({"e": {"origin": 1.5}}, {"e": WEIBULL | {"tau": {"Intercept": 0.8}}}, CLUSTERS),
    "by": (
        {"e": {"twins": {"by": "x"}}},
        {"e": WEIBULL | {"genetic[0]": 0.5, "common[0]": 0.6, "genetic[1]": 1.8, "common[1]": 0.4}},
        PAIRS,
    ),
    "two outcomes": (
        {"a": {"twins": {}}, "b": {"twins": {}}},
        {
            "a": WEIBULL | COMPONENTS,
            "b": WEIBULL | COMPONENTS,
            "rho": {"a.genetic, b.genetic": 0.6, "a.common, b.common": -0.3},
        },
        {"twins": {"mz": 1000, "dz": 1000}},
    ),
}


@pytest.mark.parametrize("case", RECOVERY)
def test_large_simulated_tables_give_back_their_truth(case, tmp_path):
    events, truth, design = RECOVERY[case]
    scenario = {
        "model": {"events": {name: event | {"cluster": "c"} for name, event in events.items()}},
        "truth": truth,
        "design": design
        | {"covariates": {"x": {"type": "bernoulli"}}, "censoring": {"type": "uniform", "min": 1, "max": 5}},
        "methods": {"phmm": {"intervals": "wald"}},
    }
    rows = jmsim.run(scenario, out=tmp_path, replicates=3, jobs=1, progress=False).estimates().to_pylist()
    errors = Counter()
    for row in rows:
        errors[row["parameter"]] += (row["estimate"] - row["truth"]) / row["se"] / np.sqrt(3)
    assert errors == pytest.approx(dict.fromkeys(errors, 0), abs=3.5)
    refitted = jmsim.fit(scenario, jmsim.simulate(scenario), method="phmm").parameters
    assert [p.estimate for p in refitted.values()] == pytest.approx(
        [row["estimate"] for row in rows if row["replicate"] == 1], abs=1e-4
    )
