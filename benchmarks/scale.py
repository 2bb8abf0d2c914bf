"""How running and storing scale, as a Markdown table. Needs two idle cores and 2 GB of temporary space."""

import json
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import click

from benchmarks.process import JMSIM, ROOT, measure

SCENARIO = ROOT / "configs" / "lme_cox.yaml"
CELLS, REPLICATES = 200, 5000

Row = tuple[str, str, str, bool]


def throughput(scratch: Path, replicates: int) -> Iterator[Row]:
    def run(out: str, count: int = replicates, jobs: int = 1) -> float:
        return measure(
            *JMSIM, "run", SCENARIO, "--out", scratch / out, "--replicates", count, "-j", jobs
        ).wall

    run("warm", 2)  # A fresh installation compiles its modules on first use.
    with ThreadPoolExecutor(2) as pool:
        apart = max(pool.map(run, ["a", "b"]))
    together = run("both", 2 * replicates, jobs=2)
    result = f"{apart / together:.0%} ({together:.1f} s against {apart:.1f} s)"
    work = f"Two workers against two one-worker runs, {2 * replicates:,} replicates"
    yield work, result, "90% or more", apart / together >= 0.9

    alone = run("alone")
    manifest = json.loads((scratch / "alone" / SCENARIO.stem / "manifest.json").read_text())
    overhead = 1 - manifest["timings"]["compute_seconds"] / alone
    work = f"All but computing (start-up, scheduling, storing, the table), {replicates:,} replicates"
    yield work, f"{overhead:.1%} of {alone:.1f} s", "under 5%", overhead < 0.05


def store_synthetic(out: Path) -> Path:
    """Random numbers for estimates, in the very pieces that 100 shards of a real study would leave."""
    import numpy as np

    from jmsim.methods.estimates import Estimates
    from jmsim.study.cell import Outcome
    from jmsim.study.compute import Computed, versions
    from jmsim.study.job import Job
    from jmsim.study.runner import save
    from jmsim.study.schedule import Shard, schedule

    job = Job.load(SCENARIO, out, {"vary": {"design.N": list(range(50, 50 + CELLS))}}, replicates=REPLICATES)
    job.record()
    rng = np.random.default_rng(0)
    for task in (task for index in range(1, 101) for task in schedule(job.cells, Shard(index, 100))):
        count, estimates = len(task.replicates), {}
        for label, method in task.cell.methods.items():
            failed = rng.random(count) < 0.01
            value = np.where(failed, np.nan, rng.normal(size=(len(method.parameters), count)))
            se, status = np.exp(value / 10), np.where(failed, "not_converged", "ok").astype(object)
            estimates[label] = Estimates(
                method.parameters, value, se, value - se, value + se, status, value[0]
            )
        shares = rng.integers(20, size=count) / 50
        save(job.store, task, Computed(Outcome(estimates, shares, shares, shares), 1.0, versions()))
    return job.store.path


def big_store(scratch: Path) -> Iterator[Row]:
    with ProcessPoolExecutor(1) as pool:  # Or the memory that this takes would count as the report's.
        study = pool.submit(store_synthetic, scratch).result()
    size = f"{CELLS} cells x {REPLICATES:,} replicates x 4 methods"
    files = sum(path.is_file() for path in study.rglob("*"))
    yield f"Files that 100 shards leave for {size}", f"{files:,}", "thousands", files < 10_000
    seconds = measure(*JMSIM, "status", study).wall
    yield "`status` on them", f"{seconds:.1f} s", "under 3 s", seconds < 3
    report = measure(*JMSIM, "report", study)
    seconds, megabytes = report.wall, report.megabytes
    result = f"{seconds:.1f} s, {megabytes:.0f} MB"
    yield "The first `report` on them", result, "under 20 s and 1 GB", seconds < 20 and megabytes < 1000


@click.command(help=__doc__)
@click.option("--replicates", default=2500, show_default=True, help="Of lme_cox, for each one-worker run.")
@click.option("--only", type=click.Choice(["throughput", "store"]))
def main(replicates: int, only: str | None) -> None:
    click.echo("| Work | Result | Target | Met |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        parts = {"throughput": throughput(Path(scratch), replicates), "store": big_store(Path(scratch))}
        for name in [only] if only else parts:
            for *cells, met in parts[name]:
                click.echo(f"| {' | '.join(cells)} | {'yes' if met else 'NO'} |")


if __name__ == "__main__":
    main()
