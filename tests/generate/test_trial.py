"""A trial's calendar and its solved rate, against closed forms."""

from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, stats

import jmsim
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"


def cell(source, settings=()):
    study = load_study(source, settings)
    with study.blame():
        return prepare(study.cells[0])


def exponential(rate, **design):
    model = {"events": {"death": {"baseline": "exponential"}}}
    return cell({"model": model, "truth": {"death": {"rate": rate}}, "design": {"N": 40_000} | design})


def share_by_formula(rate, accrual=2, date=5):
    return 1 - (np.exp(-rate * (date - accrual)) - np.exp(-rate * date)) / (rate * accrual)


@pytest.mark.parametrize(
    "design",
    [{"accrual": {"duration": 2}, "analysis": {"date": 5}}, {"accrual": {"rate": 20_000}, "analysis": {"after": 3}}],
)
def test_staggered_accrual_gives_the_textbook_share_of_events(design):
    death = exponential(0.2, **design).simulate([1]).events["death"]
    assert death.observed.mean() == pytest.approx(share_by_formula(0.2), abs=0.008)
    rare = exponential(1e-9, **design).simulate([1]).end
    assert stats.kstest(rare, stats.uniform(3, 2).cdf).pvalue > 0.001


def test_the_analysis_comes_at_exactly_that_event_and_at_the_date_expected():
    ready = exponential(0.2, N=2000, accrual={"duration": 2}, analysis={"events": 1000})
    batch = ready.simulate(range(1, 101))
    assert set(batch.total(batch.events["death"].observed)) == {1000}
    date = optimize.brentq(lambda date: share_by_formula(0.2, 2, date) - 0.5, 2, 20)
    assert batch.end.reshape(100, -1).max(axis=1).mean() == pytest.approx(date, abs=0.04)


def test_whichever_comes_first_ends_the_trial_and_too_few_events_end_it_too():
    design = {"N": 100, "accrual": {"duration": 2}}
    capped = exponential(0.2, **design, analysis={"events": 55, "date": 5}).run(range(1, 41), []).events
    dated = exponential(0.2, **design, analysis={"date": 5}).run(range(1, 41), []).events
    assert dated.min() < 55 < dated.max() and np.array_equal(capped, np.minimum(dated, 55))
    dropout = {"censoring": {"type": "exponential", "rate": 1}}
    waited = exponential(0.2, **design, **dropout, analysis={"events": 90}).simulate([1])
    np.testing.assert_allclose(waited.end, exponential(0.2, N=100, **dropout).simulate([1]).end)


def test_those_yet_to_enrol_have_no_visits_and_change_no_fit():
    settings = {"design.accrual": {"duration": 10}, "design.analysis": {"events": 60}, "design.truncation": False}
    table = jmsim.simulate(TRIAL, settings=settings)
    enrolled = np.array(table["time"]) > 1e-50
    assert 30 < (~enrolled).sum() == table["t"].null_count
    for method in "jm", "locf", "logrank", "two_stage":
        whole, part = (jmsim.fit(TRIAL, t, method=method, settings=settings) for t in (table, table.filter(enrolled)))
        ours, theirs = (fit.parameters["death.coef.arm"] for fit in (whole, part))
        assert (ours.estimate, ours.se) == pytest.approx((theirs.estimate, theirs.se), abs=2e-3)


@pytest.mark.parametrize("share", [0.05, 0.5, 0.95])
def test_the_solved_rate_is_the_formulas(share):
    ready = exponential({"share": share}, accrual={"duration": 2}, analysis={"date": 5})
    rate = ready.population.truth["death.rate"]
    assert share_by_formula(rate) == pytest.approx(share, abs=3.5 * np.sqrt(share * (1 - share) / 50_000))
    assert ready.methods["jm"].truths == (rate,) and f"{rate:g}" in ready.notes[0]


def test_the_share_holds_with_a_marker_and_dropout():
    ready = cell(TRIAL, {"truth.death.rate": {"share": 0.3}, "departures.effects": {"type": "skewed"}})
    assert ready.run(range(1, 201), []).events.mean() / 300 == pytest.approx(0.3, abs=0.009)


@pytest.mark.parametrize(
    ("rate", "design", "message"),
    [
        (1, {"accrual": {"duration": 2}}, "matters only with `analysis`"),
        (1, {"accrual": {"duration": 2}, "analysis": {"date": 1}}, "before accrual ends"),
        (1, {"N": 10, "analysis": {"events": 11}}, "at most N"),
        (1, {"analysis": {"events": 5}, "censoring": {"type": "quantile", "fraction": 0.2}}, "already sets"),
        ({"share": 0.5}, {"analysis": {"events": 5}}, "already sets"),
        ({"share": 0.5}, {}, "truth.death.rate.share: everybody has the event"),
        ({"share": 40}, {"analysis": {"date": 1}}, "from 0.001 to 0.999"),
    ],
)
def test_an_impossible_trial_is_refused(rate, design, message):
    with pytest.raises(jmsim.InputError, match=message):
        exponential(rate, **design)
