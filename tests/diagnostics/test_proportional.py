"""The test of proportional hazards, against R's cox.zph and on simulated data."""

import numpy as np
import pytest

import jmsim
from tests.diagnostics.support import columns, fitted
from tests.from_r.frozen import frozen, table

ENTRY, VARYING = {"entry": "entry"}, {"entry": "entry", "varying": ["dose"]}
WARD = {"cluster": "ward", "random": "1"}
CROSSING = {
    "model": {"events": {"death": {"baseline": "weibull", "terms": "arm"}}},
    "generate": {"events": {"death": {"terms": "arm + arm:t"}}},
    "truth": {"death": {"coef": {"arm": -1.5, "arm:t": 1}, "rate": 0.4, "shape": 1}},
    "design": {
        "N": 1000,
        "covariates": {"arm": {"type": "balanced"}},
        "censoring": {"type": "administrative", "at": 4},
    },
}


def death(terms, **more):
    return {"death": {"terms": terms, "code": 1, "baseline": "unspecified"} | more}


def fit(use, events, data=None, **options):
    markers = {"z": {"fixed": "t", "random": "1"}} if "value(z)" in str(events) else {}
    document = {"model": {"markers": markers, "events": events}, "data": data or {}, "methods": {use: options}}
    return jmsim.fit(document, table())


def score_tests(diagnosis):
    return [row for row in diagnosis.checks.to_pylist() if row["check"] == "proportional_hazards"]


RELAPSE = {"relapse": {"terms": "arm + dose", "recurrent": True, "baseline": "unspecified", "strata": "site"}}
CASES = [
    ("efron", "cox", death("arm + site + value(z)"), {}, {}),
    ("efron", "parametric", death("arm + site + value(z)", baseline="exponential"), {}, {}),
    ("breslow", "cox", death("arm + site + value(z)"), {}, {"ties": "breslow"}),
    ("no ties", "cox", death("arm * site", time="exact"), {}, {}),
    ("no ties", "two_stage", death("arm * site", time="exact"), {}, {}),
    ("no ties", "jm", death("arm * site", time="exact", baseline="weibull"), {}, {}),
    ("far from zero", "cox", death("arm * I(id + 2000)"), {}, {}),
    ("spline", "cox", death("arm + ns(id, df=3)"), {}, {}),
    ("strata and entry", "cox", death("arm + value(z)", strata="site"), ENTRY, {}),
    ("changing", "cox", death("arm + dose"), VARYING, {}),
    ("locf", "locf", death("arm + value(z)"), ENTRY, {}),
    ("naive", "naive", death("arm + value(z)"), ENTRY, {}),
    ("two_stage", "two_stage", death("arm + value(z)"), ENTRY, {"ties": "efron"}),
    ("nts", "nts", death("arm + value(z)"), ENTRY, {}),
    ("competing", "cox", death("arm + site") | {"transplant": {"terms": "arm", "code": 2}}, {}, {}),
    ("recurrent", "cox", RELAPSE, VARYING, {}),
    ("robust", "cox_robust", death("arm + site", **WARD), {}, {}),
    ("stratified", "cox_stratified", death("arm + site", **WARD), {}, {}),
    ("gamma", "gamma_frailty", death("arm + id", time="exact", **WARD), {}, {}),
]


@pytest.mark.parametrize(("case", "use", "events", "data", "options"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES])
def test_a_saved_fit_gets_the_statistics_of_cox_zph(tmp_path, case, use, events, data, options):
    (tmp_path / "fit.json").write_text(fit(use, events, data, **options).to_json())
    found, expected = score_tests(jmsim.diagnose(tmp_path / "fit.json", table(), imputations=0)), frozen("zph", case)
    assert [(row["name"], row["term"] is None) for row in found] == [
        (r["event"], r["term"] == "GLOBAL") for r in expected
    ]
    assert [row["statistic"] for row in found] == pytest.approx([float(row["chisq"]) for row in expected], rel=1e-4)
    # With a frailty, R takes the penalised fit's effective degrees of freedom.
    assert case == "gamma" or [row["df"] for row in found] == [int(row["df"]) for row in expected]


@pytest.mark.parametrize("method", ["cox", "parametric"])
def test_hazards_that_cross_are_flagged(method):
    found = jmsim.diagnose(jmsim.fit(CROSSING, jmsim.simulate(CROSSING), method=method))
    assert ("death", "proportional_hazards") in found.flagged
    assert [row["statistic"] for row in score_tests(found)] == pytest.approx([211.59115] * 2)  # by cox.zph
    assert "chi-square  211.591 on 1 df" in str(found)
    assert "Proportional hazards of death" in found.html()
    course = columns(found.curves, name="death.coef.arm")
    assert course["observed"][0] < course["lower"][0] and course["observed"][-1] > course["upper"][-1]


