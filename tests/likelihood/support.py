"""The ways into the core that its tests share."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import yaml
from threadpoolctl import threadpool_limits

import jmsim
from jmsim.data.batch import Batch, FollowUp, Measurements
from jmsim.data.covariates import Covariates
from jmsim.likelihood.marginal.likelihood import MarginalLikelihood
from jmsim.methods.registry import fit_data
from jmsim.model.build import build_model
from jmsim.model.knots import place_knots
from jmsim.spec.model.model import Model
from jmsim.spec.study.model_file import load_model
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare
from tests.likelihood.slow import Case, Subject

CONFIGS = Path(__file__).parents[2] / "configs"
LINE = Case()
COX = {"events": {"death": {"form": "ph", "baseline": "unspecified"}}}


def scenario(case=LINE, values=None, **design):
    """The case as a study. `values` replace its true ones."""
    truth = {}
    for name, value in (case.truth() | (values or {})).items():
        *path, last = ["rho"] if name.startswith("rho(") else name.split(".", 2)
        block = truth
        for key in path:
            block = block.setdefault(key, {})
        block[last] = value
    usual = {
        "N": 60,
        "visits": [0, 0.25, 0.5, 1, 1.5],
        "covariates": {"arm": {"type": "balanced"}},
        "censoring": [{"type": "exponential", "rate": 0.2}, {"type": "administrative", "at": 2}],
    }
    return {"model": case.model(), "truth": truth, "design": usual | design}


def shipped(name):
    """A scenario of configs/, without its `vary`."""
    document = yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())
    return {key: value for key, value in document.items() if key != "vary"}


def prepared(document, settings=(), **replaced):
    return prepare(load_study(document | replaced, settings).cells[0])


def run(document, replicates, settings=(), **replaced):
    """Each method's estimates, by label."""
    cell = prepared(document, settings, **replaced)
    with threadpool_limits(1):
        return cell.run(range(1, replicates + 1), list(cell.methods)).estimates


def subjects_of(batch):
    (marker,), (event,) = batch.markers.values(), batch.events.values()
    owner, t, y, _ = marker.rows()
    return [
        Subject(t[owner == i], y[owner == i], time, observed, {n: x[i] for n, x in batch.covariates.items()})
        for i, (time, observed) in enumerate(zip(event.stop, event.observed, strict=True))
    ]


def draw(document, settings=()):
    """The subjects of the first replicate."""
    return subjects_of(prepared(document, settings).simulate([1]))


def _rows(subjects):
    owner = np.repeat(np.arange(len(subjects)), [len(s.t) for s in subjects])
    t, y = (np.concatenate([getattr(s, name) for s in subjects]).astype(float) for name in "ty")
    return owner, t, y


def follow_up(subjects):
    return np.array([s.time for s in subjects], float), np.array([s.observed for s in subjects], bool)


def covariates(subjects):
    return {name: np.array([s.covariates[name] for s in subjects], float) for name in subjects[0].covariates}


def batch_of(subjects):
    marker = Measurements.from_rows(len(subjects), *_rows(subjects), {})
    return Batch(
        1, len(subjects), {"z": marker}, {"death": FollowUp(*follow_up(subjects))}, Covariates(covariates(subjects))
    )


def table(subjects):
    """Columns with a row for each visit."""
    (owner, t, y), (time, observed) = _rows(subjects), follow_up(subjects)
    columns = {"id": owner, "t": t, "z": y, "time": time[owner], "status": observed[owner].astype(int)}
    return columns | {name: x[owner] for name, x in covariates(subjects).items()}


def fit(model, columns, use="jm", settings=(), **options):
    document = {"model": model, "methods": {use: options}}
    return jmsim.fit(document, pa.table(columns), settings=settings)


def fit_each(model, subjects, datasets, use):
    """Equal data sets, given end to end."""
    batch = replace(batch_of(subjects), datasets=datasets, size=len(subjects) // datasets)
    return fit_data(load_model({"model": model, "methods": [use]}).method, batch, seed=1, level=0.95)


def estimates(result):
    assert result.ok, result.message
    return {name: parameter.estimate for name, parameter in result.parameters.items()}


def errors(result):
    return {name: parameter.se for name, parameter in result.parameters.items()}


def assert_within_se(result, expected, tolerance):
    found, se = estimates(result), errors(result)
    gaps = {name: abs(found[name] - value) / se[name] for name, value in expected.items()}
    assert all(gap < tolerance for gap in gaps.values()), gaps


def build(model, batch):
    spec = Model.read(model)
    return build_model(spec, batch.known, place_knots(spec, batch, {}))


def theta_of(model, values):
    """(parameter, 1) from values by the names that tables show."""
    count = len(model.effects)
    sd, correlation = np.array([values[model.standard_deviation(j).name] for j in range(count)]), np.eye(count)
    for j, k in zip(*np.tril_indices(count, -1), strict=True):
        correlation[j, k] = correlation[k, j] = values[model.correlation(k, j).name]
    stored = [p.stored.forward(np.array(values[p.name], float)) for p in model.parameters]
    return model.pack(stored, sd[:, None] * np.linalg.cholesky(correlation))[:, None]


def fine_likelihood(model, batch, theta, nodes=40):
    """From theta (parameter, point) to the full log-likelihood, gradient and Hessian at each point."""

    def evaluate(points):
        every = np.arange(points.shape[1])
        likelihood = MarginalLikelihood.of(model, batch.take(0 * every))
        quadratures = likelihood.refined_in_time(theta[:, 0 * every], likelihood.coarsest(nodes=nodes), every, 1e-10)
        value, gradient, hessian = likelihood.derivatives(points, quadratures, every)
        return value + likelihood.batch.total(likelihood.constants()), gradient, hessian

    return evaluate


def assert_derivatives(function, x, tolerance=1e-5, step=1e-4):
    """`function` takes (parameter, point), and gives value, gradient and Hessian with the point last."""
    size, shifts = len(x), step * np.eye(len(x))
    value, gradient, hessian = function(x.reshape(-1, 1) + np.hstack([shifts, -shifts, np.zeros((size, 1))]))
    assert np.isfinite(hessian).all()
    for lower, derivative in (value, gradient), (gradient, hessian):
        differences = (lower[..., :size] - lower[..., size:-1]) / (2 * step)
        np.testing.assert_allclose(derivative[..., -1], differences, rtol=tolerance, atol=tolerance)
