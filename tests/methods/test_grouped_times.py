"""Event times on a coarse grid, against slow versions of the grouped likelihood and against exact times."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import logsumexp, ndtr
from scipy.stats import gamma

import jmsim
from jmsim.errors import InputError
from tests.methods.witness import as_vector, assert_maximum, derivatives

ASSOCIATION = "death.coef.value(z)"
GRID = np.linspace(-6, 6, 81)[:, None]  # of a standard normal random effect
LOG_WEIGHTS = -(GRID**2) / 2 - logsumexp(-(GRID**2) / 2)


def yearly(table):
    times = pa.array(np.ceil(table["time"].to_numpy()))
    return table.set_column(table.column_names.index("time"), "time", times)


def test_two_groups_over_one_interval_give_the_ratio_of_their_cumulative_hazards():
    """By hand: 20 and 50 of 100 die in the one year, so the hazard ratio is log(0.5) / log(0.8)."""
    status = np.concatenate([np.arange(100) < 20, np.arange(100) < 50]).astype(int)
    table = pa.table({"x": np.repeat([0, 1], 100), "time": np.ones(200), "status": status})
    fit = jmsim.fit({"model": {"events": {"e": {"baseline": "unspecified", "terms": "x"}}}}, table)
    assert fit.parameters["e.coef.x"].estimate == pytest.approx(np.log(np.log(0.5) / np.log(0.8)), abs=1e-5)
    assert fit.baselines["e"].times == (1.0,)
    assert fit.baselines["e"].jumps == pytest.approx([-np.log(0.8)], rel=1e-4)
    assert "Event times are grouped" in str(fit)


def subjects(count=150, causes=1, late=False, width=1):
    """A marker with a random intercept, measured twice at the start; and times rounded up to whole intervals."""
    rng = np.random.default_rng(1)
    level, x = rng.normal(size=count), rng.integers(0, 2, count)
    times = rng.standard_exponential((causes, count)) / (0.3 * np.exp(0.7 * level + 0.4 * x)) * width
    time, end = np.ceil(times.min(axis=0)), rng.integers(3 * width, 5 * width, count)
    entry = late * rng.integers(0, 2, count)
    status = (1 + times.argmin(axis=0)) * (time <= end)
    data = {"x": x, "time": np.minimum(time, end), "status": status, "entry": entry}
    data |= {"z": level + 0.6 * rng.normal(size=(2, count))}
    return {name: values[..., data["time"] > entry] for name, values in data.items()}


def long_table(data):
    count = len(data["x"])
    columns = {name: np.tile(values, 2) for name, values in data.items() if name != "z"}
    t = np.repeat([0, 0.9], count) + columns["entry"]
    return pa.table(columns | {"id": np.tile(np.arange(count), 2), "t": t, "z": data["z"].ravel()})


def joint_likelihood(data, events):
    """Each interval has its own cumulative hazard. The marker is a + b t, with a random."""
    grid = np.unique(np.append(0, data["time"][data["status"] > 0]))

    def start(ends):
        return grid[np.searchsorted(grid, ends) - 1]

    def cumulative(values, jumps, name, level, until):
        event, slope = events[name], values.get("z.coef.t", 0.0)
        eta = values[f"{name}.coef.x"] * data["x"] + values[f"{name}.coef.value(z)"] * level
        if name in jumps:
            ends = np.unique(data["time"][data["status"] == 1 + list(events).index(name)])
            middles = (start(ends) + ends) / 2
            each = jumps[name] * np.exp(values[f"{name}.coef.value(z)"] * slope * middles)
            return np.exp(eta) * ((middles <= until[:, None]) @ each)
        if event.get("form") == "aft":
            error = (np.log(np.maximum(until, 1e-99)) - values[f"{name}.coef.Intercept"] - eta) / values[
                f"{name}.scale"
            ]
            return -np.log(ndtr(-error))
        rise = values[f"{name}.coef.value(z)"] * slope
        return values[f"{name}.rate"] * np.exp(eta) * np.expm1(rise * until) / rise

    def loglik(values, jumps):
        level, sigma = values["z.coef.Intercept"] + values["z.tau.Intercept"] * GRID, values["z.sigma"]
        means = level + values.get("z.coef.t", 0.0) * (np.array([0, 0.9])[:, None, None] + data["entry"])
        total = -(((data["z"][:, None] - means) / sigma) ** 2 + np.log(2 * np.pi * sigma**2)).sum(axis=0) / 2
        entered = 0.0
        for code, name in enumerate(events, 1):
            left = np.where(data["status"] > 0, start(data["time"]), data["time"])
            before, after = (cumulative(values, jumps, name, level, until) for until in (left, data["time"]))
            own = data["status"] == code
            total = total - before + np.where(own, np.log(-np.expm1(before - after - ~own)), (before - after) / 2)
            entered = entered - cumulative(values, jumps, name, level, data["entry"])
        return np.sum(logsumexp(total + LOG_WEIGHTS, axis=0) - logsumexp(entered + LOG_WEIGHTS, axis=0))

    return loglik


UNSPECIFIED = {"baseline": "unspecified"}


@pytest.mark.parametrize(
    ("fixed", "events", "design"),
    [
        ("1 + t", {"death": UNSPECIFIED}, {}),
        ("1", {"death": UNSPECIFIED}, {}),
        ("1 + t", {"death": {"baseline": "exponential"}}, {}),
        ("1", {"death": {"form": "aft", "baseline": "lognormal"}}, {}),
        ("1 + t", {"death": UNSPECIFIED, "leaving": {"baseline": "exponential"}}, {"causes": 2}),
        ("1 + t", {"death": UNSPECIFIED, "leaving": UNSPECIFIED}, {"causes": 2}),
        ("1 + t", {"death": UNSPECIFIED}, {"late": True}),
        ("1 + t", {"death": {"baseline": "exponential"}}, {"late": True}),
    ],
    ids=["unspecified", "constant", "exponential", "aft", "mixed causes", "causes", "entry", "parametric entry"],
)
def test_jm_maximises_the_grouped_likelihood_and_has_its_errors(fixed, events, design):
    data = subjects(**design)
    model = {
        "markers": {"z": {"fixed": fixed, "random": "1"}},
        "events": {name: events[name] | {"terms": "x + value(z)", "code": n} for n, name in enumerate(events, 1)},
    }
    fit = jmsim.fit({"model": model, "data": {"entry": "entry"} if design.get("late") else {}}, long_table(data))
    assert fit.diagnostics["ties"] == "grouped"
    assert_maximum(fit, joint_likelihood(data, events))


def test_a_grid_of_over_a_hundred_intervals_gives_the_same_likelihood():
    data, events = subjects(1500, width=25), {"death": UNSPECIFIED | {"terms": "x + value(z)"}}
    fit = jmsim.fit(
        {"model": {"markers": {"z": {"fixed": "1 + t", "random": "1"}}, "events": events}}, long_table(data)
    )
    assert len(fit.baselines["death"].times) > 100
    assert_maximum(fit, joint_likelihood(data, events), errors=False)


TRIAL = {
    "model": {"markers": {"z": {"fixed": "1 + t", "random": "1 + t"}}, "events": {"death": {"terms": "value(z)"}}},
    "truth": {
        "z": {"coef": {"Intercept": 0, "t": 0.3}, "tau": {"Intercept": 0.8, "t": 0.3}, "sigma": 0.5},
        "rho": 0.3,
        "death": {"coef": {"value(z)": 0.7}, "rate": 0.35, "shape": 1.3},
    },
    "design": {"N": 2000, "n_i": 11, "visits": {"from": 0, "to": 5}, "censoring": {"type": "administrative", "at": 5}},
}
COX = {"model.events.death.baseline": "unspecified"}


def test_a_yearly_grid_keeps_the_association_that_breslows_rule_shrinks():
    table = jmsim.simulate(TRIAL)
    exact, coarse = (jmsim.fit(TRIAL, each, settings=COX) for each in (table, yearly(table)))
    breslow = jmsim.fit(TRIAL, yearly(table), settings=COX | {"methods.jm.ties": "breslow"})
    truth = exact.parameters[ASSOCIATION].estimate
    assert coarse.parameters[ASSOCIATION].estimate == pytest.approx(truth, rel=0.1)
    assert breslow.parameters[ASSOCIATION].estimate < 0.75 * truth
    assert ("Tied" not in str(exact), "Breslow's rule" in str(breslow)) == (True, True)
    first = table.slice(0, 40)
    wanted, found = (
        jmsim.predict(f, first, 0, [1, 3, 4], draws=0).table["survival"].to_numpy() for f in (exact, coarse)
    )
    assert found == pytest.approx(wanted, abs=0.03)
    assert jmsim.predict(coarse, first, 0, [5], draws=20).table.num_rows


def test_a_likelihood_of_grouped_times_is_not_compared_with_one_of_exact_times():
    table = yearly(jmsim.simulate(TRIAL, settings={"design.N": 200}))
    small = jmsim.fit(
        TRIAL, table, settings={"model.events.death.baseline": "exponential", "methods.jm.ties": "breslow"}
    )
    with pytest.raises(InputError, match="treat ties differently"):
        jmsim.lrt(small, jmsim.fit(TRIAL, table))


def test_a_last_interval_that_nobody_survives_says_nothing_of_the_coefficients():
    data, file = subjects(), {"model": {"events": {"e": UNSPECIFIED | {"terms": "x"}}}}
    last = data["time"] >= 3
    ended, censored = (
        pa.table(
            {"x": data["x"], "time": np.where(last, time, data["time"]), "status": np.where(last, s, data["status"])}
        )
        for time, s in ((3, 1), (2, 0))
    )
    found, wanted = (jmsim.fit(file, table).parameters["e.coef.x"] for table in (ended, censored))
    assert (found.estimate, found.se) == pytest.approx((wanted.estimate, wanted.se), rel=1e-4)


@pytest.mark.parametrize(
    ("method", "baseline", "size"),
    [
        ("phmm", "unspecified", 2),
        ("phmm", "unspecified", 15),
        ("phmm", "exponential", 4),
        ("gamma_frailty", "unspecified", 4),
    ],
)
def test_frailty_models_lie_at_the_maximum_of_the_grouped_likelihood(method, baseline, size):
    """Their working counts are an approximation, which is at its worst for pairs with a large variance."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(600 // size, size))
    time = np.ceil(rng.standard_exponential(x.shape) / (0.3 * np.exp(0.7 * x + rng.normal(size=(len(x), 1)))))
    time, dead = np.minimum(time, 4).astype(int), time <= 4

    def loglik(values, jumps):
        steps = jumps["e"] if jumps else np.full(4, values["e.rate"])
        if method == "phmm":
            frailty = np.exp(values["e.tau.Intercept"] * GRID)
        else:
            frailty = gamma.ppf(ndtr(GRID), 1 / values["e.frailty_variance"]) * values["e.frailty_variance"]
        relative = frailty[..., None] * np.exp(values["e.coef.x"] * x)
        each = -np.append(0, np.cumsum(steps))[time - dead] * relative + dead * np.log(
            -np.expm1(-steps[time - 1] * relative)
        )
        return logsumexp(each.sum(axis=-1) + LOG_WEIGHTS, axis=0).sum()

    table = pa.table(
        {"c": np.repeat(np.arange(len(x)), size), "x": x.ravel(), "time": time.ravel(), "status": dead.ravel()}
    )
    fit = jmsim.fit(
        {"model": {"events": {"e": {"baseline": baseline, "terms": "x", "cluster": "c"}}}}, table, method=method
    )
    function, at = as_vector(fit, loglik, list(fit.parameters))
    gradient, hessian = derivatives(function, at, np.full(len(at), 1e-3))
    covariance, se = np.linalg.inv(-hessian), [parameter.se for parameter in fit.parameters.values()]
    assert gradient @ covariance @ gradient < 0.2**2
    assert se == pytest.approx(np.sqrt(np.diag(covariance))[: len(se)], rel=0.06)
    assert fit.loglik == pytest.approx(function(at), abs=0.005 * dead.sum())
