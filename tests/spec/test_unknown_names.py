"""A slip of typing gets the name that was meant; another word, or a missing feature, does not."""

import pytest

from jmsim.api.check import check
from jmsim.errors import InputError, suggest
from jmsim.methods.registry import METHODS
from jmsim.model.events.baselines import BASELINES
from jmsim.model.markers.families import FAMILIES
from jmsim.spec.fields import Block
from jmsim.spec.unavailable import FEATURES, unavailable
from tests.study.support import SCENARIO

PARAMETERS = ["death.coef.arm", "death.coef.value(z)", "z.coef.t", "z.sigma"]


def refusal(setting):
    with pytest.raises(InputError) as caught:
        check(SCENARIO, settings=[setting])
    return str(caught.value)


@pytest.mark.parametrize(
    ("word", "known", "name"),
    [
        ("poison", FAMILIES, "poisson"),
        ("guassain", FAMILIES, "gaussian"),
        ("Two-Stage", METHODS, "two_stage"),
        ("jn", METHODS, "jm"),
        ("gamma", METHODS, "gamma_frailty"),
        ("exp", BASELINES["ph"], "exponential"),
        ("weibel", BASELINES["ph"], "weibull"),
        ("death.coef.amr", PARAMETERS, "death.coef.arm"),
        ("value(z)", PARAMETERS, "death.coef.value(z)"),
    ],
)
def test_a_slip_or_a_shortening_gets_the_name_that_was_meant(word, known, name):
    assert suggest(word, known) == f"did you mean '{name}'?"


@pytest.mark.parametrize(
    ("word", "known"),
    [
        ("multinomial", FAMILIES),
        ("logistic", BASELINES["aft"]),
        ("joint", METHODS),
        ("regression", METHODS),
        ("death.coef.age", PARAMETERS),
        ("z.size", PARAMETERS),
        ("x", ["t", "arm"]),
    ],
)
def test_another_word_gets_every_choice(word, known):
    assert suggest(word, known) == f"use one of {', '.join(known)}"


def test_a_loose_match_finds_a_column_that_is_merely_similar():
    assert suggest("obs_time", ["id", "visit_time"], loose=True) == "did you mean 'visit_time'?"
    assert suggest("obs_time", ["id", "visit_time"]) == "use one of id, visit_time"


@pytest.mark.parametrize(
    "setting",
    [
        *(f"model.markers.z.family={name}" for name in ("negbin", "Negative binomial", "ordinal", "gamma", "beta")),
        *(f"model.markers.z.family={name}" for name in ("student", "lognormal", "log-normal")),
        *(f"methods={name}" for name in ("bayes", "mmrm", "gee", "finegray", "fine_gray", "landmark", "rmst")),
        *(f"model.markers.z.{key}=1" for key in ("zero", "scale", "serial")),
        *(f"model.events.death.{key}=1" for key in ("cure", "left", "right", "from", "to", "clock")),
        "methods.mine={use: bayes}",
        "methods.jm.priors={death.rate: flat}",
        "methods.jm.view={visits: all}",
        "methods.jm.model.events.death.cure=1",
        "model.classes={count: 2}",
        "model.events.death.form=discrete",
        "model.events.death.baseline=gengamma",
        "design.covariates.x={type: lognormal}",
        "tests={primary: {method: logrank}}",
    ],
)
def test_a_missing_feature_is_called_that(setting):
    message = refusal(setting)
    assert "is not available; " in message and "did you mean" not in message


def test_the_name_of_a_missing_feature_is_still_a_slip_in_another_block():
    assert "unknown key; did you mean 'curve'?" in refusal("model.markers.z.cure=a")


def test_no_feature_that_exists_is_listed_as_missing():
    def blocks(base):
        return [base, *(block for kind in base.__subclasses__() for block in blocks(kind))]

    existing = [(kind.__name__, key) for block in blocks(Block) for kind in block.__mro__ for key in block.model_fields]
    existing += [("family", name) for name in FAMILIES] + [("method", name) for name in METHODS]
    existing += [pair for form, names in BASELINES.items() for n in names for pair in (("form", form), ("baseline", n))]
    assert [(kind, name) for kind, name in existing if unavailable(name, [kind])] == []
    assert FEATURES.keys() - {kind for kind, _ in existing} == {"type"}
