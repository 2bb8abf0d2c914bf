"""Awkward units, starts and designs give the same fit or say why not, whichever features the model has."""

from copy import deepcopy
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

import jmsim
from jmsim.errors import InputError
from jmsim.fitting.results.estimates import USABLE
from tests.likelihood import support as core
from tests.likelihood.slow import Case

# Each with the power of time in the units of its association, per unit of the marker.
MODELS = {
    "exponential": {"value(z)": 0},
    "gompertz": {"value(z)": 0},
    "piecewise": {"value(z)": 0},
    "bspline": {"value(z)": 0},
    "rcs": {"value(z)": 0},
    "unspecified": {"value(z)": 0},
    "slope": {"value(z)": 0, "slope(z)": 1},
    "area": {"area(z)": -1},
    "effects": {"effect(z.Intercept)": 0, "effect(z.t)": 1},
    "strata": {"value(z)": 0},
    "competing_risks": {"value(z)": 0},
    "delayed_entry": {"value(z)": 0},
    "changing_covariate": {"value(z)": 0},
    "recurrent_terminal": {"value(z)": 0},
    "detection_limit": {"value(z)": 0},
    "missed_not_at_random": {"value(z)": 0},
    "polynomial": {"value(z)": 0},
}


def simulated(name, **settings):
    """A shipped model, with any knots left to the data, and a small table drawn from it."""
    document = core.shipped(f"models/{name}")
    table = jmsim.simulate(document, settings={"design.N": 120} | settings)
    for event in document["model"]["events"].values():
        event |= {"knots": 1, "bounds": None} if "knots" in event else {}
    return document, {column: table[column].to_numpy() for column in table.column_names}


def fit(document, columns, method="jm", **settings):
    table = pa.table({name: pa.array(x, from_pandas=True) for name, x in columns.items()})
    return jmsim.fit(document, table, method=method, settings=settings)


@cache
def as_simulated(name):
    """The model, its table and their fit, which are shared: change only copies."""
    document, columns = simulated(name)
    return document, columns, fit(document, columns)


@pytest.mark.parametrize(("time", "marker", "origin"), [(365.25, 1e4, 0), (0.01, 1e-3, 0), (1, 1, 300)])
@pytest.mark.parametrize("name", MODELS)
def test_units_and_a_marker_far_from_zero_do_not_matter(name, time, marker, origin):
    document, columns, before = as_simulated(name)
    origin *= name != "area"  # the area under a shifted marker is another model
    changed = {column: columns[column] * time for column in ("t", "time", "entry") if column in columns}
    if limit := document["model"]["markers"]["z"].get("limit"):
        document = deepcopy(document)
        document["model"]["markers"]["z"]["limit"] = limit * marker + origin
    after = fit(document, columns | changed | {"z": columns["z"] * marker + origin})
    factors = {f"death.coef.{term}": time**power / marker for term, power in MODELS[name].items()}
    factors["z.sigma"] = marker
    core.assert_within_se(after, {key: core.estimates(before)[key] * x for key, x in factors.items()}, 0.02)
    for key, factor in factors.items():
        assert core.errors(after)[key] == pytest.approx(core.errors(before)[key] * factor, rel=0.02)


@pytest.mark.parametrize("use", ["jm", "two_stage", "locf", "cox"])
@pytest.mark.parametrize("name", ["gompertz", "unspecified", "delayed_entry"])
def test_a_covariate_such_as_the_calendar_year_has_the_effect_of_its_centred_form(name, use):
    document, columns = simulated(name)
    before, after = (fit(document, columns | {"arm": columns["arm"] + year}, use) for year in (0, 1000))
    core.assert_within_se(after, {k: x for k, x in core.estimates(before).items() if ".coef." in k}, 0.02)


@pytest.mark.parametrize("use", ["jm", "locf", "cox"])
@pytest.mark.parametrize("name", ["piecewise", "unspecified", "strata", "delayed_entry", "competing_risks"])
def test_collinear_covariates_and_a_level_with_no_events_are_named(name, use):
    document, columns = simulated(name)
    terms = {"model.events.death.terms": "arm + other + value(z)"}
    twice = fit(document, columns | {"other": 2 * columns["arm"] + 1}, use, **terms)
    assert twice.status == "unidentified"
    assert twice.diagnostics["unidentified"].startswith("death.")
    spared = (columns["status"] != 1) & (columns["id"].astype(int) % 3 == 0)
    result = fit(document, columns | {"other": np.where(spared, "b", "a")}, use, **terms)
    assert (result.status, result.diagnostics["unidentified"]) == ("unidentified", "death.coef.other[b]")


def test_a_stratum_with_no_events_is_named_unless_its_baseline_is_unspecified():
    document, columns = simulated("strata")
    columns["status"] = columns["status"] * (columns["site"] == "south")
    result = fit(document, columns)
    assert result.status == "unidentified"
    assert result.diagnostics["unidentified"].startswith("death.north.")
    assert fit(document, columns, **{"model.events.death.baseline": "unspecified"}).ok


