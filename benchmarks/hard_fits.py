"""Checks of `make validate` that no one scenario can state: times on a grid, starts from the truth, many markers."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import yaml
from threadpoolctl import threadpool_limits

import jmsim
from benchmarks.many_markers import MIXED, scenario
from benchmarks.process import ROOT
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare

REPLICATES = 200
JOINT = {"truth.death.rate": 0.35, "truth.death.coef.value(z)": 0.7}
PAIRS = {
    "model.events.relapse.random": "1",
    "truth.relapse.tau": {"Intercept": 1},
    "truth.rho": None,
    "truth.relapse.coef.trt": -0.7,
    "design.clusters.count": 400,
    "design.censoring": {"type": "administrative", "at": 5},
}
ASSOCIATION, UNSPECIFIED = "death.coef.value(z)", {"model.events.death.baseline": "unspecified"}
# A title, the file and settings that generate the data, further settings for the fit, the method and a parameter.
GRIDS = (
    ("`jm`, unspecified baseline", "models/exponential", JOINT, UNSPECIFIED, "jm", ASSOCIATION),
    ("`jm`, exponential baseline", "models/exponential", JOINT, {}, "jm", ASSOCIATION),
    ("`phmm`, 400 pairs", "phmm_centres", PAIRS, {}, "phmm", "relapse.coef.trt"),
    ("`phmm`, 400 pairs", "phmm_centres", PAIRS, {}, "phmm", "relapse.tau.Intercept"),
)


def yearly_grids() -> Iterator[tuple[str, ...]]:
    """For each study, the mean estimate and the coverage from exact times, by default, and by Breslow's rule."""
    for title, name, generating, fitting, method, parameter in GRIDS:
        file, rows = ROOT / f"configs/{name}.yaml", []
        truth = prepare(load_study(file, generating).cells[0]).population.truth[parameter]
        for replicate in range(1, REPLICATES + 1):
            exact = jmsim.simulate(file, settings=generating, replicate=replicate)
            years = pa.array(np.ceil(exact["time"].to_numpy()))
            coarse = exact.set_column(exact.column_names.index("time"), "time", years)
            for table, ties in (exact, None), (coarse, None), (coarse, "breslow"):
                settings = generating | fitting | {"methods": {method: {"ties": ties}}}
                found = jmsim.fit(file, table, method=method, settings=settings).parameters[parameter]
                rows.append([found.estimate, found.lower, found.upper])
        estimate, lower, upper = np.array(rows, float).reshape(REPLICATES, 3, 3).transpose(2, 1, 0)
        covered = ((lower <= truth) & (truth <= upper)).mean(axis=1)
        cells = (f"{mean:.3f} / {share:.1%}" for mean, share in zip(np.nanmean(estimate, axis=1), covered, strict=True))
        yield title, f"`{parameter}`", f"{truth:g}", *cells


@threadpool_limits.wrap(1)
def starts_from_the_truth() -> str:
    file: dict[str, Any] = yaml.safe_load((ROOT / "configs/two_maxima.yaml").read_text())
    start = {"start": prepare(load_study(file).cells[0]).population.truth, "use": "jm", "intervals": "wald"}
    cell = prepare(load_study(file, {"methods.truth": start}).cells[0])
    usual, helped = cell.run(range(1, file["replicates"] + 1), ["jm", "truth"]).estimates.values()
    higher, failed = np.sum(helped.loglik > usual.loglik + 0.02), np.isnan([usual.loglik, helped.loglik]).sum(axis=1)
    return (
        f"Of {file['replicates']} fits, a further start from the truth finds a higher maximum in {higher}. "
        f"{failed[0]} fail without it, and {failed[1]} with it."
    )


def many_markers(out: Path, jobs: int | None) -> Iterator[tuple[str, ...]]:
    """For each design: its replicates and usable fits, its parameters, and their mean, lowest and highest coverage."""
    designs = {f"{k} Gaussian": ((["gaussian"] * k, 500, "unspecified", 0.5, 0.0), REPLICATES) for k in (1, 2, 3, 5, 7)}
    for title, (design, replicates) in (designs | {"9 mixed": (MIXED, 60)}).items():
        document = scenario(*design) | {"name": title.replace(" ", "_")}
        summary = jmsim.run(document, out=out, replicates=replicates, jobs=jobs).summary.to_pydict()
        coverage = 100 * np.array(summary["coverage"])
        counts = map(str, (replicates, min(summary["used"]), len(coverage)))
        yield title, *counts, f"{coverage.mean():.1f}", f"{coverage.min():.0f}-{coverage.max():.0f}"
