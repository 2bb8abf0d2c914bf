"""Whatever `check` refuses, every command refuses before any work; and no method's failure costs another's results."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import jmsim as api
from jmsim.api.check import check
from jmsim.methods import memory
from jmsim.methods.two_stage import calibration
from jmsim.methods.two_stage.two_step import Nts
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from tests.study.support import SCENARIO, assert_same, counts, jmsim, rows, run, scenario

THREE_MARKERS = [
    *(f"model.markers.{name}={{family: poisson, fixed: 1 + t, random: 1 + t}}" for name in "zxy"),
    *(f"truth.{name}={{coef: {{Intercept: 0, t: 1}}, tau: {{Intercept: 1, t: 0.3}}}}" for name in "zxy"),
    "truth.rho=0",
]
GROUPS = f"design.covariates.g={{type: balanced, levels: {[f'g{n}' for n in range(200)]}}}"
TIMES = [n / 100 for n in range(1, 101)]
REFUSALS = {
    "event times x subjects": ["methods=[jm, rrc]", "design.N=10000"],
    "use `two_stage` or `jm`": ["methods=[jm, rrc]", "vary={design.N: [30, 10000]}"],
    "15 for each of 6 random effects": [*THREE_MARKERS, "methods.jm.nodes=15"],
    "6,205 parameters": [GROUPS, "methods.jm.model.events.death={baseline: piecewise, knots: 30, strata: g}"],
    "fewer terms or knots": [
        GROUPS,
        "design.N=3000",
        'methods.cox={model: {events: {death: {terms: "g:ns(t, df=3)"}}}}',
    ],
    "over 10,000,000 estimates": [GROUPS, f"methods.km={{by: g, times: {TIMES}}}", "replicates=1000"],
    # Too rare for the subjects that are drawn to check a scenario.
    "100,000 recurrences": [
        "model={events: {visit: {recurrent: true, baseline: exponential, terms: rare}}}",
        "truth={visit: {rate: 1, coef: {rare: 20}}}",
        "design.covariates.rare={type: bernoulli, p: 0.0003}",
        "methods=[jm]",
        "replicates=1000",
    ],
}
KILLER = """
import os
import jmsim

@jmsim.method("one")
def killer(data):
    os._exit(9)

@jmsim.method("one")
def harmless(data):
    return {"one": 1.0}
