"""Formulas give the columns that R's `model.matrix` does, less those for which R reports NA."""

import pytest

import jmsim
from jmsim.data.covariates import Known
from jmsim.errors import InputError
from jmsim.formula.formula import Formula
from jmsim.model.columns.column import Scope
from jmsim.model.columns.design_matrix import columns, event_columns
from jmsim.spec.model.event import Event
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from tests.from_r.formulas import frozen, table

SCOPE = Scope(Known({"a": ("p", "q"), "b": ("u", "v", "w"), "x": None, "male": None}))


def model_of(kind, formula):
    if kind == "marker":
        return {"model": {"markers": {"z": {"fixed": formula}}}, "methods": {"mixed": {"intervals": "wald"}}}
    event = {"baseline": "unspecified", "terms": formula} | ({"strata": "b"} if kind == "strata" else {})
    return {"model": {"events": {"death": event}}, "methods": ["cox"]}


@pytest.mark.parametrize("case", frozen(), ids=lambda case: f"{case['kind']}: {case['formula']}")
def test_a_fit_has_as_many_coefficients_as_rs_and_the_same_likelihood(case):
    fit = jmsim.fit(model_of(case["kind"], case["formula"]), table())
    assert sum(".coef." in name for name in fit.parameters) == int(case["rank"])
    assert (fit.status, fit.loglik) == ("ok", pytest.approx(float(case["loglik"]), abs=1e-4))


def test_the_frozen_formulas_hold_both_full_and_aliased_model_matrices():
    aliased = [case["columns"] != case["rank"] for case in frozen()]
    assert aliased.count(False) > 200
    assert aliased.count(True) > 50


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("t:a + t:b", "Intercept t:a[p] t:a[q] t:b[v] t:b[w]"),
        ("t:x + t:a", "Intercept t:x t:a[q]"),
        ("t:a + t:x", "Intercept t:a[p] t:a[q] t:x"),
        ("0 + x:a + x + b", "x:a[q] x b[u] b[v] b[w]"),
        ("0 + t + t:a", "t t:a[q]"),
        ("a:b", "Intercept a[p]:b[v] a[p]:b[w] a[q]:b[u] a[q]:b[v] a[q]:b[w]"),
        ("a + factor(a)", "Intercept a[q]"),
    ],
)
def test_of_aliased_columns_the_reference_level_goes(text, names):
    assert [column.name for column in columns(Formula.parse(text), SCOPE)] == names.split()


@pytest.mark.parametrize(
    ("event", "names"),
    [
        ({"terms": "a*b", "strata": "b"}, ["a[q]", "a[q]:b[v]", "a[q]:b[w]"]),
        ({"terms": "a:b", "strata": "b"}, ["a[q]:b[u]", "a[q]:b[v]", "a[q]:b[w]"]),
        ({"terms": "x*male", "strata": "male"}, ["x", "x:male"]),
        ({"terms": "x*a", "strata": "a", "form": "aft"}, ["x", "a[q]", "x:a[q]"]),
        ({"terms": "x*I(t > 2)"}, ["x", "I(t > 2)", "x:I(t > 2)"]),
        ({"terms": "x*I(t > 2)", "baseline": "unspecified"}, ["x", "x:I(t > 2)"]),
        ({"terms": "a:t", "baseline": "unspecified"}, ["a[q]:t"]),
        ({"terms": "a*t", "strata": "a"}, ["t", "a[q]:t"]),
    ],
)
def test_what_the_baseline_absorbs_has_no_column(event, names):
    assert [column.name for column in event_columns(Event.model_validate(event), SCOPE)] == names


def test_strata_crossed_with_a_factor_give_coxphs_coefficients(shared):
    event = {"baseline": "unspecified", "terms": "sex*grp", "strata": "grp"}
    fit = jmsim.fit({"model": {"events": {"death": event}}}, shared / "cases/files/strata.csv", method="cox")
    assert [p.estimate for p in fit.parameters.values()] == pytest.approx([0.3107, 0.2131, -1.1259], abs=1e-4)
    assert fit.loglik == pytest.approx(-224.150, abs=1e-3)


def test_two_factors_by_time_give_lmes_likelihood(shared):
    fit = jmsim.fit(model_of("marker", "t:a + t:b"), shared / "cases/files/two_factors.csv")
    assert (sum(".coef." in name for name in fit.parameters), fit.loglik) == (5, pytest.approx(-676.4975, abs=1e-4))


