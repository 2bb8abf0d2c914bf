"""A fit asks its method and its parameters what they are, whether it is fresh or was saved."""

import pickle
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

import jmsim
from jmsim.methods.registry import METHODS
from jmsim.methods.two_stage.measured import Cox
from jmsim.model.parameters import Role

CONFIGS = Path(__file__).parents[2] / "configs"
TRIAL, CENTRES = CONFIGS / "trial.yaml", CONFIGS / "phmm_centres.yaml"


@pytest.fixture(scope="module")
def data():
    return jmsim.simulate(TRIAL, settings={"design.N": 100})


@pytest.fixture
def reloaded(tmp_path):
    def reload(fit):
        (path := tmp_path / "fit.json").write_text(fit.to_json())
        return jmsim.load_fit(path)

    return reload


def test_a_saved_fit_knows_the_role_of_every_parameter(data, reloaded):
    fit = jmsim.fit(TRIAL, data, method="jm")
    saved = reloaded(fit)
    assert saved.definitions == fit.definitions
    assert saved.definitions["z.sigma"].role is Role.DISPERSION
    assert [parameter.term for parameter in saved.with_role(Role.STANDARD_DEVIATION)] == ["Intercept", "t"]
    assert not saved.with_role(Role.OTHER)


def test_a_parameter_that_only_the_method_defines_has_its_role(reloaded):
    fit = reloaded(jmsim.fit(CENTRES, jmsim.simulate(CENTRES), method="gamma_frailty"))
    assert [parameter.term for parameter in fit.with_role(Role.VARIANCE)] == ["frailty"]


def test_a_users_method_that_is_not_loaded_keeps_its_ratios_and_its_text(data, reloaded):
    @jmsim.method("death.coef.other", "difference")
    def constant(data):
        return {"death.coef.other": (0.0, 1.0), "difference": (2.0, 1.0)}

    fit = jmsim.fit(TRIAL, data, method="constant", plugins=[constant])
    saved = reloaded(fit)
    assert {name: ratio.estimate for name, ratio in saved.ratios.items()} == {"death.coef.other": 1.0}
    assert str(saved) == str(fit)


def test_a_new_method_is_described_by_its_class_and_its_entry_alone(data, reloaded, monkeypatch):
    class Weighted(Cox):
        @property
        def robust_errors(self):
            return True

        def likelihood_kind(self, spec, outcomes, used):
            return "working"

        def frailty_in_words(self, event):
            return "weighted"

    monkeypatch.setitem(METHODS._entries, "weighted", Weighted)
    fit = reloaded(jmsim.fit(TRIAL, data, method="weighted"))
    assert (fit.likelihood.kind, fit.aic) == ("working", None)
    assert "; weighted." in " ".join(str(fit).split())
    with pytest.raises(jmsim.InputError, match="sandwich errors"):
        jmsim.lrt(fit, fit)


def test_jm_linear_has_the_rule_for_ties_of_jm(data):
    unspecified = {"model.events.death.baseline": "unspecified"}
    small = jmsim.fit(TRIAL, data, method="jm_linear", settings=unspecified | {"model.events.death.terms": "value(z)"})
    assert jmsim.lrt(small, jmsim.fit(TRIAL, data, method="jm", settings=unspecified)).df == 2


def test_a_saved_robust_fit_with_a_changing_covariate_can_be_fitted_again(tmp_path):
    rows = [
        {"id": i, "ward": i % 5, "start": start, "time": stop, "status": int(start > 0 and i % 4 > 0), "x": x}
        for i in range(40)
        for start, stop, x in ((0.0, 1 + i % 3 / 4, 0), (1 + i % 3 / 4, 2 + i * 7 % 40 / 10, i % 2))
    ]
    table = pa.Table.from_pylist(rows)
    model = {"data": {"entry": "start"}, "model": {"events": {"death": {"terms": "x", "cluster": "ward"}}}}
    fit = jmsim.fit(model, table, method="cox_robust")
    (path := tmp_path / "fit.json").write_text(fit.to_json())
    assert fit.ok
    assert jmsim.fit(path, table).parameters == fit.parameters


def test_a_fit_prints_in_a_process_that_has_only_unpickled_it(data):
    fit = jmsim.fit(TRIAL, data, method="cox")
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer), end='')"
    printed = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(fit), capture_output=True, check=True)
    assert printed.stdout.decode().splitlines() == str(fit).splitlines()


@pytest.mark.parametrize("method", ["cox", "cox_robust", "cox_stratified", "gamma_frailty"])
def test_a_saved_fit_of_clusters_without_ids_can_be_fitted_again(method, tmp_path):
    table = pa.Table.from_pylist(
        [{"ward": i % 5, "time": 1 + i * 7 % 40 / 10, "status": int(i % 4 > 0), "x": i % 3} for i in range(40)]
    )
    event = {"terms": "x", "cluster": "ward", "entry_selects": "clusters"}
    fit = jmsim.fit({"model": {"events": {"death": event}}}, table, method=method)
    (path := tmp_path / "fit.json").write_text(fit.to_json())
    assert fit.ok
    assert jmsim.fit(path, table).parameters == fit.parameters


@pytest.mark.parametrize("late", [False, True])
def test_fits_that_condition_on_different_survivors_are_not_nested(late):
    entry = ["design.entry={type: uniform, max: 1}"] * late
    table = jmsim.simulate(CENTRES, settings=["design.N=200", *entry])

    def fit(terms, selects):
        event = {"terms": terms, "cluster": "centre", "entry_selects": selects}
        return jmsim.fit({"data": {"entry": "entry"} if late else {}, "model": {"events": {"relapse": event}}}, table)

    small, large = fit("trt", "members"), fit("trt + age", "clusters")
    if late:
        with pytest.raises(jmsim.InputError, match="not nested: the first has another `entry_selects`"):
            jmsim.lrt(small, large)
    else:
        assert jmsim.lrt(small, large).df == 1
