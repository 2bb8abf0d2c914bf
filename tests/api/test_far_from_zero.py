from pathlib import Path

import pytest

import jmsim
from jmsim.errors import InputError

TRIAL = Path(__file__).parents[2] / "configs/trial.yaml"


def test_a_baseline_too_small_to_hold_is_explained():
    table = jmsim.simulate(TRIAL)
    base, far = (jmsim.fit(TRIAL, table, settings={"model.markers.z.response": z}) for z in ("z", "z + 1e4"))
    name = "death.coef.value(z)"
    assert far.parameters[name].estimate == pytest.approx(base.parameters[name].estimate, rel=1e-5)
    assert not base.notes
    assert far.notes[0].startswith("death.rate is too small")
    with pytest.raises(InputError, match="subtract a typical value"):
        jmsim.pilot_scenario(far)


def test_a_value_beyond_single_precision_raises_no_warning():
    table = jmsim.simulate(TRIAL)
    fit = jmsim.fit(TRIAL, table, method="mixed", settings={"model.markers.z.response": "z * 1e40"})
    plain = jmsim.fit(TRIAL, table, method="mixed")
    assert fit.parameters["z.sigma"].estimate == pytest.approx(1e40 * plain.parameters["z.sigma"].estimate)
