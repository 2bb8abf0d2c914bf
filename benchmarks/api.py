"""Timings through the Python API, each in a process of its own: `python -m benchmarks.api TASK JSON`."""

import json
import statistics
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv

from benchmarks.process import OutOfTime, cpu_limit
from jmsim import fit, predict, run, simulate
from jmsim.api.layout import table_layout
from jmsim.data.reading.table import read_table
from jmsim.methods.registry import Estimator, fit_data
from jmsim.spec.study.model_file import load_model
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare, prepare_data

BUDGET, CAP = 0.6, 60  # CPU seconds for a study of the wide table
REPEATED = 2  # Studies shorter than so many seconds are timed three times.


def study(scenario: str, **options: Any) -> dict[str, Any]:
    """`fitting` is the part of `seconds` that the methods take, on data already generated."""
    untimed, fitting = Estimator.fit, []

    def timed(*arguments: Any) -> Any:
        start = time.process_time()
        found = untimed(*arguments)
        fitting.append(time.process_time() - start)
        return found

    Estimator.fit = timed
    try:
        start = time.process_time()
        summary = run(scenario, jobs=1, progress=False, **options).summary
        seconds = time.process_time() - start
    finally:
        Estimator.fit = untimed
    usable = pc.min(summary["used"]).as_py() / options["replicates"]
    return {"seconds": seconds, "fitting": sum(fitting), "usable": usable}


def sized(
    scenario: str, method: str | None, sizes: list[list[str]], folder: str, exports: bool, growth: float
) -> list[dict[str, Any]]:
    """The time a replicate at each size, in a study of about `BUDGET` seconds. `growth` is a first guess.

    The last two sizes, whose ratio is judged, are timed again in turn, so that a drift in speed reaches both.
    """
    timed = partial(_a_replicate, scenario, method, folder)
    timed(sizes[0], 1)  # Imports what the method needs.
    expected, timings = timed(sizes[0], 8)["seconds"] / 3, []
    for settings in sizes:
        found = timed(settings, max(1, round(BUDGET / expected)))
        if found["seconds"] * found["count"] < BUDGET / 2:
            found = timed(settings, round(BUDGET / found["seconds"]))
        timings.append([found])
        expected = growth * found["seconds"]
    for index in (-2, -1) * 2:
        first = timings[index][0]
        if first["seconds"] * first["count"] < REPEATED:
            timings[index].append(timed(sizes[index], first["count"]))
    results = [sorted(found, key=itemgetter("seconds"))[len(found) // 2] for found in timings]
    for settings, found in zip(sizes[-2:], results[-2:], strict=True):
        found["bytes"] = None if found["over"] else _allocated(scenario, method, settings)
    for index, settings in enumerate(sizes if exports else ()):
        results[index]["data"] = path = str(Path(folder, f"{index}.csv"))
        pyarrow.csv.write_csv(simulate(scenario, range(1, 2 * (len(sizes) - index)), settings=settings), path)
    return results


def _a_replicate(scenario: str, method: str | None, folder: str, settings: list[str], count: int) -> dict[str, Any]:
    found = {"seconds": CAP, "fitting": 0, "usable": 1, "over": False, "count": count}
    try:
        with cpu_limit(CAP):
            if method:
                out = tempfile.mkdtemp(dir=folder)
                found |= study(scenario, settings=settings, methods=[method], replicates=count, out=out)
            else:
                start = time.process_time()
                simulate(scenario, range(1, count + 1), settings=settings)
                found["seconds"] = time.process_time() - start
    except OutOfTime:
        found["over"] = True
    return found | {name: found[name] / count for name in ("seconds", "fitting")}


def _allocated(scenario: str, method: str | None, settings: list[str]) -> int:
    """The peak of the bytes that generating and fitting the first data set allocate."""
    if method:
        cell = prepare(load_study(scenario, settings, methods=[method]).cells[0])
        work = partial(cell.run, [1], [method])
    else:
        work = partial(prepare_data(load_study(scenario, settings).cells[0]).simulate, [1])
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def long_subject(scenario: str, count: int, folder: str) -> list[str]:
    """Tables of so many subjects with five visits, without and with one more who has 500."""
    many, few = (
        simulate(scenario, settings={"design.N": size, "design.n_i": visits, "design.truncation": False})
        for size, visits in ((count, 5), (10, 500))
    )
    one = few.filter(pc.field("id") == few["id"][int(np.argmax(few["time"]))])
    one = one.set_column(0, "id", pyarrow.array([count + 1] * len(one), many["id"].type))
    paths = [str(Path(folder, name)) for name in ("even.csv", "uneven.csv")]
    for table, path in zip((many, pyarrow.concat_tables([many, one])), paths, strict=True):
        pyarrow.csv.write_csv(table, path)
    return paths


def one_fit(scenario: str, data: str, repeats: int = 3, **options: Any) -> dict[str, Any]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = fit(scenario, data, **options)
        times.append(time.process_time() - start)
    return {"seconds": statistics.median(times), "usable": float(result.ok)}


def estimation(scenario: str, data: str, settings: list[str]) -> dict[str, Any]:
    """A fit's time once the table is read, and as `whole` with reading it."""
    file, batch, times = load_model(scenario, settings), fit(scenario, data, settings=settings).batch, []
    for _ in range(5):
        start = time.process_time()
        fit_data(file.method, batch, seed=file.seed, level=file.level)
        times.append(time.process_time() - start)
    whole = one_fit(scenario, data, settings=settings)
    return whole | {"seconds": statistics.median(times), "whole": whole["seconds"]}


def export(scenario: str, settings: list[str], count: int, folder: str) -> list[str]:
    """The study's first data sets, for the peer."""
    paths = [str(Path(folder, f"{replicate}.csv")) for replicate in range(1, count + 1)]
    for replicate, path in enumerate(paths, 1):
        pyarrow.csv.write_csv(simulate(scenario, replicate, settings=settings), path)
    return paths


def prediction(saved: str, data: str, **options: Any) -> float:
    """Seconds a subject."""
    times = []
    for _ in range(5):
        start = time.process_time()
        count = len(predict(saved, data, **options).ids)
        times.append((time.process_time() - start) / count)
    return statistics.median(times)


def reading(scenario: str, data: str, settings: list[str]) -> dict[str, float]:
    file = load_model(scenario, settings)
    start = time.process_time()
    read_table(data, table_layout(file.method.model, file.data))
    return {"seconds": time.process_time() - start}


def living(data: str, landmark: float, count: int) -> str:
    """A table of so many copies of the subjects who outlive the landmark."""
    table = pyarrow.csv.read_csv(data).filter(pc.field("time") > landmark)
    ids, subject = np.unique(table["id"], return_inverse=True)
    copy, row = np.divmod(np.arange(len(table) * -(-count // len(ids))), len(table))
    table = table.take(row).drop_columns("id").append_column("id", [copy * len(ids) + subject[row]])
    pyarrow.csv.write_csv(table.filter(pc.field("id") < count), path := f"{data}.living.csv")
    return path


if __name__ == "__main__":
    task = {
        "study": study,
        "sized": sized,
        "long_subject": long_subject,
        "one_fit": one_fit,
        "estimation": estimation,
        "export": export,
        "prediction": prediction,
        "living": living,
        "reading": reading,
    }[sys.argv[1]]
    print(json.dumps(task(**json.loads(sys.argv[2]))))
