"""Prediction: its time a subject beside R's, and its time and memory for many subjects."""

from pathlib import Path

from benchmarks.limits import judged
from benchmarks.process import JMSIM, measure
from benchmarks.speed import NoPeer, duration, in_process, run_r

TIMES = "6,7,8,10,12"  # as in peers.R
MANY = [
    ("a Weibull baseline", "trial", "jm", "2", "2.5,3,3.5,4,4.5"),
    ("an unspecified baseline", "trial", "two_stage_cox", "2", "2.5,3,3.5,4,4.5"),
    ("competing risks", "models/competing_risks", "jm", "2", "2.5,3,3.5,4,4.5"),
    ("a revival marker", "revival", "revival", "2", "3,3.5,4,4.5,5"),
    ("mixed hazards", "phmm_centres", "phmm", "0.5", "1,1.25,1.5,1.75,2"),
]


def beside_r(folder: Path) -> list[list[str]]:
    """Ours includes reading the fit and the table, and predicts the marker too."""
    data, saved = str(folder / "pbc2.csv"), str(folder / "fit.json")
    work = "`predict` a subject, `pbc2_value.yaml`, 200 draws, five times"
    try:
        run_r("export", "pbc2", data)
        theirs = float(run_r("survfit", TIMES))
    except NoPeer as reason:
        return [[work, str(reason), ""]]
    measure(*JMSIM, "fit", "configs/fit/pbc2_value.yaml", data, f"--out={saved}")
    ours = in_process("prediction", saved=saved, data=data, landmark=5, times=list(map(float, TIMES.split(","))))
    measured = f"{duration(ours)}; `survfitJM` {duration(theirs)}: {theirs / ours:.0f}x"
    return [[work, measured, judged("100x", theirs >= 100 * ours)]]


def many(folder: Path) -> list[list[str]]:
    rows, saved, out = [], folder / "fit.json", folder / "predicted.csv"
    for what, name, method, landmark, times in MANY:
        file = f"configs/{name}.yaml"
        (data,) = in_process("export", scenario=file, settings=[], count=1, folder=str(folder))
        measure(*JMSIM, "fit", file, data, f"--method={method}", f"--out={saved}")
        new = in_process("living", data=data, landmark=float(landmark), count=10_000)
        run = measure(*JMSIM, "predict", saved, new, f"--landmark={landmark}", f"--times={times}", f"--out={out}")
        work = f"`predict`, 10,000 subjects, 200 draws, {times.count(',') + 1} times, {what}"
        met = run.cpu < 30 and run.megabytes < 1000
        rows.append([work, f"{duration(run.cpu)}, {run.megabytes:.0f} MB", judged("30 s and 1 GB", met)])
    return rows


ROWS = {"survfit": beside_r, "predict": many}
