"""The methods by name, and the way from a file's description of one to its estimates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from jmsim.data.batch import Batch
from jmsim.errors import InputError, suggest, under
from jmsim.methods.bootstrap import Mts
from jmsim.methods.estimates import Estimates
from jmsim.methods.joint import Jm, JmLinear
from jmsim.methods.method import Method, Work
from jmsim.methods.mixed import Mixed
from jmsim.methods.two_step import Naive, Nts, Oracle, TwoStage
from jmsim.models.checks import check_model
from jmsim.models.joint import JointModel
from jmsim.numerics.memory import retain_heap
from jmsim.numerics.streams import Streams
from jmsim.spec.scenario import MethodSpec

METHODS: dict[str, type[Method]] = {
    "jm": Jm,
    "jm_linear": JmLinear,
    "two_stage": TwoStage,
    "nts": Nts,
    "mts": Mts,
    "naive": Naive,
    "oracle": Oracle,
    "mixed": Mixed,
}


@dataclass(frozen=True)
class Estimator:
    """A method with its options and the model that it fits."""

    method: Method
    model: JointModel
    parameters: tuple[str, ...]

    @classmethod
    def build(cls, label: str, spec: MethodSpec, sample: Batch, overridden: bool = False) -> Self:
        """Check it against `sample`, data like those that it will meet."""
        with under("methods", label):
            if spec.use not in METHODS:
                raise InputError(f"unknown method '{spec.use}'; {suggest(spec.use, METHODS)}")
            method = METHODS[spec.use].read(spec.options)
        with under(*(("methods", label) if overridden else ()), "model"):
            model = JointModel.build(spec.model, sample.known)
            for kind, parts, present in (
                ("markers", model.markers, sample.markers),
                ("events", model.events, sample.events),
            ):
                for name in (part.name for part in parts if part.name not in present):
                    raise InputError(f"is not in the data; {suggest(name, present)}", (kind, name))
            check_model(model, sample)
        with under("methods", label):
            return cls(method, model, tuple(parameter.name for parameter in method.parameters(model)))

    def fit(self, work: Work) -> Estimates:
        retain_heap()
        with np.errstate(all="ignore"):  # A trial step may overflow; what comes of that is a status.
            return self.method.fit(self.model, work)


def fit_data(
    spec: MethodSpec, batch: Batch, *, seed: int, level: float, label: str | None = None
) -> Estimates:
    """Fit real data."""
    estimator = Estimator.build(label or spec.use, spec, batch)
    if estimator.method.sees_truth:
        raise InputError(
            "needs the true trajectories, which only a study has; use `two_stage`",
            ("methods", label or spec.use),
        )
    streams = Streams(
        seed, [(number,) for number in range(1, batch.datasets + 1)], [batch.size] * batch.datasets
    )
    return estimator.fit(Work(batch, streams, level))
