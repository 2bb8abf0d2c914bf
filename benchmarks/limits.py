"""Times and peak memory that have a limit and no peer."""

import json
import statistics
import sys
from pathlib import Path

from benchmarks.process import JMSIM, ROOT, measure
from benchmarks.speed import NoPeer, duration, exported, in_process

HEADER = ("Name", "Work", "Measured", "Limit")
GOMPERTZ = "model.events.death.baseline=gompertz"


def start_up(folder: Path) -> list[list[str]]:
    wall = statistics.median(measure(*JMSIM, "--help").wall for _ in range(9))
    return [["`jmsim --help`", duration(wall), judged("200 ms", wall < 0.2)]]


def memory(folder: Path) -> list[list[str]]:
    """With one job, one process computes, stores and reports: no worker needs more."""
    rows = []
    for methods, replicates in ("jm,naive,nts,mts", 10), ("jm,naive,nts,mts", 100), ("jm,naive,nts", 10_000):
        flags = f"--methods={methods}", f"--replicates={replicates}", f"--out={folder / str(replicates)}"
        peak = measure(*JMSIM, "run", "configs/lme_cox.yaml", "--jobs=1", *flags).megabytes
        work = f"Peak memory, `lme_cox`, {replicates:,} replicates of {methods.replace(',', ', ')}"
        rows.append([work, f"{peak:.0f} MB", judged("500 MB", peak < 500)])
    return rows


def thesis(folder: Path) -> list[list[str]]:
    run = measure(*JMSIM, "run", *sorted(ROOT.glob("configs/thesis/*.yaml")), "--jobs=2", f"--out={folder}")
    page = measure(*JMSIM, "report", folder, f"--out={folder / 'report.html'}")
    return [
        ["`make thesis` on two workers", duration(run.wall), judged("300 s", run.wall < 300)],
        ["Its largest process", f"{run.megabytes:.0f} MB", judged("1 GB", run.megabytes < 1000)],
        ["The HTML page of its four studies", duration(page.wall), judged("10 s", page.wall < 10)],
    ]


def three_markers(folder: Path) -> list[list[str]]:
    file, rows = "configs/models/three_markers.yaml", []
    (data,) = in_process("export", scenario=file, settings=[], count=1, folder=str(folder))
    for baseline, settings in ("an unspecified", []), ("a Gompertz", [GOMPERTZ]):
        api = in_process("one_fit", scenario=file, data=data, settings=settings)
        command = measure(*JMSIM, "fit", file, data, *(f"--set={setting}" for setting in settings))
        work = f"`fit`, three markers and five random effects, N = 500, with {baseline} baseline"
        measured = f"{duration(api['seconds'])} (command: {duration(command.cpu)})"
        rows.append([work, measured, judged("3 s", api["seconds"] < 3)])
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
            verdict = judged("60 s and 2 GB", seconds < 60 and peak < 2000)
            work = f"`fit`, {size:,} subjects with ten visits each, {way}"
            rows.append([work, f"{duration(seconds)}, {peak:.0f} MB", verdict])
    growth = [after / before for before, after in zip(*costs, strict=True)]
    measured = "{:.1f}x the time, {:.1f}x the memory".format(*growth)
    return [*rows, ["Ten times the subjects", measured, judged("linear (12x)", max(growth) < 12)]]


def twins(folder: Path) -> list[list[str]]:
    (data,) = in_process("export", scenario="configs/phmm_twins.yaml", settings=[], count=1, folder=str(folder))
    return [
        _timed(
            f"`phmm`, 3,372 twin pairs, {kind} intervals",
            "twins",
            data,
            [f"methods.phmm.intervals={kind.lower()}"],
            0.3,
        )
        for kind in ("profile", "Wald")
    ]


def intervals(folder: Path) -> list[list[str]]:
    """From a study in which no variance is near its boundary to one in which most are."""
    rows = []
    for name, method, replicates, settings in (
        ("lme_cox", "jm", 2000, []),
        ("bernoulli_aft", "jm", 1000, []),
        ("models/exponential", "jm", 500, ["design.N=100", "truth.z.tau.t=0"]),
        ("phmm_centres", "phmm", 300, []),
        ("nlme_aft", "jm", 30, []),
    ):
        times = []
        for kind in "profile", "wald":
            options = {"methods": [method], "settings": [*settings, f"methods.{method}.intervals={kind}"]}
            out = str(folder / f"{len(rows)}{kind}")
            api = in_process("study", scenario=f"configs/{name}.yaml", out=out, replicates=replicates, **options)
            times.append(duration(api["seconds"] / replicates))
        work = ", ".join([f"`{method}` in `{name}`", *(f"`{setting}`" for setting in settings)])
        rows.append([work, "{} by default, {} with Wald intervals".format(*times), ""])
    return rows


