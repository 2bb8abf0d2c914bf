"""`jmsim power` against Schoenfeld's formula."""

import csv
import json
import math
from pathlib import Path

import pytest
from scipy.stats import norm

import jmsim
from tests.study.support import jmsim as command

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"
ARM = "death.coef.arm"
Z = norm.ppf(0.975) + norm.ppf(0.9)
QUIET = {"jobs": 1, "progress": False}


def trial(effect, marker=False, **design):
    """The marker, if there is one, does nothing."""
    document = {
        "model": {"events": {"death": {"baseline": "exponential", "terms": "arm"}}},
        "truth": {"death": {"coef": {"arm": effect}, "rate": 0.2}},
        "design": {"N": 600, "covariates": {"arm": {"type": "balanced"}}, "accrual": {"duration": 2}} | design,
        "methods": ["logrank"],
    }
    if marker:
        document["model"]["markers"] = {"z": {"fixed": "1"}}
        document["model"]["events"]["death"]["terms"] = "arm + value(z)"
        document["truth"]["z"] = {"coef": {"Intercept": 0}, "tau": {"Intercept": 1}, "sigma": 0.5}
        document["truth"]["death"]["coef"]["value(z)"] = 0
        document["design"]["visits"], document["methods"] = [0, 1], ["jm"]
    return document


def assert_agrees(found, expected):
    """To three Monte Carlo SEs, and with a test of the right size."""
    assert found.verdict == "found" and abs(found.value - expected) < 3 * (found.upper - found.lower) / 3.92
    assert found.type_1.power == pytest.approx(0.05, abs=3 * math.sqrt(0.0475 / found.type_1.replicates))


@pytest.mark.parametrize(("marker", "mcse"), [(False, 0.005), (True, 0.015)])
def test_the_sample_size_is_schoenfelds(marker, mcse):
    rates = 0.2, 0.2 * math.exp(-0.4)
    share = sum(1 - (math.exp(-3 * r) - math.exp(-5 * r)) / (2 * r) for r in rates) / 2
    result = jmsim.power(trial(-0.4, marker, analysis={"date": 5}), ARM, 0.9, mcse=mcse, **QUIET)
    (found,) = result.methods.values()
    assert_agrees(found, 4 * Z**2 / 0.4**2 / share)
    assert found.mcse <= mcse and not found.unfit


def test_the_number_of_events_and_the_least_effect_are_schoenfelds():
    document = trial(-0.4, analysis={"events": 300})
    events = jmsim.power(document, ARM, over="design.analysis.events", **QUIET).methods["logrank"]
    assert_agrees(events, 4 * Z**2 / 0.4**2)
    effect = jmsim.power(document, ARM, over=f"truth.{ARM}", mcse=0.005, **QUIET).methods["logrank"]
    assert_agrees(effect, -2 * Z / math.sqrt(300))


def test_the_log_rank_tests_null_removes_the_effect_through_the_marker_and_workers_change_nothing(monkeypatch):
    monkeypatch.setattr("jmsim.study.backends.workers.SMALL", 130_000)
    serial, parallel = (jmsim.power(TRIAL, ARM, methods=["logrank"], mcse=0.03, jobs=j) for j in (1, 2))
    assert serial == parallel
    assert set(serial.methods["logrank"].null) == {"truth.z.coef.t:arm=0", "truth.death.coef.arm=0"}


def test_a_trial_that_stops_at_some_events_is_searched_over_them_and_a_ratio_is_tested_against_one():
    document = trial(-0.4, analysis={"events": 300}) | {"estimands": {"HR": f"exp(`{ARM}`)"}}
    result = jmsim.power(document, "HR", **QUIET)
    assert (result.over, result.against) == ("design.analysis.events", 1)
    assert result.methods["logrank"].null == (f"truth.{ARM}=0",)
    assert_agrees(result.methods["logrank"], 4 * Z**2 / 0.4**2)


def test_a_search_that_a_fixed_number_holds_back_says_which_number_to_change():
    document, options = trial(-0.4, N=100, analysis={"events": 50}), {"mcse": 0.05, **QUIET}
    assert "--set design.N=400" in " ".join(str(jmsim.power(document, ARM, **options)).split())
    subjects = jmsim.power(document, ARM, over="design.N", between=(100, 200), **options)
    assert "--over design.analysis.events" in subjects.methods["logrank"].remedy


def test_a_cox_model_without_the_marker_has_the_right_size():
    cox = {"model": {"events": {"death": {"terms": "arm"}}}}
    settings = {"methods": {"cox": cox}, "truth.z.coef.t:arm": -0.5}
    found = jmsim.power(TRIAL, ARM, settings=settings, mcse=0.015, **QUIET).methods["cox"]
    assert found.type_1.power == pytest.approx(0.05, abs=3 * math.sqrt(0.0475 / found.type_1.replicates))


