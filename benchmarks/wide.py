"""Every kind of model and method at three sizes, beside the fastest peer that is installed."""

import json
import math
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any

from benchmarks.limits import judged
from benchmarks.process import JMSIM, measure
from benchmarks.speed import COX, INTERCEPTS, NoPeer, duration, fit_alone, in_process, multiple, run_jmstate, run_r

SIZES = 50, 500, 5000
JUDGED = "Ratio: 2x", "Growth in time: 12x", "In memory: 12x"
HEADER = ("Name", "Work", *(f"N = {size:,}" for size in SIZES), *JUDGED, "Command at 500 (replicates)")
RATIO, GROWTH = 2, 12
PEER_CAP = 2  # seconds; longer where ours needs that to show the ratio
IN_JMSTATE = "joint", "quadratic", "competing", "markers", "recurrent", "joint_decay"
ONLY_JMSTATE = ("joint_decay",)


@dataclass(frozen=True)
class Wide:
    work: str
    scenario: str
    method: str | None  # None only generates
    job: str | None  # in wide.R or wide_jmstate.py
    settings: tuple[str, ...] = ()
    sizing: str = "design.N={N}"
    quadratic: bool = False  # Subjects x events, so only the growth in memory is limited.

    def __call__(self, folder: Path) -> list[list[str]]:
        sizes = [[*self.settings, *self.sizing.format(N=n, tenth=n // 10, quarter=n // 4).split(";")] for n in SIZES]
        file = f"configs/{self.scenario}.yaml"
        ours = in_process(
            "sized",
            scenario=file,
            method=self.method,
            sizes=sizes,
            folder=str(folder),
            exports=bool(self.job),
            growth=100 if self.quadratic else 9,
        )
        try:
            peers = self._peers(ours)
            verdict = _verdict(ours, peers)
        except NoPeer as reason:
            peers, verdict = [None] * len(ours), str(reason)
        command = self._command(file, sizes[1], ours[1]["count"], folder)
        return [[self.work, *map(_cell, ours, peers), verdict, self._growth(*ours[-2:]), _memory(*ours[-2:]), command]]

    def _command(self, file: str, settings: list[str], count: int, folder: Path) -> str:
        """The time a replicate of the same study, with start-up."""
        flags = [f"--set={setting}" for setting in settings]
        if self.method:
            flags += [f"--methods={self.method}", f"--replicates={count}", "--jobs=1", f"--out={folder / 'command'}"]
        else:
            flags += [f"--replicate=1-{count}", f"--out={folder / 'command.parquet'}"]
        finished = measure(*JMSIM, "run" if self.method else "simulate", file, *flags)
        return f"{duration(finished.cpu / count)} ({count:,})"

    def _peers(self, ours: list[dict[str, Any]]) -> list[Any]:
        """The fastest at each size, or None where all failed."""
        if not self.job:
            raise NoPeer("no peer")
        caps = [(our["data"], str(max(PEER_CAP, math.ceil(RATIO * our["seconds"])))) for our in ours]
        scripts = [partial(run_r, script="wide.R")] * (self.job not in ONLY_JMSTATE)
        scripts += [run_jmstate] * (self.job in IN_JMSTATE)
        answers, absent = [], []
        for script in scripts:
            try:
                lines = script(self.job, *(word for pair in caps for word in pair)).splitlines()
                answers.append([json.loads(line) for line in lines if line.startswith(("{", "null"))])
            except NoPeer as reason:
                absent.append(str(reason))
        if not answers:
            raise NoPeer("; ".join(absent))
        return [min(filter(None, size), key=itemgetter("seconds"), default=None) for size in zip(*answers, strict=True)]

    def _growth(self, before: dict[str, Any], after: dict[str, Any]) -> str:
        growth = after["seconds"] / before["seconds"]
        shown = f"{'over ' if after['over'] else ''}{growth:.1f}x"
        if self.quadratic:
            return f"{shown}, subjects x events"
        return judged(shown, growth <= GROWTH and not after["over"])


def _memory(before: dict[str, Any], after: dict[str, Any]) -> str:
    if not (before["bytes"] and after["bytes"]):
        return "stopped"
    growth, megabytes = after["bytes"] / before["bytes"], after["bytes"] / 2**20
    return judged(f"{growth:.1f}x to {megabytes:.{0 if megabytes >= 10 else 1}f} MB", growth <= GROWTH)


def _time(timed: dict[str, Any]) -> str:
    return f"{'over ' if timed['over'] else ''}{duration(timed['seconds'])}"


def _cell(our: dict[str, Any], peer: dict[str, Any] | None) -> str:
    text = _time(our) + (f" ({1 - our['usable']:.0%} failed)" if our["usable"] < 0.995 else "")
    if peer is None:
        return text
    text += f"; {peer['name']} {_time(peer)}"
    if our["over"]:
        return text
    ratio = peer["seconds"] / our["seconds"]
    text += f": **{'over ' if peer['over'] else ''}{multiple(ratio)}**"
    return text + (fit_alone(our["fitting"], peer["seconds"]) if ratio < RATIO and our["fitting"] else "")


def _verdict(ours: list[dict[str, Any]], peers: list[Any]) -> str:
    sizes: dict[str, list[str]] = {"missed": [], "the peer failed": []}
    for size, our, peer in zip(SIZES, ours, peers, strict=True):
        if peer is None:
            sizes["the peer failed"].append(f"{size:,}")
        elif our["over"] or peer["seconds"] < RATIO * our["seconds"]:
            sizes["missed"].append(f"{size:,}")
    return "; ".join(f"{what} at {' and '.join(at)}" for what, at in sizes.items() if at) or "met"


RANDOM = ("design.visits={rate: 1.5, to: 5}", "design.n_i=null")
JITTERED = ("vary=null", "design.truncation=true", "design.jitter=0.04", "design.missed=0.15")
RANDOM_COX = (*RANDOM, *COX)
RARE = (*RANDOM, "truth.death.rate=0.0015")
SPLINES = (
    *RANDOM,
    "model.events.death={baseline: bspline, knots: [2], bounds: [0, 5], terms: arm + value(z)}",
    "truth.death={coef: {arm: -0.3, value(z): 0.6}, spline: [-1.6, -2.4, -2.2, -1.7, -2]}",
)
AFT = (
    *RANDOM,
    "model.events.death={form: aft, terms: value(z)}",
    "truth.death={coef: {Intercept: 1.8, value(z): -0.5}, scale: 0.8}",
)
TWO_LINES = (
    *RANDOM,
    "model.markers.lesions={fixed: 1 + t, random: 1 + t}",
    "truth.lesions={coef: {Intercept: 0.5, t: -0.1}, tau: {Intercept: 0.7, t: 0.2}, sigma: 0.5}",
)
THREE_EFFECTS = (*JITTERED, "methods.mixed={model: {markers: {z: {random: a1 + a3 + a4}}}}")
CURVED = (
    "design.truncation=true",
    "design.jitter=0.04",
    "design.missed=0.15",
    "design.censoring={type: administrative, at: 1.1}",
    "model.markers.z.random=a1 + a3 + a4",
    "truth.covariance=[[1, 0.5, 0.2], [0.5, 1.5, 0.6], [0.2, 0.6, 2]]",
    "model.events.dropout={baseline: weibull, terms: value(z)}",
    "truth.dropout={coef: {value(z): 0.4}, rate: 0.3, shape: 1.2}",
)
ONE_EFFECT = (INTERCEPTS, "truth.relapse.tau.trt=null", "truth.rho=null")
ALONE = (
    "model.events.relapse={baseline: weibull, terms: trt + age}",
    "truth.relapse.tau=null",
    "truth.rho=null",
    "design.clusters=null",
)
DELAYED = (
    *ALONE,
    "model.events.relapse.terms=trt + age + trt:I(t > 1)",
    "truth.relapse.coef={trt: 0, age: 0.3, 'trt:I(t > 1)': -0.5}",
)
IRREGULAR = ("design.jitter=0.1", "design.missed=0.15")
CENTRES = "design.N={N};design.clusters={{count: {tenth}, sizes: random}}"
WALD = ("methods={phmm: {intervals: wald}}",)
PAIRS = "design.twins={{mz: {quarter}, dz: {quarter}}}"


def _marked(what: str, method: str | None, job: str | None, cox: bool = False, **more: Any) -> Wide:
    return Wide(what, "trial", method, job, RANDOM_COX if cox else RANDOM, **more)


def _clustered(what: str, method: str, job: str, settings: tuple[str, ...] = ONE_EFFECT) -> Wide:
    return Wide(what, "phmm_centres", method, job, settings, CENTRES)


ROWS = {
    f"wide-{name}": row
    for name, row in {
        "jm": _marked("`jm`, covariates", "jm", "joint"),
        "rare": Wide("`jm`, rare events", "trial", "jm", "joint", RARE),
        "splines": Wide("`jm`, spline marker and hazard", "models/spline_trajectory", "jm", "splines", SPLINES),
        "three": Wide("`jm`, three random effects", "models/polynomial", "jm", "quadratic", RANDOM),
        "unspecified": _marked("`jm`, unspecified baseline", "jm", None, cox=True),
        "aft": Wide("`jm`, accelerated failure time", "models/slope", "jm", "aft", AFT),
        "competing": Wide("`jm`, competing risks", "models/competing_risks", "jm", "competing", RANDOM),
        "entry": Wide("`jm`, delayed entry", "models/delayed_entry", "jm", "entry", RANDOM),
        "markers": Wide("`jm`, two markers", "models/two_markers", "jm", "markers", TWO_LINES),
        "recurrent": Wide("`jm`, recurrences and death", "models/recurrent_terminal", "jm", "recurrent", RANDOM),
        "jm-curve": Wide("`jm`, a curve with three random effects", "nlme_aft", "jm", "joint_decay", CURVED),
        "counts": Wide("`jm`, Poisson", "poisson_aft", "jm", None, JITTERED),
        "jm_linear": Wide("`jm_linear`, Bernoulli", "bernoulli_aft", "jm_linear", None, JITTERED),
        "mixed": _marked("`mixed`, a line", "mixed", "line"),
        "mixed-three": Wide("`mixed`, three random effects", "models/polynomial", "mixed", "parabola", RANDOM),
        "poisson": Wide("`mixed`, Poisson", "poisson_aft", "mixed", "poisson", JITTERED),
        "bernoulli": Wide("`mixed`, Bernoulli", "bernoulli_aft", "mixed", "bernoulli", JITTERED),
        "curve": Wide("`mixed`, a curve with three random effects", "nlme_aft", "mixed", "decay", THREE_EFFECTS),
        "two_stage": _marked("`two_stage`, Cox", "two_stage", "two_stage", cox=True),
        "nts": _marked("`nts`, Weibull", "nts", "nts"),
        "mts": Wide("`mts`, 10 bootstraps", "lme_cox", "mts", "mts", (*JITTERED, "methods.mts.bootstraps=10")),
        "naive": _marked("`naive`, Weibull", "naive", "naive"),
        "locf": _marked("`locf`, Cox", "locf", "locf", cox=True),
        "oracle": _marked("`oracle`, Weibull", "oracle", None),
        "rrc": _marked("`rrc`", "rrc", "rrc", quadratic=True),
        "score": _marked("`conditional_score`", "conditional_score", None, quadratic=True),
        "cox": Wide("`cox`", "phmm_centres", "cox", "cox", ALONE),
        "steps": Wide("`cox`, an effect that starts at time 1", "phmm_centres", "cox", "steps", DELAYED),
        "parametric": Wide("`parametric`, Weibull", "phmm_centres", "parametric", "parametric", ALONE),
        "km": Wide("`km`", "phmm_centres", "km", "km", ALONE),
        "logrank": Wide("`logrank`", "phmm_centres", "logrank", "logrank", (*ALONE, "methods=[logrank]")),
        "robust": _clustered("`cox_robust`", "cox_robust", "robust"),
        "stratified": _clustered("`cox_stratified`", "cox_stratified", "stratified"),
        "gamma": _clustered("`gamma_frailty`", "gamma_frailty", "gamma"),
        "phmm": _clustered("`phmm`, random intercepts", "phmm", "intercepts"),
        "phmm-slopes": _clustered("`phmm`, with slopes", "phmm", "slopes", ()),
        "twins": Wide("`phmm`, twins", "phmm_twins", "phmm", "twins", (), PAIRS),
        "twins-wald": Wide("The same with Wald intervals", "phmm_twins", "phmm", "twins", WALD, PAIRS),
        "revival": Wide("`revival`", "revival", "revival", None, IRREGULAR),
        "imputed": Wide("`revival_imputed`, 20 imputations", "revival", "revival_imputed", None, IRREGULAR),
        "uncensored": Wide(
            "`revival_uncensored`, range estimated",
            "revival",
            "revival_uncensored",
            "revival",
            ("design.jitter=0.1", "methods={revival_uncensored: {model: {markers: {y: {range: null}}}}}"),
        ),
        "generate": _marked("`simulate`", None, "generate"),
    }.items()
}
