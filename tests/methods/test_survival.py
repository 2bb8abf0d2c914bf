"""The parts alone, on tied and untidy data, against R's survival 3.5.3 and cases worked by hand.

Each frozen result has its call. There `s` is the first row of each subject of `rows()`, and `long` has
a row (start, stop] from each of their rows to the next or to `time`, with z and dose carried forward, `dead`
marking the last of a subject who died and `again` those that end in a relapse.
"""

from functools import cache
from math import log, sqrt

import numpy as np
import pyarrow as pa
import pytest
from scipy.linalg import block_diag

import jmsim


def scattered(i, k):
    """Uniform-looking, and the same in every version of every library."""
    return (((i + 1) * (k + 7)) ** 3 % 1009 + 0.5) / 1009


@cache
def rows():
    found = []
    for i in range(80):
        u = [scattered(i, k) for k in range(40)]
        arm, entry, level = i % 2, int(5 * u[0]) * (u[1] < 0.6), 3 * u[2] - 1.5
        time = entry + 1 + min(int(-8 * log(u[3]) * 2 ** (arm - level / 2) / (1 + (i % 3 == 0))), 14)
        own = {"id": i, "arm": arm, "site": "abc"[i % 3], "entry": entry, "time": time}
        own |= {"status": [0, 1, 1, 1, 2][int(5 * u[4])]}
        for k, t in enumerate(range(entry, time, 2)):
            z = round(level + (0.2 * u[5] - 0.05) * t + (u[6 + k] - 0.5) * (1 + arm), 2)
            found.append(own | {"t": t, "z": z, "dose": int(3 * u[18 + k]), "relapse": int(k and u[30 + k] < 0.4)})
    return pa.Table.from_pylist(found)


def fit(use, events, data=None, table=None, marker=None, **options):
    markers = {"z": marker or {"fixed": "t"}} if "value(z)" in str(events) or marker else {}
    document = {"model": {"markers": markers, "events": events}, "data": data or {}, "methods": {use: options}}
    return jmsim.fit(document, rows() if table is None else pa.table(table))


def death(terms, **more):
    return {"death": {"terms": terms, "code": 1, "baseline": "unspecified"} | more}


ENTRY, VARYING = {"entry": "entry"}, {"entry": "entry", "varying": ["dose"]}
RELAPSE = {"relapse": {"terms": "arm + dose", "recurrent": True, "baseline": "unspecified", "strata": "site"}}
WEIBULL = {"baseline": "weibull", "form": "aft"}

# The arguments of `fit`; then estimates, standard errors and the log-likelihood.
AS_EXACT = {"ties": "efron"}  # The times are whole numbers, which survreg does not take as intervals.
FROZEN = {
    "coxph(Surv(time, status == 1) ~ arm + z, s)": (
        ("cox", death("arm + value(z)"), {}, {}),
        [-0.678378, 0.321506],
        [0.322753, 0.187784],
        -143.440440,
    ),
    "coxph(Surv(time, status == 1) ~ arm + site, s, ties = 'breslow')": (
        ("cox", death("arm + site"), {}, {"ties": "breslow"}),
        [-0.827231, -0.425524, 0.165351],
        [0.322936, 0.421788, 0.395513],
        -145.546763,
    ),
    "coxph(Surv(time, status == 2) ~ arm, s)": (
        ("cox", death("arm", code=2), {}, {}),
        [-0.655573],
        [0.468772],
        -67.614669,
    ),
    "coxph(Surv(time, status == 1) ~ arm + strata(site), s)": (
        ("cox", death("arm", strata="site"), {}, {}),
        [-0.777501],
        [0.332018],
        -100.922002,
    ),
    "coxph(Surv(entry, time, status == 1) ~ arm + z, s)": (
        ("cox", death("arm + value(z)"), ENTRY, {}),
        [-0.691056, 0.332239],
        [0.321298, 0.187021],
        -140.648108,
    ),
    "coxph(Surv(start, stop, dead) ~ arm + dose + strata(site), long)": (
        ("cox", death("arm + dose", strata="site"), VARYING, {}),
        [-0.815631, 0.214853],
        [0.333965, 0.199941],
        -97.875993,
    ),
    "coxph(Surv(start, stop, again) ~ arm + dose + strata(site), long)": (
        ("cox", RELAPSE, VARYING, {}),
        [-0.085066, -0.189900],
        [0.221955, 0.136543],
        -233.384440,
    ),
    "coxph(Surv(start, stop, dead) ~ arm + z, long)": (
        ("locf", death("arm + value(z)"), {}, {}),
        [-0.795796, 0.243207],
        [0.315281, 0.168347],
        -141.149759,
    ),
    "coxph(Surv(start, stop, dead) ~ dose + z + z:arm + strata(site), long)": (
        ("locf", death("dose + value(z) + value(z):arm", strata="site"), VARYING, {}),
        [0.187864, 0.397548, -0.115405],
        [0.199414, 0.281910, 0.332779],
        -99.098461,
    ),
    "survreg(Surv(time, status == 1) ~ arm + z, s)": (
        ("parametric", death("arm + value(z)", **WEIBULL), {}, AS_EXACT),
        [2.469798, 0.397589, -0.185453],
        [0.115663, 0.169473, 0.097002],
        -147.709164,
    ),
    "survreg(Surv(time, status == 1) ~ arm, s, dist = 'lognormal')": (
        ("parametric", death("arm", form="aft", baseline="lognormal"), {}, AS_EXACT),
        [2.117623, 0.585314],
        [0.140238, 0.195962],
        -151.103107,
    ),
}


