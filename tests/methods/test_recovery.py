"""Every shipped model finds its truth, and so do features combined at random."""

from random import Random

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from jmsim.errors import InputError
from jmsim.fitting.results.estimates import STATUSES, USABLE
from jmsim.methods.registry import METHODS
from tests.likelihood import support as core
from tests.likelihood.slow import ASSOCIATIONS, BASELINES, FAMILIES, TRAJECTORIES, Case


def errors_in_ses(cell, count):
    """By parameter, the mean error of `jm` in standard errors of one replicate."""
    with threadpool_limits(1):
        found = cell.run(range(1, count + 1), ["jm"]).estimates["jm"]
    assert set(found.status) <= set(USABLE)
    rows = zip(found.parameters, found.estimate, found.se, cell.methods["jm"].truths, strict=True)
    return {
        name: (estimate.mean() - truth) / np.sqrt(np.nanmean(se**2))
        for name, estimate, se, truth in rows
        if np.isfinite(se).any() or ".coef." in name
    }


@pytest.mark.parametrize("name", sorted(path.stem for path in core.CONFIGS.glob("models/*.yaml")))
def test_a_shipped_model_recovers_its_truth(name):
    count = 1 if name in ("three_markers", "seven_markers") else 12
    errors = errors_in_ses(core.prepared(core.shipped(f"models/{name}"), methods=["jm"]), count)
    # Maximum likelihood has a bias of its own at these sizes: allow a quarter of an SE for it.
    assert errors == pytest.approx(dict.fromkeys(errors, 0), abs=0.25 + 4 / np.sqrt(count))


def combination(seed):
    """A scenario with a random marker and event, and each further feature by chance."""
    random = Random(seed)
    family = random.choice(["gaussian"] * 3 + list(FAMILIES))
    trajectory = random.choice(list(TRAJECTORIES) if family == "gaussian" else ["level", "bs"])
    case = Case(family, trajectory, *random.choice(list(BASELINES)), random.choice(list(ASSOCIATIONS)))
    values = {name: max(x, 0.4) for name, x in case.truth().items() if ".tau." in name}
    values |= {"z.sigma": 0.15} if family == "gaussian" else {"z.tau.Intercept": 1.2}
    # The usual spline starts almost as steeply as a hazard can; test_hard_data.py has late entry with those.
    values |= {"death.spline[1]": -0.9} if case.baseline == "rcs" else {}
    document = core.scenario(case, values, N=300, visits={"from": 0, "to": 1.5}, n_i=7) | {"seed": seed}
    document["truth"]["rho"] = 0.2
    for feature in FEATURES:
        if random.random() < 0.25:
            feature(document["model"]["markers"], document["model"]["events"], document["truth"], document)
    if sum(len(own.get("tau", ())) for own in document["truth"].values() if isinstance(own, dict)) < 2:
        del document["truth"]["rho"]
    return document


def competing(markers, events, truth, document):
    events["transplant"] = {"baseline": "exponential", "terms": "value(z)"}
    truth["transplant"] = {"rate": 0.2, "coef": {"value(z)": -0.4}}


def recurrent(markers, events, truth, document):
    events["relapse"] = {"recurrent": True, "terms": "arm", "random": "1"}
    truth["relapse"] = {"rate": 2, "shape": 1.1, "coef": {"arm": -0.4}, "tau": {"Intercept": 0.6}}


def counts(markers, events, truth, document):
    if "relapse" not in events:  # a fourth random effect would be slow
        markers["n"] = {"family": "poisson", "fixed": "t"}
        events["death"]["terms"] += " + value(n)"
        truth["n"] = {"coef": {"Intercept": 1, "t": 0.2}, "tau": {"Intercept": 0.7}}
        truth["death"]["coef"]["value(n)"] = 0.2


def strata(markers, events, truth, document):
    own = {name: truth["death"].pop(name) for name in list(truth["death"]) if name != "coef"}
    events["death"]["strata"] = "site"
    truth["death"] |= {"north": own, "south": own}
    document["design"]["covariates"]["site"] = {"type": "categorical", "levels": ["north", "south"]}


def changing(markers, events, truth, document):
    events["death"]["terms"] += " + switched"
    truth["death"]["coef"]["switched"] = -0.4
    document["design"]["covariates"]["switched"] = {"type": "switch", "rate": 0.7}
    if markers["z"].get("fixed", "1") != "1":
        markers["z"]["fixed"] += " + switched"
        truth["z"]["coef"]["switched"] = 0.3


def entry(markers, events, truth, document):
    document["design"]["entry"] = {"type": "uniform", "min": 0, "max": 0.5}


def limit(markers, events, truth, document):
    markers["z"]["limit"] = -0.4


def selection(markers, events, truth, document):
    term = "z" if markers["z"]["family"] == "gaussian" and "limit" not in markers["z"] else "value(z)"
    markers["z"]["missing"] = term
    truth["z"]["missing"] = {"Intercept": -1, term: 0.4}


def irregular(markers, events, truth, document):
    document["design"]["visits"] |= {"jitter": 0.1, "missed": 0.2}


def unspecified(markers, events, truth, document):
    if events["death"]["form"] == "ph":
        document["generate"] = {"events": {"death": dict(events["death"])}}
        kept = {key: x for key, x in events["death"].items() if key not in ("knots", "bounds")}
        events["death"] = kept | {"baseline": "unspecified"}


FEATURES = competing, recurrent, counts, strata, changing, entry, limit, selection, irregular, unspecified


def refusal(document):
    """The key that must be named, if the combination makes no sense."""
    z, terms = document["model"]["markers"]["z"], document["model"]["events"]["death"]["terms"]
    if "limit" in z and z["family"] != "gaussian":
        return "markers.z.limit"
    flat = "slope" in terms and z.get("fixed") == "1"
    absent = "effect" in terms and "Intercept" not in document["truth"]["z"]["tau"]
    return "events.death.terms" if flat or absent or ("random" in terms and "curve" in z) else None


@pytest.mark.parametrize("seed", range(20))
def test_features_combine_freely_or_are_refused_by_name(seed):
    document = combination(seed)
    if key := refusal(document):
        with pytest.raises(InputError, match=key):
            core.prepared(document, methods=["jm"])
        return
    errors = errors_in_ses(core.prepared(document, methods=["jm"]), 1)
    assert errors == pytest.approx(dict.fromkeys(errors, 0), abs=5)


@pytest.mark.parametrize("seed", range(100, 104))
@pytest.mark.parametrize("use", [use for use in METHODS if use != "jm"])
def test_every_other_method_gives_a_status_or_is_refused_by_name(use, seed):
    options = {"bootstraps": 5} if "bootstraps" in METHODS[use].model_fields else {}
    try:
        found = core.run(combination(seed), 2, {"design.N": 40}, methods={use: options})[use]
    except InputError as error:
        assert str(error).startswith(("model.", "generate.", f"methods.{use}"))
        return
    assert set(found.status) <= set(STATUSES)
    assert np.isfinite(found.estimate[:, found.status == "ok"]).all()
    assert np.isfinite(found.se[:, found.status == "ok"]).all()
