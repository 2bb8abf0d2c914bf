from pathlib import Path

import pytest

import jmsim
from jmsim.errors import InputError
from jmsim.formula.formula import Formula
from jmsim.spec.study.size import width
from jmsim.spec.study.study import load_study

CONFIGS = Path(__file__).parents[2] / "configs"
FACTORS = {f"design.covariates.{n}": {"type": "balanced", "levels": list(range(200))} for n in "ghk"}


def test_a_formula_has_a_column_for_each_combination():
    assert width(Formula.parse("g*ns(t, df=4) + value(z)"), {"g": "abc"}) == 1 + 3 + 4 + 12 + 1


def test_millions_of_columns_are_refused_before_they_are_made():
    with pytest.raises(InputError, match=r"model\.events\.death\.terms: .* over 2,000 columns"):
        load_study(CONFIGS / "trial.yaml", FACTORS | {"model.events.death.terms": "g:h:k"})


def test_so_they_are_for_a_table():
    table = jmsim.simulate(CONFIGS / "trial.yaml", settings=FACTORS)
    model = {"model": {"events": {"death": {"terms": "g:h:k"}}}, "data": {"factors": dict.fromkeys("ghk", 0)}}
    with pytest.raises(InputError, match="over 2,000 columns"):
        jmsim.fit(model, table, method="cox")


def test_the_most_subjects_that_a_refusal_names_are_accepted():
    wide = FACTORS | {"model.markers.z.fixed": "g*t"}
    most = 500_000_000 // (5 + (402 + 2) * 11 + 4)  # covariates, the marker's columns at 11 visits, the event's
    with pytest.raises(InputError, match=f"use at most {most:,} subjects"):
        load_study(CONFIGS / "trial.yaml", wide | {"design.N": most + 1})
    assert load_study(CONFIGS / "trial.yaml", wide | {"design.N": most}).cells


def test_the_visits_of_all_markers_count():
    settings = {"design.N": 1_000_000, "model.markers.y": {"fixed": "t"}}
    with pytest.raises(InputError, match="N x visits is 22,000,000"):
        load_study(CONFIGS / "trial.yaml", settings)
