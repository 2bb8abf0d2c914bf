"""Each feature, each pair of them and all together have the likelihood on paper, and its derivatives."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pyarrow as pa
import pytest

from jmsim.api.layout import table_layout
from jmsim.data.table import read_table
from jmsim.models.baselines.unspecified import Steps
from jmsim.models.entry import Conditioned
from jmsim.models.joint import JointModel
from jmsim.models.jumps import JumpLikelihood
from jmsim.models.likelihood import Likelihood
from jmsim.spec.model_file import load_model
from tests.models import support as core
from tests.models.features import FEATURES, PEOPLE, Combination, table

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
    return Steps(times, strata, np.log(sizes))


def bound(case):
    """From the parameters, log jumps first, to value, gradient and Hessian; and their true values."""
    file = load_model(case.document())
    batch, _ = read_table(pa.table(table(PEOPLE)), table_layout(file.method.model, file.data))
    model = JointModel.build(file.method.model, batch.known)
    theta, kind, one = core.theta_of(model, case.truth()), Likelihood, np.arange(1)
    if "jumps" in case:
        events = tuple(replace(e, baseline=steps(case, e.name, some_jumps(case))) for e in model.events)
        model, kind = replace(model, events=events), JumpLikelihood
        theta = np.vstack([*(event.baseline.log_jumps[:, None] for event in events), theta])
    likelihood = Conditioned(kind(model, batch, nodes=12 if len(model.effects) > 2 else 32))
    likelihood.refine_time(theta, one, 1e-9)

    def evaluate(x):
        value, gradient, hessian = (part[..., 0] for part in likelihood(x[:, None], one))
        return value + likelihood.whole.constant()[0], gradient, hessian

    return evaluate, theta[:, 0]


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
