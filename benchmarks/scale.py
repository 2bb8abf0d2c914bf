"""How running and storing scale, as a Markdown table. Needs two idle cores and 2 GB of temporary space."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

SCENARIO = Path(__file__).resolve().parents[1] / "configs" / "lme_cox.yaml"
JMSIM = (sys.executable, "-m", "jmsim")
CELLS, REPLICATES = 200, 5000

# A child's peak memory starts at its parent's, so each command is measured from a small parent of its own.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""

Row = tuple[str, str, str, bool]


def measure(*commands: Sequence[object]) -> tuple[float, float]:
    """Run jmsim commands at the same time. Returns the seconds that they took, and the greatest megabytes."""
    start = time.perf_counter()
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", MEASURE, *JMSIM, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
        for words in commands
    ]
    outputs = [process.communicate() for process in processes]
    if any(process.returncode for process in processes):
        sys.exit("".join(errors.decode() for _, errors in outputs))
    return time.perf_counter() - start, max(int(peak) for peak, _ in outputs) / 1e6


def throughput(scratch: Path, replicates: int) -> Iterator[Row]:
    def run(out: str, count: int, jobs: int) -> list[object]:
        return ["run", SCENARIO, "--out", scratch / out, "--replicates", count, "--jobs", jobs]

    measure(run("warm", 2, 1))  # A fresh installation compiles its modules on first use.
    apart, _ = measure(run("a", replicates, 1), run("b", replicates, 1))
    together, _ = measure(run("both", 2 * replicates, 2))
    result = f"{apart / together:.0%} ({together:.1f} s against {apart:.1f} s)"
    work = f"Two workers against two one-worker runs, {2 * replicates:,} replicates"
    yield work, result, "90% or more", apart / together >= 0.9

    alone, _ = measure(run("alone", replicates, 1))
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
    study, size = store_synthetic(scratch), f"{CELLS} cells x {REPLICATES:,} replicates x 4 methods"
    files = sum(path.is_file() for path in study.rglob("*"))
    yield f"Files that 100 shards leave for {size}", f"{files:,}", "thousands", files < 10_000
    seconds, _ = measure(["status", study])
    yield "`status` on them", f"{seconds:.1f} s", "under 3 s", seconds < 3
    seconds, megabytes = measure(["report", study])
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
