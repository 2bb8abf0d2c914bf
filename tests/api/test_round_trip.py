"""A scenario is a model file for its own simulated data."""

from pathlib import Path

import numpy as np
import pytest

from jmsim.api.layout import table_layout
from jmsim.api.simulate import simulate, table_bytes
from jmsim.data.histories import current
from jmsim.data.table import read_table
from jmsim.spec.model_file import load_model
from jmsim.spec.study import load_study
from jmsim.study.cell import prepare

CONFIGS = Path(__file__).parents[2] / "configs"


def facts(batch, names):
    """All that a fit can see, as arrays by name."""
    found = {"entry": batch.entry}
    series = dict(batch.markers) | {f"{name} missed": m.missed for name, m in batch.markers.items()}
    for name, event in batch.events.items():
        found |= {f"{name} time": event.time, f"{name} observed": event.observed}
        series[name] = event.recurrences
        for share in np.linspace(0, 1, 30):
            now = batch.covariates | current(batch.covariates, names, share * event.time, before=False)
            found |= {f"{covariate} at {share}": now[covariate] for covariate in names}
    return found | {name: np.array(data.rows()[:3]) for name, data in series.items() if data}


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("models/*.yaml")), ids=lambda path: path.stem)
def test_what_simulate_writes_is_read_back_as_the_same_batch(path, tmp_path):
    (data := tmp_path / "d.csv").write_bytes(table_bytes(simulate(path), None))
    file = load_model(path)
    read, _ = read_table(data, table_layout(file.method.model, file.data))
    drawn, names = prepare(load_study(path).cells[0]).simulate([1]), file.method.model.covariates
    np.testing.assert_equal(facts(read, names), facts(drawn, names))