def test_a_formula_that_loses_a_reference_level_does_not_hold_the_one_that_has_it():
    small, lacking, large = (jmsim.fit(model_of("marker", f), table()) for f in ("t:a", "t:x + t:w + t:a", "t:a + t:x"))
    assert jmsim.lrt(small, large).df == 1
    with pytest.raises(InputError, match="every level in the term t:a"):
        jmsim.lrt(small, lacking)


def test_a_trend_in_a_number_is_nested_in_the_factor_of_its_values():
    trend, free = (jmsim.fit(model_of("marker", formula), table()) for formula in ("log(dose)", "factor(dose)"))
    assert jmsim.lrt(trend, free).df == 1


@pytest.mark.parametrize("baseline", ["unspecified", "weibull"])
def test_a_calendar_year_crossed_with_the_strata_gives_the_centred_fit(baseline):
    def coefficients(year):
        event = {"baseline": baseline, "terms": f"I({year} + w)*b", "strata": "b"}
        fit = jmsim.fit({"model": {"events": {"death": event}}}, table(), method="jm")
        return [p.estimate for name, p in fit.parameters.items() if ".coef." in name]

    assert coefficients(2020) == pytest.approx(coefficients(0), abs=1e-5)


@pytest.mark.parametrize(
    ("generated", "fitted", "scored"),
    [
        ("0 + a + b", "0 + b + a", []),
        ("0 + a + b", "0 + b", []),
        ("t:a + t:b", "t:b + t:a", []),
        ("a + b", "b + a", ["Intercept", "b[v]", "a[q]"]),
        ("a*t", "t*a", ["Intercept", "t", "a[q]"]),
    ],
)
def test_a_truth_does_not_carry_over_to_a_level_that_is_coded_another_way(generated, fitted, scored):
    levels = {"a": ("p", "q"), "b": ("u", "v")}
    truth = {column.name: 1 for column in columns(Formula.parse(generated), Scope(Known(levels)))}
    study = {
        "model": {"markers": {"z": {"fixed": generated}}},
        "truth": {"z": {"coef": truth, "tau": {"Intercept": 1}, "sigma": 1}},
        "design": {"N": 50, "visits": [0, 1, 2]},
        "methods": {"mixed": {"model": {"markers": {"z": {"fixed": fitted}}}}},
    }
    study["design"]["covariates"] = {name: {"type": "categorical", "levels": own} for name, own in levels.items()}
    assert scored_coefficients(study) == scored


def test_a_truth_does_not_carry_over_to_a_wider_period():
    truth = {"Intercept": 1, "factor(t)[1]": 1, "factor(t)[2]": 0}
    study = {
        "model": {"markers": {"z": {"fixed": "factor(t)"}}},
        "truth": {"z": {"coef": truth, "tau": {"Intercept": 1}, "sigma": 1}},
        "design": {"N": 50, "visits": [0, 1, 2]},
        "methods": {"mixed": {"model": {"knots": {"factor(t)": [0, 1]}}}},
    }
    assert "factor(t)[1]" not in scored_coefficients(study)
    assert scored_coefficients(study | {"methods": ["mixed"]}) == list(truth)


def scored_coefficients(study):
    method = prepare(load_study(study).cells[0]).methods["mixed"]
    pairs = zip(method.parameters, method.truths, strict=True)
    return [name.removeprefix("z.coef.") for name, truth in pairs if truth is not None and ".coef." in name]


def test_a_truth_for_a_reference_level_is_told_that_the_others_are_differences():
    coef = {"Intercept": 0, "t": 1, "t:a[p]": 0.5, "t:a[q]": 0.1}
    study = {
        "model": {"markers": {"z": {"fixed": "t + t:a"}}},
        "truth": {"z": {"coef": coef, "tau": {"Intercept": 1}, "sigma": 1}},
        "design": {"N": 10, "visits": [0, 1], "covariates": {"a": {"type": "balanced", "levels": ["p", "q"]}}},
    }
    with pytest.raises(InputError, match=r"t:a\[p\]: this reference level has no column.*as differences"):
        jmsim.simulate(study | {"methods": ["mixed"]})
