"""Our time beside R's for the same work on the same data."""

import json
import os
import shutil
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.process import JMSIM, MISSING_PACKAGE, Failed, measure

HEADER = ("Name", "Work", "API", "Command", "Peer", "Peer's time", "Ratio: API", "Ratio: command", "Target")
PEERS = {
    "joint": "JM",
    "trial": "JM",
    "reference": "JM",
    "study": "JM, lme, survreg",
    "locf": "coxph",
    "locf_trial": "coxph",
    "two_stage": "lme, coxph",
    "poisson": "glmer",
    "bernoulli": "glmer",
    "decay": "nlme",
    "revival": "nlme",
} | dict.fromkeys(("eortc", "eortc_slope", "centres", "centres_slope"), "coxme")

PeerTimes = dict[tuple[Any, ...], list[float | None]]  # Kept, so that rows with the same data share them.


class NoPeer(Exception):
    """Why the peer has no time."""


@dataclass(frozen=True)
class Study:
    """One method's time a replicate within a study or, with no method, the whole study's."""

    work: str
    scenario: str
    method: str | None
    replicates: int
    peer: str
    sample: int  # data sets that the peer fits
    target: float | None = None
    settings: tuple[str, ...] = ()

    def __call__(self, folder: Path, peers: PeerTimes) -> list[str]:
        file = f"configs/{self.scenario}.yaml"
        methods = [self.method] if self.method else None
        options = {"settings": self.settings, "methods": methods, "replicates": self.replicates}
        api = in_process("study", scenario=file, out=str(folder / "api"), **options)
        flags = [f"--set={setting}" for setting in self.settings] + [f"--methods={m}" for m in methods or ()]
        flags += [f"--replicates={self.replicates}", "--jobs=1", f"--out={folder / 'command'}"]
        command = measure(*JMSIM, "run", file, *flags)
        fits, repeats = (self.replicates, 1) if self.method else (1, self.replicates)
        work = f"{self.work}, {self.replicates:,} replicates{_failures(api)}"
        ours = api["seconds"] / fits, command.cpu / fits
        try:
            peer = _typical(self._peer_times(folder, peers, file), repeats)
        except NoPeer as reason:
            peer = None, str(reason)
        return [work, *_ratios(ours, self.peer, *peer, self.target, api["fitting"] / fits)]

    def _peer_times(self, folder: Path, peers: PeerTimes, file: str) -> list[float | None]:
        key = self.peer, file, self.settings, self.sample
        if key not in peers:
            data = in_process("export", scenario=file, settings=self.settings, count=self.sample, folder=str(folder))
            peers[key] = _times(self.peer, data)
        return peers[key]


@dataclass(frozen=True)
class Reference:
    """One fit to real data, which come with R's JM. R's time leaves out its starting fits."""

    name: str  # of the model file, and of the peer's model
    target: float = 20
    peer: str | None = None  # another model, where JM cannot fit this one

    def __call__(self, folder: Path, peers: PeerTimes) -> list[str]:
        file = f"configs/fit/{self.name}.yaml"
        work = f"`fit`, `{self.name}.yaml`" + (f" (JM fits `{self.peer}.yaml`)" if self.peer else "")
        key = (self.peer or self.name,)
        try:
            data = exported(self.name.split("_")[0], folder)
            if key not in peers:
                peers[key] = _times("reference", [*key])
            peer = _typical(peers[key], 1)
        except NoPeer as reason:
            return [work, "", "", "JM", str(reason), "", "", ""]
        api = in_process("one_fit", scenario=file, data=data)
        command = measure(*JMSIM, "fit", file, data)
        return [
            work + _failures(api),
            *_ratios((api["seconds"], command.cpu), "reference", *peer, self.target),
        ]


@dataclass(frozen=True)
class Table:
    """One fit to a table that comes with an R package. Both sides' times leave out reading it."""

    work: str
    name: str  # of the model file, which starts with the table's
    peer: str
    target: float
    settings: tuple[str, ...] = ()

    def __call__(self, folder: Path, peers: PeerTimes) -> list[str]:
        file = f"configs/fit/{self.name}.yaml"
        try:
            data = exported(self.name.split("_")[0], folder)
            peer = _typical(_times(self.peer, [data] * 3), 1)
        except NoPeer as reason:
            return [self.work, "", "", PEERS[self.peer], str(reason), "", "", ""]
        api = in_process("estimation", scenario=file, data=data, settings=self.settings)
        command = measure(*JMSIM, "fit", file, data, *(f"--set={setting}" for setting in self.settings))
        work = f"{self.work} ({duration(api['whole'])} with reading){_failures(api)}"
        return [work, *_ratios((api["seconds"], command.cpu), self.peer, *peer, self.target)]


def exported(table: str, folder: Path) -> str:
    run_r("export", table, path := str(folder / f"{table}.csv"))
    return path


def in_process(task: str, **arguments: Any) -> Any:
    return json.loads(measure(sys.executable, "-m", "benchmarks.api", task, json.dumps(arguments)).output)


def run_r(*arguments: str, script: str = "peers.R") -> str:
    if not shutil.which("Rscript"):
        raise NoPeer("R is not installed")
    return _run_peer("Rscript", f"benchmarks/{script}", *arguments)


def run_jmstate(*arguments: str) -> str:
    python = os.environ.get("JMSTATE_PYTHON") or sys.executable
    if not (found := shutil.which(python)):
        raise Failed(f"JMSTATE_PYTHON must name a Python, and there is none at {python}")
    return _run_peer(os.path.abspath(found), "-m", "benchmarks.wide_jmstate", *arguments)