def all_records(folder: Path) -> list[list[str]]:
    work = "`revival`, all 488 prothrombin records"
    try:
        return [_timed(work, "prothro_revival", exported("prothro", folder), ["methods=[revival]"], 0.2)]
    except NoPeer as reason:
        return [[work, str(reason), ""]]


def reading(folder: Path) -> list[list[str]]:
    settings = ["design.N=100000", "design.n_i=10", "design.truncation=false"]
    file, rows = "configs/trial.yaml", []
    for name in "million.csv", "million.parquet":
        measure(*JMSIM, "simulate", file, f"--out={folder / name}", *(f"--set={setting}" for setting in settings))
        task = json.dumps({"scenario": file, "data": str(folder / name), "settings": settings})
        run = measure(sys.executable, "-m", "benchmarks.api", "reading", task)
        measured = f"{duration(json.loads(run.output)['seconds'])}, {run.megabytes:.0f} MB"
        rows.append([f"Reading a million rows of `{Path(name).suffix}`", measured, ""])
    return rows


def _timed(work: str, name: str, data: str, settings: list[str], limit: float) -> list[str]:
    api = in_process("estimation", scenario=f"configs/fit/{name}.yaml", data=data, settings=settings)
    measured = f"{duration(api['seconds'])} ({duration(api['whole'])} with reading)"
    return [work, measured, judged(duration(limit), api["usable"] and api["seconds"] < limit)]


def many_events(folder: Path) -> list[list[str]]:
    file, rows = "configs/phmm_centres.yaml", []
    for count in 500, 20_000:
        settings = ["design.N=78000", f"design.clusters.count={count}"]
        (data,) = in_process("export", scenario=file, settings=settings, count=1, folder=str(folder))
        task = json.dumps({"scenario": file, "data": data, "repeats": 1})
        run = measure(sys.executable, "-m", "benchmarks.api", "one_fit", task)
        api = json.loads(run.output)
        work = f"`phmm` with slopes, over 50,000 events in {count:,} clusters"
        verdict = judged("1 GB", api["usable"] and run.megabytes < 1000)
        rows.append([work, f"{duration(api['seconds'])}, {run.megabytes:.0f} MB", verdict])
    return rows


def power(folder: Path) -> list[list[str]]:
    flags = "--parameter=death.coef.arm", "--mcse=0.01", "--jobs=2", "--format=json"
    search = measure(*JMSIM, "power", "configs/trial.yaml", *flags)
    found = json.loads(search.output)["methods"]["jm"]
    work = f"`power` on `trial`, two workers: N = {found['value']:,}, Monte Carlo SE {100 * found['mcse']:.2f}"
    measured = f"{duration(search.wall)} ({duration(search.cpu)} of CPU)"
    return [[work, measured, judged("120 s", search.wall < 120 and found["mcse"] <= 0.01)]]


def long_subject(folder: Path) -> list[list[str]]:
    """Memory is the whole process's, so the table is large enough for padded arrays to stand out."""
    file, rows = "configs/trial.yaml", []
    tables = in_process("long_subject", scenario=file, count=5000, folder=str(folder))
    for method in "jm", "mixed", "two_stage", "locf":
        costs = []
        for data in tables:
            task = json.dumps(
                {
                    "scenario": file,
                    "data": data,
                    "settings": [f"methods=[{method}]", "design.truncation=false"],
                }
            )
            run = measure(sys.executable, "-m", "benchmarks.api", "one_fit", task)
            costs.append((json.loads(run.output)["seconds"], run.megabytes))
        work = f"`{method}`, 5,000 subjects with five visits; then one more with 500"
        measured = "; then ".join(f"{duration(seconds)}, {peak:.0f} MB" for seconds, peak in costs)
        met = all(after < 1.5 * before for before, after in zip(*costs, strict=True))
        rows.append([work, measured, judged("1.5x", met)])
    return rows


def judged(limit: str, met: bool) -> str:
    return f"{limit}, {'met' if met else 'missed'}"


ROWS = {
    "help": start_up,
    "memory": memory,
    "thesis": thesis,
    "power": power,
    "three-markers": three_markers,
    "large": large,
    "reading": reading,
}
ROWS |= {
    "twins": twins,
    "intervals": intervals,
    "all-records": all_records,
    "events": many_events,
    "long-subject": long_subject,
}
