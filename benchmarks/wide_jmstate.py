"""jmstate as a peer of the wide table: `python -m benchmarks.wide_jmstate JOB DATA.csv CAP [DATA.csv CAP]...`.

It answers as wide.R does, and `version` prints the versions. It imports nothing of jmsim's, so that it can run in
another environment.
"""

import json
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from benchmarks.process import MISSING_PACKAGE, OutOfTime, cpu_limit

try:
    import numpy as np
    import torch
    from jmstate import MultiStateJointModel
    from jmstate.functions.base_hazards import Exponential, Weibull
    from jmstate.types import ModelData, ModelDesign, ModelParameters, PrecisionParameters
    from torch import Tensor
    from torch.nn.functional import pad
except ModuleNotFoundError:
    print("jmstate", end="")
    sys.exit(MISSING_PACKAGE)

# From times (subject, time) and a subject's own parameters (chain, subject, parameter) to (chain, subject, time, value)
Path = Callable[[Tensor, Tensor], Tensor]
AT_RISK = 0  # The other states are the codes of `status`. A recurrence leads back to this one.


def line(t: Tensor, own: Tensor) -> Tensor:
    return (own[..., 0:1] + own[..., 1:2] * t)[..., None]


def parabola(t: Tensor, own: Tensor) -> Tensor:
    """Time is in units of five, which suits one step size to all three coefficients."""
    u = t / 5
    return (own[..., 0:1] + (own[..., 1:2] + own[..., 2:3] * u) * u)[..., None]


def two_lines(t: Tensor, own: Tensor) -> Tensor:
    return torch.cat([line(t, own), line(t, own[..., 2:])], -1)


def decay(t: Tensor, own: Tensor) -> Tensor:
    fast, slow = own[..., 0:1] - own[..., 3:4] * t, own[..., 1:2] - own[..., 2:3] * t
    return torch.logaddexp(fast, slow)[..., None] / np.log(10)


def frail_line(t: Tensor, own: Tensor) -> Tensor:
    """Every term has a free coefficient, so the frailty is identified by sharing the marker's."""
    return line(t, own) + own[..., 2, None, None]


def line_and_frailty(t: Tensor, own: Tensor) -> Tensor:
    return torch.cat(torch.broadcast_tensors(line(t, own), own[..., 2, None, None]), -1)


def shifted(fixed: Tensor, x: Tensor, b: Tensor) -> Tensor:
    """Random effects add to the first parameters; either may outnumber the other."""
    extra = len(fixed) - b.shape[-1]
    return (pad(fixed, (0, -extra)) if extra < 0 else fixed) + (pad(b, (0, extra)) if extra > 0 else b)


def slope_by_arm(fixed: Tensor, x: Tensor, b: Tensor) -> Tensor:
    return b + torch.stack([fixed[0].expand(len(x)), fixed[1] + fixed[2] * x[:, 0]], -1)


@dataclass(frozen=True)
class Hazard:
    link: Path
    terms: int = 1  # that the link returns
    covariates: bool = True
    weibull: bool = True


@dataclass(frozen=True)
class Job:
    path: Path
    start: tuple[float, ...]  # of the fixed effects
    effects: int
    hazards: dict[int, Hazard]  # by the state that they lead to
    covariates: tuple[str, ...] = ("arm",)
    markers: tuple[str, ...] = ("z",)
    own: Callable[[Tensor, Tensor, Tensor], Tensor] = shifted


JOBS = {
    "joint": Job(line, (0, 0, 0), 2, {1: Hazard(line)}, ("arm", "age"), own=slope_by_arm),
    "quadratic": Job(parabola, (0, 0, 0), 3, {1: Hazard(parabola)}),
    "competing": Job(line, (0, 0), 2, {1: Hazard(line), 2: Hazard(line, covariates=False, weibull=False)}),
    "markers": Job(two_lines, (0, 0, 0, 0), 4, {1: Hazard(two_lines, 2, False)}, (), ("z", "lesions")),
    "recurrent": Job(line, (0, 0), 3, {AT_RISK: Hazard(frail_line), 1: Hazard(line_and_frailty, 2, False)}),
    "joint_decay": Job(decay, (12, 7, 1, 25), 3, {1: Hazard(decay, covariates=False)}, ()),
}