def test_an_interval_with_no_events_is_named():
    result = fit(*simulated("piecewise"), **{"model.events.death.knots": [1e-6, 2]})
    assert (result.status, result.diagnostics["unidentified"]) == ("unidentified", "death.rates[1]")


def test_a_competing_event_whose_code_never_occurs_is_refused_by_name():
    document, columns = simulated("competing_risks")
    with pytest.raises(InputError, match=r"transplant\.code: .* holds 0, 1"):
        fit(document, columns | {"status": columns["status"] % 2})


def test_late_entry_leaves_a_spline_free_to_fall_steeply_where_nobody_is_at_risk():
    methods = {"oracle": {"model": {"events": {"death": {"baseline": "rcs"}}}}}
    found = core.run(core.shipped("models/delayed_entry"), 12, {"design.entry.min": 2}, methods=methods)
    assert set(found["oracle"].status) == {"ok"}


@pytest.mark.parametrize("name", ["piecewise", "rcs", "unspecified"])
def test_very_few_events_give_a_status_or_sane_numbers(name):
    settings = {"design.N": 30, "design.truncation": False, "design.censoring.0.rate": 1.5}
    methods = ["jm", "two_stage", "locf"]
    for found in core.run(core.shipped(f"models/{name}"), 5, settings, methods=methods).values():
        usable, rows = np.isin(found.status, USABLE), [key.startswith("death.coef") for key in found.parameters]
        assert not usable.all()
        assert np.isnan(found.estimate[:, ~usable]).all()
        assert np.isfinite(found.se[:, found.status == "ok"]).all()
        assert (np.abs(found.estimate[rows][:, usable]) < 100).all()


@pytest.mark.parametrize("use", ["jm", "mixed"])
def test_a_poor_start_gives_the_same_optimum_or_a_failure(use):
    case = Case(trajectory="curve")
    columns, model = core.table(core.draw(core.scenario(case, {"z.sigma": 0.15, "z.tau.k": 0.5}))), case.model()
    best, reached = core.estimates(core.fit(model, columns, use)), 0
    for start in (0, -1, 2), (5, 5, 0.05), (-20, 30, 20), (0, 1, -1), (100, 0.01, 5), (0, -1, -3):
        model["markers"]["z"] = model["markers"]["z"] | {"parameters": dict(zip("abk", start, strict=True))}
        if (result := core.fit(model, columns, use)).ok:
            core.assert_within_se(result, best, 0.02)
            reached += 1
    assert reached


def test_late_entry_with_a_death_that_no_random_effect_touches_is_the_fit_of_its_parts():
    design = {"design.N": 2500, "design.entry.type": "uniform", "design.entry.max": 1}
    settings = {"data.entry": "entry", "model.markers.z.random": "1"}
    settings |= {"model.events.death.terms": "arm", "model.events.death.baseline": "piecewise"}
    document, columns = simulated("recurrent_terminal", **design)
    joint, alone = (core.estimates(fit(document, columns, use, **settings)) for use in ("jm", "two_stage"))
    assert joint["death.coef.arm"] == pytest.approx(alone["death.coef.arm"], abs=1e-3)


def test_an_unspecified_baseline_takes_a_marker_far_from_zero():
    columns, model = core.table(core.draw(core.scenario(N=120))), core.LINE.model()
    model["events"]["death"]["baseline"] = "unspecified"
    near, far = (core.fit(model, columns | {"z": columns["z"] + shift}) for shift in (0, 10_000))
    expected = core.estimates(near)
    core.assert_within_se(far, expected | {"z.coef.Intercept": expected["z.coef.Intercept"] + 10_000}, 0.01)
    assert far.loglik == pytest.approx(near.loglik, abs=1e-6)
    assert core.errors(far) == pytest.approx(core.errors(near), rel=0.01)


def test_terms_that_are_collinear_with_the_baseline_name_a_coefficient():
    columns, model = core.table(core.draw(core.scenario(N=120))), core.LINE.model()
    model["events"]["death"]["terms"] = "arm + other"
    result = core.fit(model, columns | {"other": 1 - columns["arm"]})
    assert (result.status, "death.coef.other" in result.message) == ("unidentified", True)


@pytest.mark.parametrize(
    ("name", "setting", "remedy"),
    [
        ("models/delayed_entry", "truth.z.coef.Intercept=1000", "enter earlier"),
        ("lme_cox", "truth.dropout.shape=1e-300", "censor|smaller values"),
    ],
)
def test_a_truth_under_which_nobody_can_be_followed_is_refused(name, setting, remedy):
    with pytest.raises(InputError, match=remedy):
        core.prepared(core.shipped(name), [setting])
