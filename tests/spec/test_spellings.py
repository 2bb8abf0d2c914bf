from pathlib import Path

import pytest

import jmsim
from jmsim.errors import InputError
from jmsim.formula.formula import Formula
from jmsim.spec.study.study import load_study

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"


@pytest.mark.parametrize(
    ("key", "written", "usual"),
    [
        ("markers.z.family", "normal", "gaussian"),
        ("markers.z.family", "Poisson", "poisson"),
        ("events.death.form", "Accelerated failure time", "aft"),
        ("events.death.baseline", "Weibull", "weibull"),
        ("events.death.baseline", "log-normal", "lognormal"),
        ("events.death.baseline", "B-spline", "bspline"),
        ("events.death.baseline", "restricted cubic spline", "rcs"),
    ],
)
def test_a_textbook_spelling_gives_the_same_cell(key, written, usual):
    one, other = (load_study(TRIAL, {f"model.{key}": name}).cells[0] for name in (written, usual))
    assert (one.id, one.scenario.model) == (other.id, other.scenario.model)


@pytest.mark.parametrize("name", ["offset", "strata", "cluster"])
def test_a_special_term_of_r_points_to_its_key(name):
    with pytest.raises(InputError, match=f"`{name}` key"):
        Formula.parse(f"arm + {name}(x)")


@pytest.mark.parametrize(
    ("knots", "message"),
    [
        ({"ns(t, 3)": [0, 1, 2, 5]}, r"did you mean 'ns\(t, df=2\)'"),
        ({"ns(t, 2)": [1]}, "must list 3 places"),
        ({"bs(t, 5)": [0, 1, 5]}, "must list 4 places"),
        ({"death": [1]}, "must list two bounds"),
    ],
)
def test_pinned_knots_that_fit_no_spline_are_refused(knots, message):
    with pytest.raises(InputError, match=message):
        load_study(TRIAL, {"model.markers.z.fixed": "ns(t, 2) + bs(t, 5)", "model.knots": knots})


@pytest.mark.parametrize("key", ["markers.z.fixed", "events.death.terms"])
def test_time_written_for_t_does_not_fit_the_follow_up_as_a_covariate(key):
    with pytest.raises(InputError, match=f"{key}: 'time' is the outcome of death"):
        jmsim.fit(TRIAL, jmsim.simulate(TRIAL), settings={f"model.{key}": "1 + time"})


@pytest.mark.parametrize("path", ["design.N", "design.censoring", "model.events"])
def test_a_key_outside_its_block_is_told_where_it_belongs(path):
    with pytest.raises(InputError, match=f"did you mean '{path}'"):
        load_study(TRIAL, {path.partition(".")[2]: 50})