def arranged(job: Job, table: np.ndarray) -> ModelData:
    """A row for each subject, padded with NaN."""
    _, first, subject = np.unique(table["id"], return_index=True, return_inverse=True)
    ends, visit = table[first], np.arange(len(table)) - first[subject]
    values = np.full((len(ends), visit.max() + 1, 1 + len(job.markers)), np.nan)
    values[subject, visit] = np.column_stack([table[name] for name in ("t", *job.markers)])
    x = np.zeros((len(ends), len(job.covariates)))
    for column, name in enumerate(job.covariates):
        x[:, column] = (ends[name] - ends[name].mean()) / ends[name].std() if name == "age" else ends[name]
    histories = [[(0.0, AT_RISK)] for _ in ends]
    if AT_RISK in job.hazards:
        for row in np.flatnonzero(table["relapse"] == 1):
            histories[subject[row]].append((float(np.float32(table["t"][row])), AT_RISK))
    last = ends["time"].astype(np.float32)
    for who in np.flatnonzero(ends["status"]):
        histories[who].append((float(last[who]), int(ends["status"][who])))
    x, values = (torch.tensor(array, dtype=torch.float32) for array in (x, values))
    return ModelData(x, values[..., 0], values[..., 1:], histories, torch.tensor(last)[:, None])


def fitted(job: Job, data: ModelData, draws: int = 500, **options: Any) -> MultiStateJointModel:
    """At jmstate's defaults and its manual's step size. One importance draw spares it the log-likelihood."""
    hazards = {(AT_RISK, state): hazard for state, hazard in job.hazards.items()}
    rate = max(1, sum(len(history) - 1 for history in data.trajectories)) / float(data.c.sum()) / len(hazards)
    parameters = ModelParameters(
        torch.tensor(job.start, dtype=torch.float32),
        PrecisionParameters.from_covariance(torch.eye(job.effects), "full"),
        PrecisionParameters.from_covariance(torch.eye(len(job.markers)), "diag"),
        {
            key: Weibull(rate, 1.0, clock_type="absolute") if h.weibull else Exponential(rate)
            for key, h in hazards.items()
        },
        {key: torch.zeros(h.terms) for key, h in hazards.items()},
        {key: torch.zeros(len(job.covariates)) for key, h in hazards.items() if h.covariates},
    )
    design = ModelDesign(job.own, job.path, {key: h.link for key, h in hazards.items()})
    optimizer = torch.optim.Adam(parameters.parameters(), lr=0.1)
    model = MultiStateJointModel(design, parameters, optimizer, verbose=False, **options)
    return model.fit(data).compute_summary(n_posterior_samples=draws, n_importance_samples=1)


def timing(job: Job, sets: list[ModelData], cap: float) -> dict[str, Any] | None:
    """The first fit that has standard errors."""
    for data in sets:
        start = time.process_time()
        try:
            with cpu_limit(cap):
                usable = fitted(job, data).stderr.isfinite().all()
        except OutOfTime:
            return {"name": "jmstate", "seconds": cap, "over": True}
        except (RuntimeError, ValueError):
            continue
        if usable:
            return {"name": "jmstate", "seconds": time.process_time() - start, "over": False}
    return None


def read(job: Job, file: str) -> list[ModelData]:
    table = np.genfromtxt(file, delimiter=",", names=True)
    return [arranged(job, table[table["replicate"] == number]) for number in np.unique(table["replicate"])]


def main(name: str, *arguments: str) -> None:
    if name == "version":
        print(f"jmstate {version('jmstate')}, torch {version('torch')}", end="")
        return
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.manual_seed(1)
    job, found = JOBS[name], None
    fitted(job, read(job, arguments[0])[0], draws=10, max_iter=2, n_warmup=20)  # PyTorch imports much on first use.
    for file, cap in zip(arguments[::2], map(float, arguments[1::2]), strict=True):
        if not (found and found["over"] and found["seconds"] >= cap):  # Once stopped, it would be again.
            found = timing(job, read(job, file), cap)
        print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
