"""The remedy that an error gives for a scenario works when it is followed."""

import re
from pathlib import Path

import pytest

from jmsim.errors import InputError
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from tests.study.support import SCENARIO

CONFIGS = Path(__file__).parents[2] / "configs"
DEATH, Z = "model.events.death", "model.markers.z"
ARM = "design.covariates.arm={type: balanced}"
NO_MARKER = ["model.markers=null", "truth.z=null", f"{DEATH}.terms=null", "truth.death.coef=null"]
NO_EVENT = ["model.events=null", "truth.death=null"]
RECURRENT = [f"{DEATH}.recurrent=true"]
UNSPECIFIED = [f"{DEATH}.baseline=unspecified", "generate.events.death.baseline=weibull"]
COUNTS = [f"{Z}.family=poisson", "truth.z.sigma=null"]
SECOND_MARKER = [
    "model.markers.y={fixed: 1, random: 1}",
    "truth.y={coef: {Intercept: 0}, tau: {Intercept: 1}, sigma: 1}",
]
CLUSTERED = [*NO_MARKER, f"{DEATH}.cluster=centre", "truth.death.tau={Intercept: 1}", "methods=phmm"]
TWINS = CONFIGS / "phmm_twins.yaml"

# The settings that are at fault, the remedy as a pattern, and settings that follow it, where \1 is what it found.
CASES = [
    (["design.visits={from: 0, to: 1, jitter: 0.4}"], r"use at most (\S+)", r"design.visits.jitter=\1"),
    (["design.n_i=7", "design.jitter=0.4"], r"use at most (\S+)", r"design.jitter=\1"),
    (["design.visits=[0, 1]", "design.n_i=4"], "remove n_i", "design.n_i=null"),
    (["design.n_i=null"], "add the number of visits", "design.n_i=3"),
    (["design.censoring=null", *RECURRENT], "add censoring, such as (.*)", r"design.censoring=\1"),
    (["design.censoring={type: exponental, rate: 1}"], "did you mean '(.*)'", r"design.censoring.type=\1"),
    (["design.analysis={date: 2}", *RECURRENT], "use `censoring`", "design.analysis=null"),
    (["design.entry={type: fixed, at: 0.1}", *NO_EVENT, "methods=mixed"], "remove it", "design.entry=null"),
    (["design.sampler=plugin", *RECURRENT], "use `sampler: (.*)`", r"design.sampler=\1"),
    (["N=40"], "did you mean '(.*)'", ["N=null", r"\1=40"]),
    (["name=.hidden"], "does not start with a dot", "name=hidden"),
    (CLUSTERED, "add them, as in (.*)", r"design.clusters=\1"),
    ([*CLUSTERED, "design.clusters={count: 5, size: 5}"], "remove N", "design.N=null"),
    ([*CLUSTERED, "design.clusters={count: 5}", "methods=jm"], r"use `(\w+)`", r"methods=\1"),
    ([f"{DEATH}.baseline=unspecified"], "add `generate: (.*)`", r"generate=\1"),
    ([f"{DEATH}.baseline=weibul"], "did you mean '(.*)'", rf"{DEATH}.baseline=\1"),
    ([f"{DEATH}.knots=2"], "remove them", f"{DEATH}.knots=null"),
    ([f"{DEATH}.cure=1"], "remove this key", f"{DEATH}.cure=null"),
    ([f"methods.jm.{DEATH}.baseline=lognormal"], "needs `form: (.*)`", rf"methods.jm.{DEATH}.form=\1"),
    ([f"{Z}.family=negbin"], r"use one of (\w+)", rf"{Z}.family=\1"),
    ([*COUNTS, f"{Z}.limit=0"], "only a gaussian marker", f"{Z}.limit=null"),
    ([f"{Z}.random=1 + t", "truth.z.tau.t=1"], "add `rho: (.*)`", r"truth.rho=\1"),
    (["truth.rho=0"], "remove it", "truth.rho=null"),
    (["truth.z.sigma=null"], "has no value for (.*); add it", r"truth.\1=1"),
    ([*NO_MARKER, "methods=nts"], r"use `(\w+)`", r"methods=\1"),
    ([*NO_MARKER, *UNSPECIFIED, "methods=nts"], r"use `(\w+)`", r"methods=\1"),
    ([*NO_EVENT, "methods=jm"], r"use `(\w+)`", r"methods=\1"),
    ([*NO_MARKER, "methods=cox"], r"use `(\w+)`", r"methods=\1"),
    ([*NO_MARKER, *RECURRENT, "methods=cox"], r"use `(\w+)`", r"methods=\1"),
    ([*NO_MARKER, *RECURRENT, "methods=km"], r"use `(\w+)`", r"methods=\1"),
    ([*RECURRENT, "methods=km"], r"use `(\w+)`", r"methods=\1"),
    ([*RECURRENT, ARM, "methods={logrank: {by: arm}}"], r"use `(\w+)`", r"methods=\1"),
    ([*NO_MARKER, *RECURRENT, ARM, "methods={logrank: {by: arm}}"], r"use `(\w+)`", r"methods=\1"),
    ([*UNSPECIFIED, "methods=parametric"], r"use `(\w+)`", r"methods=\1"),
    ([*NO_MARKER, *UNSPECIFIED, "methods=parametric"], r"use `(\w+)`", r"methods=\1"),
    ([*COUNTS, "methods=conditional_score"], r"use `(\w+)`", r"methods=\1"),
    ([f"methods.locf.{DEATH}.terms=slope(z)"], r"use `(\w+)`", r"methods.locf.use=\1"),
    ([f"{Z}.limit=-1", "methods=jm_linear"], r"use `(\w+)`", r"methods=\1"),
    (
        [f"methods.mts.{DEATH}={{baseline: unspecified, strata: arm}}", ARM],
        "use `baseline: (.*)`",
        rf"methods.mts.{DEATH}.baseline=\1",
    ),
    ([*COUNTS, "methods.nts.reml=true"], "remove it", "methods.nts.reml=null"),
    (
        [*SECOND_MARKER, "truth.rho=0", "methods.nts.reml=true"],
        "list each by itself in `correlated`",
        "model.correlated=[z, y]",
    ),
    ([*COUNTS, "methods.mixed={linearise: true, se: sandwich}"], "remove it", "methods.mixed.linearise=null"),
    (["methods.cox.model.markers.z=null", ARM], "give it a new value here", f"methods.cox.{DEATH}.terms=arm"),
    (
        [f"{Z}.limit=-9", "generate.markers.z.family=poisson", "truth.z.sigma=null"],
        "or null",
        "generate.markers.z.limit=null",
    ),
    (["prediction={landmark: 2, horizon: 1}"], "must be after the landmark", "prediction.horizon=3"),
    (["vary={design.N: [10, 10]}"], "remove one", "vary={design.N: [10]}"),
]


def validate(settings, file=SCENARIO):
    study = load_study(file, settings)
    with study.blame():
        return prepare(study.cells[0])


@pytest.mark.parametrize(("wrong", "remedy", "followed"), CASES)
def test_a_remedy_works(wrong, remedy, followed):
    with pytest.raises(InputError) as caught:
        validate(wrong)
    advice = re.search(remedy, str(caught.value))
    assert advice, caught.value
    mended = [advice.expand(setting) for setting in ([followed] if isinstance(followed, str) else followed)]
    assert validate([*wrong, *mended]).methods


def test_the_pairs_that_a_twin_model_is_told_to_add_are_accepted():
    wrong = [
        "design.twins=null",
        "design.N=100",
        "design.covariates=null",
        "design.censoring={type: administrative, at: 90}",
    ]
    with pytest.raises(InputError, match="in place of N") as caught:
        validate(wrong, TWINS)
    pairs = re.search(r"\{.*\}", str(caught.value))[0]
    assert validate([f"design.twins={pairs}"], TWINS).methods
