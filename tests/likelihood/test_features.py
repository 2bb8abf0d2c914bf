"""Each feature, each pair of them and all together have the likelihood on paper, and its derivatives."""

from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from jmsim.api.layout import table_layout
from jmsim.data.reading.table import read_table
from jmsim.likelihood.marginal.adaptive import AdaptiveLikelihood
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.likelihood.marginal.nonparametric import ProfiledJumps
from jmsim.model.build import build_model
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.spec.study.model_file import load_model
from tests.likelihood import support as core
from tests.likelihood.features import FEATURES, PEOPLE, Combination, table

COMBINATIONS = [
    Combination(features)
    for features in (
        *combinations(FEATURES, 1),
        *combinations(FEATURES, 2),
        FEATURES,
        tuple(feature for feature in FEATURES if feature not in ("limit", "jumps")),
    )
]


def some_jumps(case):
    """{baseline: {time: size}}, with one wherever an event occurred."""
    jumps = {}
    for event in case.terms():
        for person in PEOPLE:
            for t in case.occurrences(event, person):
                jumps.setdefault(case.baseline(event, person), {})[t] = 0.1 + 0.2 * t + person.entry / 4
    return jumps


def steps(case, event, jumps):
    keys = enumerate(case.baselines(event))
    rows = sorted((t, stratum, size) for stratum, key in keys for t, size in jumps.get(key, {}).items())
    times, strata, sizes = map(np.array, zip(*rows, strict=True))
    keys = case.baselines(event)
    seen = [(t, keys.index(case.baseline(event, p))) for p in PEOPLE for t in case.occurrences(event, p)]
    return Steps(times, strata, np.log(sizes), np.array([seen.count(row[:2]) for row in rows], float))


def bound(case, nodes=None):
    """From the parameters, log jumps first, to value, gradient and Hessian; and their true values."""
    file = load_model(case.document())
    batch, _ = read_table(pa.table(table(PEOPLE)), table_layout(file.method.model, file.data))
    model = build_model(file.method.model, batch.known, {})
    theta, one, nodes = (
        core.theta_of(model, case.truth()),
        np.arange(1),
        nodes or (12 if len(model.effects) > 2 else 32),
    )
    baselines = {e.name: steps(case, e.name, some_jumps(case)) for e in model.events if "jumps" in case}
    log_jumps = np.concatenate([[], *(found.log_jumps for found in baselines.values())])
    pure = MarginalLikelihood.of(model.with_baselines(baselines), batch)
    quadratures = pure.coarsest(nodes=nodes)
    likelihood = ProfiledJumps(pure, quadratures, theta) if baselines else AdaptiveLikelihood(pure, quadratures)
    likelihood.refine_in_time(theta, one, 1e-9)

    def evaluate(x):
        jumps, own = np.split(x, [len(log_jumps)])
        at = likelihood.bordered(own[:, None], one, jumps[None]) if baselines else None
        value, gradient, hessian = (p[..., 0] for p in (at.in_theta if at else likelihood(own[:, None], one)))
        if at:
            among, sides = -at.information(np.eye(len(jumps))[:, None])[:, 0], at.border[:, 0]
            gradient, hessian = np.append(sides[0], gradient), np.block([[among, sides[1:].T], [sides[1:], hessian]])
        return value + pure.constants().sum(), gradient, hessian

    return evaluate, np.append(log_jumps, theta)


@pytest.mark.parametrize("case", COMBINATIONS, ids=str)
def test_it_equals_the_slow_version(case):
    function, theta = bound(case)
    assert function(theta)[0] == pytest.approx(case.loglik(case.truth(), PEOPLE, some_jumps(case)), abs=1e-6)


@pytest.mark.parametrize("case", COMBINATIONS, ids=str)
def test_its_score_and_information_equal_finite_differences(case):
    function, theta = bound(case)
    _, gradient, hessian = function(theta)
    # Along a random direction, an error in any entry shows.
    for direction in np.random.default_rng(1).normal(size=(2, len(theta))):
        above, below = function(theta + 1e-4 * direction), function(theta - 1e-4 * direction)
        for order, derivative in enumerate([gradient, hessian]):
            difference = (above[order] - below[order]) / 2e-4
            np.testing.assert_allclose(derivative @ direction, difference, rtol=1e-5, atol=1e-5)


def test_the_jumps_information_is_the_same_whether_or_not_it_is_formed_whole(monkeypatch):
    function, theta = bound(Combination(FEATURES))
    whole = function(theta)[2]
    monkeypatch.setattr("jmsim.likelihood.marginal.nonparametric._WHOLE", 0)
    np.testing.assert_allclose(function(theta)[2], whole, rtol=1e-5, atol=1e-7)
