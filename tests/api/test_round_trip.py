"""A scenario is a model file for its own simulated data."""

from pathlib import Path

import numpy as np
import pytest

from jmsim.api.layout import table_layout
from jmsim.api.simulate import simulate, table_bytes
from jmsim.data.reading.table import read_table
from jmsim.spec.study.model_file import load_model
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare

CONFIGS = Path(__file__).parents[2] / "configs"


def facts(batch, names):
    """All that a fit can see, as arrays by name."""
    found = {"entry": batch.entry}
    series = dict(batch.markers) | {f"{name} missed": m.missed for name, m in batch.markers.items()}
    for name, event in batch.events.items():
        found |= {f"{name} time": event.stop, f"{name} observed": event.observed}
        series[name] = event.recurrences
        for share in np.linspace(0, 1, 30):
            now = batch.covariates.at(share * event.stop, before=False, names=names)
            found |= {f"{covariate} at {share}": now[covariate] for covariate in names}
    return found | {name: np.array(data.rows()[:3]) for name, data in series.items() if data}


def check_round_trip(path, tmp_path):
    (data := tmp_path / "d.csv").write_bytes(table_bytes(simulate(path), None))
    file = load_model(path)
    read, _ = read_table(data, table_layout(file.method.model, file.data))
    drawn, names = prepare(load_study(path).cells[0]).simulate([1]), file.method.model.covariates
    np.testing.assert_equal(facts(read, names), facts(drawn, names))


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("models/*.yaml")), ids=lambda path: path.stem)
def test_what_simulate_writes_is_read_back_as_the_same_batch(path, tmp_path):
    check_round_trip(path, tmp_path)


EVERYTHING = """
data: {id: patient, t: month, entry: start}
model:
  markers:
    z: {fixed: dose, limit: lod, missing: value(z), response: level}
    n: {family: poisson, fixed: t, offset: log(days)}
  events:
    flare: {baseline: exponential, recurrent: true, random: 1}
    death: {baseline: exponential, terms: treated + value(z), time: end, status: cause, code: dead}
    other: {baseline: exponential, strata: drug, status: cause}
truth:
  z: {coef: {Intercept: 0, dose: 0.1}, tau: {Intercept: 1}, sigma: 1, missing: {Intercept: -1, value(z): 0.3}}
  n: {coef: {Intercept: 0, t: 0.1}, tau: {Intercept: 0.3}}
  flare: {rate: 0.5, tau: {Intercept: 0.3}}
  death: {rate: 0.1, coef: {treated: 0.2, value(z): 0.2}}
  other: {b: {rate: 0.1}, a: {rate: 0.2}}
  rho: 0
design:
  N: 60
  pool:
    covariates: {drug: [b, a], lod: [-1, 0], dose: [[[0, 1], [2.5, 0]], 3]}
    levels: {drug: [b, a]}
    entry: [0, 1.5]
    visits: {n: [[0, 2, 3], [1.5]]}
    columns: {n: {days: [[7, 14, 7], [21]]}}
  markers: {z: {visits: {rate: 1, to: 4}}}
  covariates: {treated: {type: switch, rate: 0.5}}
  censoring: {type: exponential, fraction: 0.4}
"""


def test_features_combine_under_the_files_own_column_names(tmp_path):
    (path := tmp_path / "everything.yaml").write_text(EVERYTHING)
    assert {"patient", "month", "start", "level", "end", "cause"} < set(simulate(path).column_names)
    check_round_trip(path, tmp_path)
