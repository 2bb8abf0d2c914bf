"""Splines, associations, slopes, several markers and events, and the designs that go with them."""

import numpy as np
import pytest

from jmsim.errors import InputError
from jmsim.formula.expression import FUNCTIONS, Expression
from jmsim.formula.formula import Formula
from jmsim.generate.censoring import censoring_times
from jmsim.generate.design import plan
from jmsim.numerics.streams import Streams
from jmsim.spec.design.design import Design
from jmsim.spec.model.model import Model
from jmsim.spec.study.truth import flatten

POOL = {
    "covariates": {"drug": ["b", "a"], "dose": [[[0, 1], [2.5, 0]], 3]},
    "levels": {"drug": ["b", "a"]},
    "entry": [0, 1.5],
    "visits": {"z": [[0, 2], [1.5]]},
}


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ("ns(t,3)", "ns(t, df=3)"),
        ("bs(log(t),degree=3,knots=[-1,2.0])", "bs(log(t), knots=[-1, 2])"),
        ("poly(t, degree=2)", "poly(t, 2)"),
        ("value(z,lag=0)", "value(z)"),
        ("area(z,lag=.5)", "area(z, lag=0.5)"),
        ("effect(z.ns(t,2)[1])", "effect(z.ns(t, df=2)[1])"),
    ],
)
def test_a_factor_has_one_spelling_which_reads_back(written, text):
    formula = Formula.parse(written)
    assert (formula.terms[0].text, Formula.parse(formula.text)) == (text, formula)


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(t^2/3, 0.5)" if name in ("min", "max") else f"{name}(t^2/3)" for name in FUNCTIONS),
        *("t^t - 1/t", "-t^0.5*t", "log2(0.5 + exp(-t) + exp(t))"),
        *("abs(t^2 - 1)", "max(2*t, 1 - t, t^3)", "min(t, 1)*t", "t^2*(t > 1 and t < 3) + t"),
    ],
)
def test_a_slope_agrees_with_central_differences(text):
    curve, t = Expression.parse(text), np.array([0.3, 1.7])
    numeric = (curve.evaluate({"t": t + 1e-6}) - curve.evaluate({"t": t - 1e-6})) / 2e-6
    np.testing.assert_allclose(curve.derivative("t").evaluate({"t": t}), numeric, rtol=1e-6)


def test_the_slope_of_a_log_sum_does_not_overflow():
    assert Expression.parse("log(exp(3*t) + exp(t))").derivative("t").evaluate({"t": 900.0}) == pytest.approx(3)


def test_a_list_of_truths_numbers_the_spline_or_else_the_name():
    values, _ = flatten({"z": {"ns(t,2):arm": [1, 2]}, "d.rates": [3]}, ())
    assert values == {"z.ns(t, df=2)[1]:arm": 1, "z.ns(t, df=2)[2]:arm": 2, "d.rates[1]": 3}


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ({"terms": "value(z, lag=-1)"}, "future"),
        ({"terms": "ns(t)"}, "either df or knots"),
        ({"terms": "ns(t, knots=[2, 1])"}, "out of order"),
        ({"terms": "ns(t, dff=2)"}, "did you mean 'df'"),
        ({"terms": "log(ns(t, 2))"}, "stands alone"),
        ({"terms": "effect(z)"}, r"effect\(z.Intercept\)"),
        ({"terms": "effect(a.Intercept)"}, "no frailty"),
        ({"knots": [2, 1]}, "rising"),
        ({"knots": [5], "bounds": [0, 4]}, "inside the bounds"),
        ({"time": "other"}, "ends at one time"),
        ({"code": 1}, "already marks a"),
        ({"recurrent": True, "status": "status"}, "column of its own"),
    ],
)
def test_a_senseless_event_is_refused(event, message):
    with pytest.raises(InputError, match=message):
        Model.read({"markers": {"z": {"fixed": "t"}}, "events": {"a": {"time": "T", "code": 1}, "b": event}})


def planned(keys=((1,),), size=20_000, **design):
    design, streams = Design.read({"N": size} | design), Streams(1, keys, [size] * len(keys))
    batch = plan(design, ["z"], streams)
    return batch, censoring_times(design.censoring, batch, streams)


def test_random_visits_and_censoring_count_from_entry():
    censoring = {"type": "empirical", "times": [1, 5], "chances": [0.25, 0.75]}
    batch, end = planned(visits={"rate": 2, "to": 3}, entry={"type": "uniform", "max": 4}, censoring=censoring)
    later = batch.markers["z"].counts() - 1
    assert (later.mean(), later.var(), np.mean(end - batch.entry)) == pytest.approx((6, 6, 4), rel=0.04)
    np.testing.assert_array_equal(batch.markers["z"].t[0], batch.entry)


def test_covariates_switch_at_their_rate_or_are_drawn_afresh():
    covariates = {"on": {"type": "switch", "rate": 2}, "x": {"type": "normal", "changes": [1]}}
    drawn = planned(visits=[0], covariates=covariates)[0].covariates
    assert drawn.change_times["on"][1].mean() == pytest.approx(0.5, rel=0.03)
    np.testing.assert_allclose(np.cov(drawn["x"]), np.eye(2), atol=0.04)


def test_a_pool_keeps_each_subjects_values_together():
    batch, _ = planned(size=50, pool=POOL)
    parts = batch.covariates["drug"], batch.covariates["dose"][0], batch.entry, batch.markers["z"].t[0]
    assert set(zip(*parts, batch.markers["z"].counts(), strict=True)) == {(0, 1, 0, 0, 2), (1, 3, 1.5, 1.5, 1)}


@pytest.mark.parametrize("design", [{"pool": POOL}, {"visits": {"rate": 2, "to": 3}}])
def test_a_replicates_visits_do_not_depend_on_its_neighbours(design):
    alone = planned([(2,)], 3, missed=0.3, **design)[0]
    among = planned([(k,) for k in range(9)], 3, missed=0.3, **design)[0].take(np.array([2]))
    np.testing.assert_equal(alone.markers["z"].rows(), among.markers["z"].rows())


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ({"pool": POOL | {"entry": [0]}}, "must have 2 entries"),
        ({"pool": POOL | {"levels": {}}}, "drug.0: is not a level"),
        ({"pool": POOL, "entry": {"type": "fixed", "at": 1}}, "also in the pool"),
        ({"pool": POOL, "censoring": {"type": "uniform", "max": 1, "terms": {"dose": 1}}}, "changes over time"),
        ({"visits": {"rate": 1, "to": 2}, "n_i": 3}, "remove n_i"),
    ],
)
def test_a_senseless_design_is_refused(design, message):
    with pytest.raises(InputError, match=message):
        planned(**design)