"""


def options(settings):
    return [f"--set={setting}" for setting in settings]


@pytest.mark.parametrize("problem", REFUSALS)
def test_every_command_refuses_what_check_does_and_stores_nothing(file, study, problem):
    settings = REFUSALS[problem]
    message = jmsim("check", file, *options(settings), code=2).stderr
    assert problem in message and message.startswith(f"Error: {file}")
    assert run(file, *options(settings), code=2).stderr == message
    assert (
        jmsim("submit", file, "--out", file.parent, "--shards", 2, "--dry-run", *options(settings), code=2).stderr
        == message
    )
    with pytest.raises(api.InputError, match=problem):
        api.run(file, out=file.parent, settings=settings)
    cell = load_study(file, settings).cells[-1].id
    with pytest.raises(api.InputError, match=problem):
        api.power(file, "death.coef.value(z)", settings=settings, cell=cell)
    assert not study.exists()


def test_the_most_nodes_that_a_refusal_advises_are_accepted(file):
    message = jmsim("check", file, *options([*THREE_MARKERS, "methods.jm.nodes=15"]), code=2).stderr
    most = int(re.search(r"at most (\d+)", message)[1])
    assert prepare(load_study(file, [*THREE_MARKERS, f"methods.jm.nodes={most}"]).cells[0]).methods["jm"]
    with pytest.raises(api.InputError, match=f"at most {most}"):
        api.fit(file, api.simulate(file, settings=THREE_MARKERS), settings=[*THREE_MARKERS, "methods.jm.nodes=200"])


def test_fit_refuses_data_that_would_pass_the_memory(file, monkeypatch):
    monkeypatch.setattr(memory, "MAX_NUMBERS", 1000)
    with pytest.raises(api.InputError, match=r"study.yaml:\d+: methods.jm: would take about"):
        api.fit(file, api.simulate(file))


def test_imputations_are_refused_where_they_take_the_most_memory(monkeypatch):
    monkeypatch.setattr(memory, "MAX_NUMBERS", 400_000)
    revival, settings = Path(__file__).parents[2] / "configs/revival.yaml", {"design.N": 30, "replicates": 1}
    assert "is valid" in check(revival, settings=settings, methods=["revival"])
    with pytest.raises(api.InputError, match=r"imputations: would take about .*; use fewer"):
        check(revival, settings=settings | {"methods": {"revival_imputed": {"imputations": 1000}}})


def test_a_search_for_power_keeps_within_a_methods_limit(monkeypatch):
    monkeypatch.setattr(calibration, "_MOST_PAIRS", 2000)
    common = {"methods": ["rrc"], "mcse": 0.1, "target": 0.999, "jobs": 1, "progress": False}
    found = api.power(SCENARIO, "death.coef.value(z)", **common).methods["rrc"]
    assert found.verdict == "never" and 30 <= found.value <= 50
    with pytest.raises(api.InputError, match=r"the search would reach design\.N = 100"):
        api.power(SCENARIO, "death.coef.value(z)", between=(20, 100), **common)


def test_data_sets_fitted_a_few_at_a_time_give_the_same_results(tmp_path, monkeypatch):
    methods = {"jm": None, "oracle": None, "mts": {"bootstraps": 5}, "km": None}
    run(scenario(tmp_path / "together", methods=methods))
    monkeypatch.setattr(memory, "BATCH_NUMBERS", 8000)
    run(scenario(tmp_path / "apart", methods=methods))
    assert_same(rows(tmp_path / "apart" / "study"), rows(tmp_path / "together" / "study"))


def test_a_replicate_beyond_a_methods_limit_is_that_methods_failure_alone(tmp_path, study, monkeypatch):
    file = scenario(tmp_path, methods=["rrc", "jm"])
    events = prepare(load_study(file).cells[0]).run(range(1, 13), []).events
    monkeypatch.setattr(calibration, "_MOST_PAIRS", int(30 * events[0]))
    run(file)
    refused = {(row["method"], row["replicate"]) for row in rows(study).to_pylist() if row["status"] == "refused"}
    assert refused and refused == {("rrc", r) for r in np.flatnonzero(events > events[0]) + 1}
    assert list(counts(study).values()) == [12, 12]


@pytest.mark.parametrize("error", [MemoryError, ZeroDivisionError])
def test_a_method_that_raises_costs_no_other_its_results(tmp_path, study, small_tasks, monkeypatch, error):
    def fail(*_):
        raise error

    file = scenario(tmp_path, replicates=120, methods=["nts", "jm"])
    with monkeypatch.context() as patch:
        patch.setattr(Nts, "fit", fail)
        message = run(file, code=1).stderr
    assert "120 fits could not be computed, first nts" in message and error.__name__ in message
    assert {method: count for (_, method), count in counts(study).items()} == {"jm": 120}
    run(file)
    assert list(counts(study).values()) == [120, 120]


def test_a_method_that_raises_costs_no_other_its_search_for_power(file, monkeypatch, caplog):
    monkeypatch.setattr(Nts, "fit", lambda *_: 1 / 0)
    words = "--parameter", "death.coef.value(z)", "--mcse", 0.1, "--jobs", 1, "--format", "json"
    result = jmsim("power", file, *words, "--methods", "nts,two_stage", code=1)
    assert list(json.loads(result.stdout)["methods"]) == ["two_stage"]
    assert "failed for nts" in result.stderr and "ZeroDivisionError" in caplog.text


def test_a_plugin_that_kills_its_process_costs_no_other_method_its_results(tmp_path, study, monkeypatch):
    monkeypatch.setattr("jmsim.study.backends.workers.TRIES", 1)
    (plugin := tmp_path / "mine.py").write_text(KILLER)
    message = run(scenario(tmp_path, methods=["killer", "jm", "harmless"]), "--plugin", plugin, code=1).stderr
    assert "first killer" in message and "its worker died" in message
    assert {method: count for (_, method), count in counts(study).items()} == {"jm": 12, "harmless": 12}


def test_too_many_draws_or_imputations_for_the_data_are_refused_with_a_number_that_works(file, monkeypatch):
    monkeypatch.setattr("jmsim.prediction.forecast.MAX_DRAWN_JUMPS", 2000)
    monkeypatch.setattr("jmsim.diagnostics.subjects.MAX_IMPUTED_VISITS", 400)
    data = api.simulate(file)
    fit = api.fit(file, data, settings={"model.events.death.baseline": "unspecified"})
    with pytest.raises(api.InputError, match=r"at most \d+ draws") as refusal:
        api.predict(fit, data, 0.1, [0.5], draws=1000)
    draws = int(re.search(r"at most (\d+)", str(refusal.value))[1])
    assert api.predict(fit, data, 0.1, [0.5], draws=draws).draws == draws
    with pytest.raises(api.InputError, match="at most 3 imputations"):
        api.diagnose(fit)
    assert max(api.diagnose(fit, imputations=3).residuals["imputation"].drop_null().to_pylist()) == 3
