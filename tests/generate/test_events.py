"""Event times have the hazard that the model states.

Cells share random numbers, so a cell whose hazard is one shows each subject's own unit exponential draw,
and measurements with next to no error show their trajectory.
"""

import numpy as np
import pytest
from scipy import stats

import jmsim
from jmsim.errors import InputError
from tests.likelihood import support as core
from tests.likelihood.slow import EVENT_CASES, TRAJECTORIES, Case, below

N = 400


@pytest.fixture(scope="module")
def draws():
    unit = {"death.rate": 1, "death.shape": 1, "death.coef.arm": 0, "death.coef.value(z)": 0}
    return core.follow_up(core.draw(core.scenario(values=unit, N=N, censoring=[])))[0]


def simulated(case, values, **design):
    """The true values, each subject's coefficients and arm, and their follow-up."""
    values = case.truth() | {"z.sigma": 1e-13} | values
    subjects = core.draw(core.scenario(case, values, N=N, visits=[0, 0.5, 1], truncation=False, **design))
    first, middle, last = np.array([subject.y for subject in subjects]).T
    if case.trajectory == "curve":
        ratio = (last - middle) / (middle - first)
        b = (middle - first) / (ratio - 1)
        coefficients = {"a": first - b, "b": b, "k": -2 * np.log(ratio)}
    else:
        path, coefficients = TRAJECTORIES[case.trajectory].function, below("z.coef.", values)
        t = np.array([0, 0.5, 1])
        columns = np.array([path(dict.fromkeys(coefficients, 0) | {name: 1}, t) for name in case.effects])
        random = np.linalg.lstsq(columns.T, [first, middle, last] - path(coefficients, t)[:, None])[0]
        coefficients |= {name: coefficients[name] + b for name, b in zip(case.effects, random, strict=True)}
    return values, coefficients, core.covariates(subjects)["arm"], *core.follow_up(subjects)


def assert_unit_exponential(draws, case, values, **design):
    values, coefficients, arm, time, observed = simulated(case, values, **design)
    cumulative = case.hazards(values, coefficients, arm, time)[1]
    assert observed.sum() > N / 10
    np.testing.assert_allclose(cumulative[observed], draws[observed], rtol=1e-5)
    assert (cumulative[~observed] < draws[~observed]).all()
    return observed


def test_the_draws_are_unit_exponential(draws):
    assert stats.kstest(draws, "expon").pvalue > 1e-3


@pytest.mark.parametrize("case", EVENT_CASES, ids=str)
def test_the_cumulative_hazard_at_the_event_is_the_draw(draws, case):
    assert_unit_exponential(draws, case, {})


@pytest.mark.parametrize("shape", [0.2, 0.5, 1, 2, 5])
@pytest.mark.parametrize("trajectory", ["line", "curve"])
def test_it_is_for_every_shape(draws, trajectory, shape):
    assert_unit_exponential(draws, Case(trajectory=trajectory), {"death.shape": shape})


@pytest.mark.parametrize("scale", [0.2, 5])
@pytest.mark.parametrize("baseline", ["weibull", "lognormal", "loglogistic"])
def test_it_is_for_every_scale(draws, baseline, scale):
    assert_unit_exponential(draws, Case(form="aft", baseline=baseline), {"death.scale": scale})


@pytest.mark.parametrize("shape", [0.2, 1, 5])
def test_a_finite_total_hazard_spares_just_those_whose_draw_exceeds_it(draws, shape):
    values = {"death.shape": shape, "death.rate": 0.4, "z.coef.t": -5}
    censoring = {"type": "administrative", "at": 1000}
    assert not assert_unit_exponential(draws, Case(), values, censoring=censoring).all()


def test_with_no_censoring_everybody_has_the_event(draws):
    assert assert_unit_exponential(draws, Case(), {"z.coef.t": 2}, censoring=[]).all()


@pytest.mark.parametrize("form", ["ph", "aft"])
def test_the_plugin_rule_takes_the_first_root_and_gives_no_event_without_one(draws, form):
    case, censoring = Case(form=form), {"type": "administrative", "at": 30}
    slope = {"z.coef.t": -1 if form == "ph" else 1}
    values, coefficients, arm, time, observed = simulated(case, slope, sampler="plugin", censoring=censoring)
    eta = case.eta(values, coefficients, arm)

    def frozen(t):
        if form == "ph":
            return values["death.rate"] * t ** values["death.shape"] * np.exp(eta(t))
        return (t * np.exp(-eta(t))) ** (1 / values["death.scale"])

    assert 0.1 < observed.mean() < 0.9
    np.testing.assert_allclose(frozen(time)[observed], draws[observed], rtol=1e-7)
    assert (frozen(time * np.linspace(1e-3, 0.999, 2000)[:, None]) < draws * 1.001).all()


def test_more_recurrences_than_a_data_set_may_hold_are_refused():
    study = {
        "model": {"events": {"relapse": {"baseline": "exponential", "recurrent": True}}},
        "truth": {"relapse": {"rate": 50_000}},
        "design": {"N": 1000, "censoring": {"type": "administrative", "at": 1}},
        "methods": ["jm"],
    }
    with pytest.raises(InputError, match="over 20,000,000 recurrences"):
        jmsim.simulate(study)
