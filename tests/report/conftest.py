from pathlib import Path

import pyarrow as pa
import pytest

from jmsim.study.measures.measures import summarize
from jmsim.study.results.results import Results
from jmsim.study.results.summaries import CellInfo


@pytest.fixture
def study():
    """Build results in which each method's estimates are truth + spread * (-1, 0, 1, 2), with SE spread."""

    def build(methods=("jm",), parameters=None, cells=({},), name="demo", notes=(), unfinished=None, edit=None):
        parameters = parameters or {"z.coef.t": (2.0, 0.1), "death.coef.value(z)": (-1.0, 0.2)}
        rows = [
            {"cell": f"c{cell}", "replicate": replicate, "method": method, "parameter": parameter}
            | {"truth": truth, "estimate": truth + spread * step, "se": spread, "status": "ok"}
            for cell in range(len(cells))
            for method in methods
            for replicate, step in enumerate((-1, 0, 1, 2), 1)
            for parameter, (truth, spread) in parameters.items()
        ]
        summary = summarize(pa.Table.from_pylist([row | ((edit and edit(row)) or {}) for row in rows]))
        base = {"design.N": 50} if any(cells) else {}
        infos = {
            f"c{i}": CellInfo(base | given, notes, 0.25, 4, given=tuple(given), level=0.95)
            for i, given in enumerate(cells)
        }
        paths = tuple({path: None for info in infos.values() for path in info.settings})
        for path in paths:
            values = [infos[cell].settings.get(path) for cell in summary["cell"].to_pylist()]
            summary = summary.add_column(1, path, [values])
        summary = summary.add_column(0, "scenario", [[name] * len(summary)])
        return Results(name, Path(name), summary, paths, infos, unfinished, None, 0.95, contents=None, rows=None)

    return build