def _run_peer(*command: str) -> str:
    finished = measure(*command, tolerated=MISSING_PACKAGE)
    if finished.code:
        raise NoPeer(f"{finished.output} is not installed")
    return finished.output


def _times(peer: str, data: list[str]) -> list[float | None]:
    return [None if word == "NA" else float(word) for word in run_r(peer, *data).split()]


def _typical(times: list[float | None], repeats: int) -> tuple[float, str]:
    """The median, which spares the peer its warm-up and its slowest fits, and a note of its failures."""
    known = [seconds for seconds in times if seconds is not None]
    if not known:
        raise NoPeer("every fit failed")
    failed = len(times) - len(known)
    return repeats * statistics.median(known), f"({failed} of {len(times)} failed)" if failed else ""


def _failures(api: dict[str, float]) -> str:
    return f" ({1 - api['usable']:.1%} failed)" if api["usable"] < 1 else ""


def _ratios(
    ours: tuple[float, float], peer: str, theirs: float | None, note: str, target: float | None, fitting: float = 0
) -> list[str]:
    goal = f"{target:g}x" if target else ""
    if theirs is None:
        return [*map(duration, ours), PEERS[peer], note, "", "", goal]
    ratios = [theirs / seconds for seconds in ours]
    if target:
        goal += ", met" if min(ratios) >= target else ", met by the API only" if ratios[0] >= target else ", missed"
    shown = list(map(multiple, ratios))
    if fitting and target and min(ratios) < target:
        shown[0] += fit_alone(fitting, theirs)
    return [*map(duration, ours), PEERS[peer], f"{duration(theirs)} {note}".strip(), *shown, goal]


def fit_alone(ours: float, theirs: float) -> str:
    return f" (fit alone {duration(ours)}: {multiple(theirs / ours)})"


def multiple(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 10 else 1}f}x"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 600 else f"{seconds / 60:.0f} min"


POISSON = ("truth.z.tau.Intercept=0.6",)  # The middle one of the file's cells.
SMALL = ("design.N=200", "design.clusters.count=20")
INTERCEPTS = "model.events.relapse.random=1"
SMALL_INTERCEPTS = (*SMALL, INTERCEPTS, "truth.relapse.tau.trt=null", "truth.rho=null")
FREE_RANGE = ("model.markers.prothrombin.range=null",)
COX = ("model.events.death.baseline=unspecified", "generate.events.death.baseline=weibull")
DROPOUT_COX = tuple(setting.replace("death", "dropout") for setting in COX)
REFERENCES = [
    *(f"aids{suffix}" for suffix in ("", "_aft", "_piecewise", "_spline")),
    *(f"pbc2_{n}" for n in ("value", "value_slope", "lag", "cumulative", "interaction", "strata", "competing")),
]

ROWS = {
    "jm": Study("`jm` in `lme_cox`", "lme_cox", "jm", 3000, "joint", 15, 700),
    "study": Study("All of `lme_cox`, 500 bootstraps", "lme_cox", None, 500, "study", 7, 250),
    "jm-500": Study("`jm`, N = 500", "lme_cox", "jm", 300, "joint", 5, 200, ("design.N=500",)),
    "nts-poisson": Study("`nts`, Poisson", "poisson_aft", "nts", 10000, "poisson", 31, 100, POISSON),
    "jm-poisson": Study("`jm`, Poisson", "poisson_aft", "jm", 3000, "poisson", 31, 25, POISSON),
    "nts-bernoulli": Study("`nts`, Bernoulli", "bernoulli_aft", "nts", 6000, "bernoulli", 31, 100),
    "jm-bernoulli": Study("`jm`, Bernoulli", "bernoulli_aft", "jm", 2000, "bernoulli", 31, 25),
    "jm_linear-curve": Study("`jm_linear`, nonlinear", "nlme_aft", "jm_linear", 200, "decay", 11, 15),
    "jm-curve": Study("`jm`, nonlinear", "nlme_aft", "jm", 30, "decay", 11, 2),
    "trial": Study("`jm` in `trial`", "trial", "jm", 100, "trial", 3),
    "locf": Study("`locf` in `lme_cox`, Cox", "lme_cox", "locf", 10000, "locf", 15, None, DROPOUT_COX),
    "locf-trial": Study("`locf` in `trial`, Cox", "trial", "locf", 1000, "locf_trial", 15, None, COX),
    "two_stage": Study("`two_stage` in `trial`, Cox", "trial", "two_stage", 1000, "two_stage", 15, 10, COX),
    "eortc": Table("`phmm`, `eortc`, random intercepts", "eortc", "eortc", 5, (INTERCEPTS,)),
    "eortc-slope": Table("`phmm`, `eortc.yaml`, with slopes", "eortc", "eortc_slope", 5),
    "centres": Study("`phmm`, 20 centres of 10", "phmm_centres", "phmm", 3000, "centres", 21, 20, SMALL_INTERCEPTS),
    "centres-slope": Study("The same with slopes", "phmm_centres", "phmm", 1000, "centres_slope", 21, 20, SMALL),
    "revival": Table("`revival_uncensored`, range estimated", "prothro_revival", "revival", 20, FREE_RANGE),
    "aids_unspecified": Reference("aids_unspecified", 5, "aids"),
} | {name: Reference(name) for name in REFERENCES}
