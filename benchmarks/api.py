"""Timings through the Python API, each in a process of its own: `python -m benchmarks.api TASK JSON`."""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
import pyarrow.csv

from jmsim import fit, predict, run, simulate
from jmsim.methods.registry import fit_data
from jmsim.spec.model_file import load_model


def study(scenario: str, **options: Any) -> dict[str, Any]:
    start = time.process_time()
    summary = run(scenario, jobs=1, progress=False, **options).summary
    seconds = time.process_time() - start
    return {"seconds": seconds, "usable": pc.min(summary["used"]).as_py() / options["replicates"]}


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
        "one_fit": one_fit,
        "estimation": estimation,
        "export": export,
        "prediction": prediction,
        "living": living,
    }[sys.argv[1]]
    print(json.dumps(task(**json.loads(sys.argv[2]))))