def test_failures_cannot_hide_a_test_that_is_not_valid(no_workers):
    @jmsim.method(ARM)
    def fragile(data, rng):
        """With no effect, 85% of its fits fail and a third of the rest reject: 5% of all."""
        if data["time"][data["arm"] == 1].mean() > 4.9:
            return {ARM: (1.0, 0.1)}
        if rng.random() < 0.85:
            raise ValueError("no")
        return {ARM: (float(rng.random() < 1 / 3), 0.1)}

    document = trial(-20, accrual=None, censoring={"type": "administrative", "at": 5})
    result = jmsim.power(document, ARM, methods=["fragile"], plugins=[fragile], between=(20, 30), **QUIET)
    null = result.methods["fragile"].type_1
    assert null.power == pytest.approx(0.05, abs=0.03) and null.power_used == pytest.approx(1 / 3, abs=0.17)
    assert "among the usable fits" in str(result) and "clearly above 5%" in str(result)


def test_a_method_that_is_biased_under_the_null_is_labelled_and_never_the_default():
    file, link = TRIAL.with_name("lme_cox.yaml"), "dropout.coef.value(z)"
    wald = {"intervals": "wald"}  # No variance is tested.
    short = {"mcse": 0.1, "between": (50, 60), **QUIET}  # The label depends on no answer of the search.
    result = jmsim.power(file, link, methods=["nts"], settings={"methods.nts": wald}, **short)
    assert result.methods["nts"].unfit and "nts (UNFIT FOR INFERENCE)" in str(result)
    settings = {"methods": {"nts": wald, "two_stage": wald}}
    assert list(jmsim.power(file, link, settings=settings, **short).methods) == ["two_stage"]


def test_failures_do_not_reject_and_an_invalid_test_is_pointed_out(no_workers):
    @jmsim.method(ARM)
    def rash(data, rng):
        if rng.random() < 0.3:
            raise ValueError("no")
        return {ARM: (1.0, 0.1)}

    options = {"methods": ["rash"], "plugins": [rash], "between": (20, 40), "mcse": 0.05, **QUIET}
    never, always = (jmsim.power(trial(-0.4, analysis={"date": 5}), ARM, t, **options) for t in (0.9, 0.4))
    assert never.methods["rash"].verdict == "never" and "ValueError: no" in str(never)
    assert never.methods["rash"].power == pytest.approx(0.7, abs=0.2)
    assert always.methods["rash"].verdict == "always" and "clearly above 5%" in str(always)


def test_the_command_prints_saves_and_draws(tmp_path):
    words = ["power", TRIAL, "--parameter", ARM, "--method", "logrank", "--mcse", 0.04, "-j", 1]
    printed = command(*words, "--format", "csv", "--out", tmp_path / "a.json", "--figure", tmp_path / "a.svg")
    curve = json.loads((tmp_path / "a.json").read_text())["methods"]["logrank"]["curve"]
    assert [float(row["power"]) for row in csv.DictReader(printed.stdout.splitlines())] == [p["power"] for p in curve]
    assert "<svg" in (tmp_path / "a.svg").read_text()
    assert "no value in the range" in command(*words, "--between", 20, 40, code=1).stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--parameter", "death.coef.amr"], "did you mean 'death.coef.arm'"),
        (["--target", 90], "90% is 0.9"),
        (["--mcse", "nan"], "--mcse must be"),
        (["--over", "design.n"], "no number there"),
        (["--over", "seed"], "under design or truth"),
        (["--over", "truth.rho", "--between", 0, 2], "choose its range with --between"),
        (["--between", 5, 5], "two different numbers"),
        (["--set", f"truth.{ARM}=0"], "nothing to detect"),
        (["--null", f"truth.{ARM}=1"], "--null leaves"),
        (["--set", "vary.design.n_i=[3, 4]"], "choose with --cell"),
        (["--parameter", "z.sigma"], "has no default test; give the value to reject with --against"),
        (["--over", f"truth.{ARM}", "--between", -1, 1], "keep --between to one side"),
        (["--methods", "jm,mixed"], "not estimated by mixed"),
    ],
)
def test_a_search_that_cannot_work_is_refused_at_once(words, message):
    assert message in command("power", TRIAL, "--parameter", ARM, *words, code=2).stderr


def test_check_says_how_many_replicates_a_monte_carlo_se_needs():
    printed = command("check", TRIAL, "--methods", "logrank", "--replicates", 4, "--mcse", 0.005).stdout
    assert "1,900 replicates for that coverage, 10,000 for any power" in " ".join(printed.split())
