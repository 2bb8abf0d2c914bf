"""Times and peak memory that have a limit and no peer."""

import statistics
from pathlib import Path

from benchmarks.process import JMSIM, ROOT, measure
from benchmarks.speed import duration

HEADER = ("Name", "Work", "Measured", "Limit")


def start_up(folder: Path) -> list[list[str]]:
    wall = statistics.median(measure(*JMSIM, "--help").wall for _ in range(9))
    return [["`jmsim --help`", duration(wall), _verdict("200 ms", wall < 0.2)]]


def memory(folder: Path) -> list[list[str]]:
    """With one job, one process computes, stores and reports: no worker needs more."""
    rows = []
    for methods, replicates in ("jm,naive,nts,mts", 10), ("jm,naive,nts,mts", 100), ("jm,naive,nts", 10_000):
        flags = f"--methods={methods}", f"--replicates={replicates}", f"--out={folder / str(replicates)}"
        peak = measure(*JMSIM, "run", "configs/lme_cox.yaml", "--jobs=1", *flags).megabytes
        work = f"Peak memory, `lme_cox`, {replicates:,} replicates of {methods.replace(',', ', ')}"
        rows.append([work, f"{peak:.0f} MB", _verdict("500 MB", peak < 500)])
    return rows


def thesis(folder: Path) -> list[list[str]]:
    run = measure(*JMSIM, "run", *sorted(ROOT.glob("configs/thesis/*.yaml")), "--jobs=2", f"--out={folder}")
    return [
        ["`make thesis` on two workers", duration(run.wall), _verdict("300 s", run.wall < 300)],
        ["Its largest process", f"{run.megabytes:.0f} MB", _verdict("1 GB", run.megabytes < 1000)],
    ]


def _verdict(limit: str, met: bool) -> str:
    return f"{limit}, {'met' if met else 'missed'}"


ROWS = {"help": start_up, "memory": memory, "thesis": thesis}