@pytest.mark.parametrize("call", FROZEN)
def test_a_regression_agrees_with_r(call):
    (use, events, data, options), estimates, errors, loglik = FROZEN[call]
    result = fit(use, events, data, **options)
    found = [p for name, p in result.parameters.items() if ".coef." in name]
    assert [p.estimate for p in found] == pytest.approx(estimates, abs=2e-6)
    assert [p.se for p in found] == pytest.approx(errors, abs=2e-6)
    assert result.loglik == pytest.approx(loglik, abs=2e-6)


def test_kaplan_meier_by_group_with_delayed_entry_agrees_with_r():
    # summary(survfit(Surv(entry, time, status == 1) ~ arm, s, conf.type = "log-log"), times = c(4, 8.5))
    expected = [
        [0.735700, 0.080999, 0.537959, 0.859027],
        [0.495002, 0.093303, 0.304479, 0.659794],
        [0.905143, 0.052765, 0.730790, 0.968826],
        [0.822857, 0.065975, 0.646276, 0.916601],
    ]
    result = fit("km", death("arm"), ENTRY, times=[4, 8.5], by="arm")
    found = [[p.estimate, p.se, p.lower, p.upper] for p in result.parameters.values()]
    np.testing.assert_allclose(found, expected, atol=2e-6)


def test_kaplan_meier_worked_by_hand():
    table = {"id": range(6), "time": [1, 2, 2, 2, 3, 4], "status": [1, 1, 1, 0, 1, 0]}
    first, second, beyond = fit("km", {"death": {}}, table=table, times=[1.5, 2, 5]).parameters.values()
    # One of six dies, and then two of the five who include the one censored at that time.
    assert (first.estimate, first.se) == pytest.approx((5 / 6, 5 / 6 * sqrt(1 / 30)))
    assert (second.estimate, second.se) == pytest.approx((1 / 2, sqrt(1 / 30 + 2 / 15) / 2))
    assert beyond.estimate is None


def test_locf_worked_by_hand():
    table = {"id": [1, 1, 2, 2, 3, 3], "t": [0, 0.5, 0, 1, 0, 2], "z": [0, 1, 0, 0, 0, 1]}
    table |= {"time": [1, 1, 3, 3, 4, 4], "status": [1, 1, 1, 1, 0, 0]}
    # At hazard ratio r the deaths have chances r / (r + 2) and 1 / (1 + r), whose product peaks at r^2 = 2.
    found = fit("locf", death("value(z)"), table=table).parameters["death.coef.value(z)"]
    assert found.estimate == pytest.approx(log(2) / 2)


def test_an_exponential_rate_with_delayed_entry_is_events_over_exposure_in_each_stratum():
    result = fit("parametric", {"death": {"code": 1, "baseline": "exponential", "strata": "site"}}, ENTRY, **AS_EXACT)
    people = {row["id"]: row for row in rows().to_pylist()}.values()
    for site in "abc":
        own = [row for row in people if row["site"] == site]
        deaths, exposure = sum(r["status"] == 1 for r in own), sum(r["time"] - r["entry"] for r in own)
        rate = result.parameters[f"death.{site}.rate"]
        assert (rate.estimate, rate.se) == pytest.approx((deaths / exposure, sqrt(deaths) / exposure), rel=1e-5)


def test_the_sandwich_is_that_of_each_subjects_normal_density():
    result = fit("mixed", {}, marker={"fixed": "t + arm", "random": "1"}, se="sandwich")
    found, data = result.parameters, {name: np.array(x) for name, x in rows().to_pydict().items()}
    names = ["z.coef.Intercept", "z.coef.t", "z.coef.arm", "z.tau.Intercept", "z.sigma"]

    def logliks(x):
        residuals = data["z"] - x[0] - x[1] * data["t"] - x[2] * data["arm"]
        count, total, squares = (np.bincount(data["id"], residuals**k) for k in range(3))
        whole = x[4] ** 2 + count * x[3] ** 2
        form = (squares - total**2 * x[3] ** 2 / whole) / x[4] ** 2
        return -(np.log(whole) + 2 * (count - 1) * np.log(x[4]) + form) / 2

    def slopes(f):
        return lambda x: np.array([(f(x + step) - f(x - step)) / 2e-4 for step in 1e-4 * np.eye(len(x))])

    best = np.array([found[name].estimate for name in names])
    scores, hessian = slopes(logliks)(best), slopes(slopes(logliks))(best).sum(axis=-1)
    # As in Liang and Zeger's, the information between coefficients and variances takes its mean, zero.
    bread = block_diag(np.linalg.inv(hessian[:3, :3]), np.linalg.inv(hessian)[3:, 3:])
    expected = np.sqrt(np.diag(bread @ scores @ scores.T @ bread))
    np.testing.assert_allclose([found[name].se for name in names], expected, rtol=1e-4)
