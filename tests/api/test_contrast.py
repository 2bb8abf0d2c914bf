"""How a contrast may be written."""

import random
from contextlib import suppress

import pytest

import jmsim
from jmsim.inference.output import as_json

SLOPES = dict.fromkeys(["Intercept", "t", "I(t^2)", "tx", "t:tx"], 1)
SCENARIO = {
    "model": {"markers": {"y": {"fixed": "t*tx + I(t^2)", "random": "1 + t"}}},
    "truth": {"y": {"coef": SLOPES, "tau": {"Intercept": 1, "t": 1}, "sigma": 1}, "rho": 0},
    "design": {"N": 100, "visits": [0, 1, 2, 3], "covariates": {"tx": {"type": "bernoulli"}}},
}


@pytest.fixture(scope="module")
def fit():
    return jmsim.fit(SCENARIO, jmsim.simulate(SCENARIO))


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("`y.coef.tx`", {"y.coef.tx": 1}),
        ("2*`y.coef.t : tx`-y.coef.tx", {"y.coef.t:tx": 2, "y.coef.tx": -1}),
        ("(`y.coef.I(t ** 2)` + `y.coef.t`) / 2", {"y.coef.I(t^2)": 0.5, "y.coef.t": 0.5}),
        ("`rho(y.Intercept,y.t)`", {"rho(y.Intercept, y.t)": 1}),
    ],
)
def test_a_name_may_be_in_backticks_and_spaced_in_any_way(fit, text, weights):
    plain = " + ".join(f"{weight} * {name}" for name, weight in weights.items())
    quoted, bare = (jmsim.contrast(fit, written).contrasts[written] for written in (text, plain))
    assert quoted.estimate == pytest.approx(sum(w * fit.parameters[name].estimate for name, w in weights.items()))
    assert quoted.se == pytest.approx(bare.se)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("`y.coef.txx`", "did you mean 'y.coef.tx'"),
        ("`y.coef.tx", "stray backtick"),
        ("`x0`", "not a parameter"),
        ("1x0", "must be a sum"),
        ("`y.coef.t` * `y.coef.tx`", "must be a sum"),
        ("y.coef.t / 0", "must be a sum"),
        ("", "must be a sum"),
        ("1e200 * y.coef.t", "rescale"),
        ("1e-200 * y.coef.t", "rescale"),
        (["y.coef.t"], "as a text"),
    ],
)
def test_a_malformed_contrast_gets_a_remedy(fit, text, words):
    with pytest.raises(jmsim.InputError, match=words):
        jmsim.contrast(fit, text, "y.coef.tx")


def test_no_jumble_of_symbols_gives_a_traceback(fit):
    words = [
        *fit.parameters,
        *(f"`{name}`" for name in fit.parameters),
        *"+-*/^()`.,:[=0 2",
        "x1",
        "1e300",
        "`2`",
        "exp(",
    ]
    rng = random.Random(1)
    for _ in range(3000):
        with suppress(jmsim.InputError):
            found = jmsim.contrast(fit, "".join(rng.choices(words, k=rng.randint(1, 5))), "y.coef.t")
            assert str(found) and as_json(found.to_dict())
