"""How running and storing scale. Needs two idle cores and 2 GB of temporary space."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks.limits import judged
from benchmarks.process import JMSIM, ROOT, measure

SCENARIO = ROOT / "configs" / "lme_cox.yaml"
CELLS, REPLICATES = 200, 5000

Row = tuple[str, str, str, bool]


def throughput(scratch: Path, replicates: int = 2500) -> Iterator[Row]:
    def run(out: str, count: int = replicates, jobs: int = 1) -> float:
        return measure(*JMSIM, "run", SCENARIO, "--out", scratch / out, "--replicates", count, "-j", jobs).wall

    with ThreadPoolExecutor(2) as pool:
        alone, other = pool.map(run, ["alone", "other"])
    apart = max(alone, other)
    together = run("both", 2 * replicates, jobs=2)
    result = f"{apart / together:.0%} ({together:.1f} s against {apart:.1f} s)"
    work = f"Two workers against two one-worker runs, {2 * replicates:,} replicates"
    yield work, result, "90% or more", apart / together >= 0.9

    manifest = json.loads((scratch / "alone" / SCENARIO.stem / "manifest.json").read_text())
    overhead = 1 - manifest["timings"]["compute_seconds"] / alone
    work = f"All but computing (start-up, scheduling, storing, the table), {replicates:,} replicates"
    yield work, f"{overhead:.1%} of {alone:.1f} s", "under 5%", overhead < 0.05


def store_synthetic(out: Path) -> Path:
    """Random numbers for estimates, in the very pieces that 100 shards of a real study would leave."""
    import numpy as np

    from jmsim.fitting.results.estimates import Estimates
    from jmsim.study.backends.runner import save
    from jmsim.study.cells.cell import ReplicateResults
    from jmsim.study.plan.compute import Computed, versions
    from jmsim.study.plan.job import Job
    from jmsim.study.plan.schedule import Shard, schedule

    job = Job.load(SCENARIO, out, {"vary": {"design.N": list(range(50, 50 + CELLS))}}, replicates=REPLICATES)
    job.record()
    rng = np.random.default_rng(0)
    for task in (task for index in range(1, 101) for task in schedule(job.cells, Shard(index, 100))):
        count, estimates = len(task.replicates), {}
        for label, method in task.cell.methods.items():
            failed = rng.random(count) < 0.01
            value = np.where(failed, np.nan, rng.normal(size=(len(method.parameters), count)))
            se, status = np.exp(value / 10), np.where(failed, "not_converged", "ok").astype(object)
            estimates[label] = Estimates(method.parameters, value, se, value - se, value + se, status, value[0])
        shares = rng.integers(20, size=count) / 50
        save(job.store, task, Computed(ReplicateResults(estimates, shares, shares, shares), 1.0, versions()))
    return job.store.path


def big_store(scratch: Path) -> Iterator[Row]:
    # In another process, or the memory that this takes would count as the report's.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        study = pool.submit(store_synthetic, scratch).result()
    size = f"{CELLS} cells x {REPLICATES:,} replicates x 4 methods"
    files = sum(path.is_file() for path in study.rglob("*"))
    yield f"Files that 100 shards leave for {size}", f"{files:,}", "thousands", files < 10_000
    seconds = measure(*JMSIM, "status", study).cpu
    yield "`status` on them", f"{seconds:.1f} s", "under 3 s", seconds < 3
    report = measure(*JMSIM, "report", study)
    seconds, megabytes = report.cpu, report.megabytes
    result = f"{seconds:.1f} s, {megabytes:.0f} MB"
    yield "The first `report` on them", result, "under 20 s and 1 GB", seconds < 20 and megabytes < 1000


def _rows(part: Callable[[Path], Iterator[Row]], scratch: Path) -> list[list[str]]:
    return [[work, result, judged(target, met)] for work, result, target, met in part(scratch)]


ROWS = {"workers": partial(_rows, throughput), "store": partial(_rows, big_store)}