def test_a_model_that_lets_the_effect_change_is_not_flagged():
    changing = {"model.events.death.terms": "arm + arm:t"}
    found = jmsim.diagnose(jmsim.fit(CROSSING, jmsim.simulate(CROSSING), method="cox", settings=changing), level=0.999)
    assert (len(score_tests(found)), found.flagged) == (3, [])


@pytest.mark.parametrize("method", ["jm", "conditional_score"])
def test_an_association_that_fades_is_found_in_a_joint_model(method):
    fading = ("generate.events.death.terms=arm + value(z) + value(z):t", "truth.death.coef.value(z):t=-0.5")
    found = jmsim.diagnose(fitted("models/unspecified", *fading, "truth.death.coef.value(z)=1.5", method=method))
    assert {row["term"]: row["flagged"] for row in score_tests(found)}["value(z)"]


@pytest.mark.parametrize(
    ("name", "method", "count"),
    [
        ("phmm_centres", "phmm", 1),
        ("phmm_centres", "gamma_frailty", 1),
        ("models/recurrent", "cox", 1),
        ("models/recurrent_terminal", "jm", 2),
    ],
)
def test_a_correct_frailty_model_is_tested_and_passes(name, method, count):
    found = jmsim.diagnose(fitted(name, method=method), imputations=0, level=0.999)
    assert len(found.findings.proportionality) == count
    assert not any(own.flagged for own in found.findings.proportionality)


@pytest.mark.parametrize("method", [{"phmm": {"intervals": "wald"}}, "cox_robust", "cox_stratified"])
def test_each_outcome_of_twins_is_tested(tmp_path, method):
    rng, size = np.random.default_rng(1), 300
    x, frailty = rng.normal(size=size), np.repeat(rng.lognormal(0, 0.7, size // 2), 2)
    data = {"id": range(size), "pair": np.arange(size) // 2, "mz": np.arange(size) // 2 % 2, "x": x, "seen": [1] * size}
    data["t_a"] = rng.exponential(np.exp(-x) / frailty)
    data["t_b"] = rng.exponential(1 / frailty) ** np.exp(x)  # The shape depends on x, so hazards cross.
    twins = {"cluster": "pair", "twins": {"zygosity": "mz"}, "terms": "x", "baseline": "unspecified"}
    events = {name: twins | {"time": f"t_{name}", "status": f"seen_{name}"} for name in "ab"}
    data |= dict.fromkeys(("seen_a", "seen_b"), data.pop("seen"))
    (tmp_path / "fit.json").write_text(jmsim.fit({"model": {"events": events}, "methods": method}, data).to_json())
    found = jmsim.diagnose(tmp_path / "fit.json", data, level=0.999)
    assert [own.event for own in found.findings.proportionality] == ["a", "b"]
    assert ("b", "proportional_hazards") in found.flagged


@pytest.mark.parametrize(
    ("use", "more"), [("locf", {}), ("jm", {}), ("phmm", WARD), ("gamma_frailty", WARD), ("cox_stratified", WARD)]
)
def test_a_covariate_far_from_zero_gives_the_same_test(use, more):
    events = (death(f"I(id + {x}) + {'arm' if more else 'value(z)'}", time="exact", **more) for x in (0, 1e6))
    near, far = (score_tests(jmsim.diagnose(fit(use, own), imputations=0)) for own in events)
    assert [row["statistic"] for row in far] == pytest.approx([row["statistic"] for row in near], rel=1e-3)


def test_a_risk_set_that_empties_at_the_first_event_still_gives_a_test():
    data = {name: np.array(values) for name, values in jmsim.simulate(CROSSING).to_pydict().items()}
    data |= {"entry": np.where(data["id"] > 1, 1.0, 0), "time": np.where(data["id"] > 1, data["time"] + 1, 0.5)}
    data["status"][0] = 1
    model = {"model": CROSSING["model"], "data": ENTRY}
    assert score_tests(jmsim.diagnose(jmsim.fit(model, data, method="cox")))[0]["statistic"] > 150


def test_an_accelerated_model_assumes_no_proportional_hazards():
    assert not score_tests(jmsim.diagnose(fit("parametric", death("arm", baseline="lognormal", form="aft"))))
