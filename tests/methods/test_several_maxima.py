"""A likelihood with a maximum on each side of zero, and starting values that users give."""

import numpy as np
import pytest

import jmsim
from jmsim.errors import InputError
from jmsim.fitting.joint import weak_associations
from jmsim.fitting.joint.starting_values import with_start
from tests.likelihood import support as core

ASSOCIATIONS = {"effect(B.Intercept)": 1, "effect(Y.Intercept)": 1, "effect(Y.t)": 1}
WEAK = core.shipped("two_maxima")


def test_the_higher_of_two_maxima_is_found_by_default_and_from_a_given_start(monkeypatch):
    """In this replicate the two-stage fit lies on the side of the lower one."""

    def fitted(**options):
        found = core.prepared(WEAK, methods={"jm": {"intervals": "wald"} | options}).run([23], ["jm"]).estimates["jm"]
        return found.loglik[0], found.estimate[found.parameters.index("death.coef.effect(B.Intercept)"), 0]

    default = fitted()
    monkeypatch.setattr(weak_associations, "_RELIABLE", 0)  # which leaves no second start but one that is given
    first, given = fitted(), fitted(start={"death": {"coef": ASSOCIATIONS}})
    assert default == pytest.approx(given, abs=0.02)
    assert first[0] < default[0] - 1
    assert first[1] < 0 < default[1]


def test_a_poor_start_gives_the_usual_fit():
    file = core.scenario()
    table = jmsim.simulate(file)
    start = {"z": {"coef": {"t": 50}, "tau": {"t": 9}}, "rho": {"z.Intercept, z.t": -0.9}, "death": {"rate": 1e-9}}
    found = jmsim.fit(file, table, settings={"methods.jm.start": start})
    assert core.estimates(found) == pytest.approx(core.estimates(jmsim.fit(file, table)), abs=1e-3)


def test_starting_values_are_on_the_reported_scales_even_where_columns_are_centred():
    estimator = (
        core.prepared(core.scenario(), {"truth.z.coef.Intercept": 40, "truth.death.rate": 1e-8}).methods["jm"].estimator
    )
    start = {"death.coef.value(z)": 0.3, "death.rate": 1e-6, "z.tau.t": 0.2, "rho(z.Intercept, z.t)": -0.5}
    theta = with_start(estimator.model, np.linspace(0.5, 1, estimator.model.size)[:, None], start)
    found = {parameter.name: value[0] for parameter, value in estimator.model.natural(list(theta)).items()}
    assert estimator.centres
    assert {name: found[name] for name in start} == pytest.approx(start)


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ({"death.coef.valu(z)": 1}, r"did you mean 'death.coef.value\(z\)'"),
        ({"z.sigma": 0}, "must start above 0"),
        ({"rho": {"z.Intercept, z.t": 1}}, "between -1 and 1"),
        ({"z": {"sigma": "big"}}, "must be a number"),
        (3, "must be keys with values"),
    ],
)
def test_a_bad_start_is_refused_by_its_key(start, message):
    with pytest.raises(InputError, match=rf"methods\.jm\.start.*{message}"):
        core.prepared(core.scenario(), methods={"jm": {"start": start}})
