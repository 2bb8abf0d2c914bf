"""Times and peak memory that have a limit and no peer."""

import json
import statistics
import sys
from pathlib import Path

from benchmarks.process import JMSIM, ROOT, measure
from benchmarks.speed import duration, in_process

HEADER = ("Name", "Work", "Measured", "Limit")
GOMPERTZ = "model.events.death.baseline=gompertz"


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
    page = measure(*JMSIM, "report", folder, f"--out={folder / 'report.html'}")
    return [
        ["`make thesis` on two workers", duration(run.wall), _verdict("300 s", run.wall < 300)],
        ["Its largest process", f"{run.megabytes:.0f} MB", _verdict("1 GB", run.megabytes < 1000)],
        ["The HTML page of its four studies", duration(page.wall), _verdict("10 s", page.wall < 10)],
    ]


def three_markers(folder: Path) -> list[list[str]]:
    file, rows = "configs/models/three_markers.yaml", []
    (data,) = in_process("export", scenario=file, settings=[], count=1, folder=str(folder))
    for baseline, settings in ("an unspecified", []), ("a Gompertz", [GOMPERTZ]):
        api = in_process("one_fit", scenario=file, data=data, settings=settings)
        command = measure(*JMSIM, "fit", file, data, *(f"--set={setting}" for setting in settings))
        work = f"`fit`, three markers and five random effects, N = 500, with {baseline} baseline"
        measured = f"{duration(api['seconds'])} (command: {duration(command.cpu)})"
        rows.append([work, measured, _verdict("3 s", api["seconds"] < 3)])
    return rows


def large(folder: Path) -> list[list[str]]:
    """Each subject keeps all ten visits, and reading the CSV file counts."""
    file, rows, costs = "configs/trial.yaml", [], []
    for size in 10_000, 100_000:
        settings = [f"design.N={size}", "design.n_i=10", "design.truncation=false"]
        (data,) = in_process("export", scenario=file, settings=settings, count=1, folder=str(folder))
        task = json.dumps({"scenario": file, "data": data, "repeats": 1, "settings": settings})
        api = measure(sys.executable, "-m", "benchmarks.api", "one_fit", task)
        command = measure(*JMSIM, "fit", file, data, *(f"--set={setting}" for setting in settings))
        costs.append((json.loads(api.output)["seconds"], api.megabytes))
        for way, (seconds, peak) in ("API", costs[-1]), ("command", (command.cpu, command.megabytes)):
            verdict = _verdict("60 s and 2 GB", seconds < 60 and peak < 2000)
            work = f"`fit`, {size:,} subjects with ten visits each, {way}"
            rows.append([work, f"{duration(seconds)}, {peak:.0f} MB", verdict])
    growth = [after / before for before, after in zip(*costs, strict=True)]
    measured = "{:.1f}x the time, {:.1f}x the memory".format(*growth)
    return [*rows, ["Ten times the subjects", measured, _verdict("linear (12x)", max(growth) < 12)]]


def _verdict(limit: str, met: bool) -> str:
    return f"{limit}, {'met' if met else 'missed'}"


ROWS = {"help": start_up, "memory": memory, "thesis": thesis, "three-markers": three_markers, "large": large}
