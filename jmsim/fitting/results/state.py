"""One fit on the scales on which it was estimated: all that prediction needs, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from jmsim.fitting.model_fit import ModelFit
from jmsim.model.events.baselines.unspecified import Steps
from jmsim.model.joint import JointModel
from jmsim.numerics.arrays import Array


@dataclass(frozen=True)
class State:
    names: tuple[str, ...]  # as `JointModel.keys` gives them
    theta: Array  # (name,)
    covariance: Array
    steps: Mapping[str, Steps] = field(default_factory=dict)  # by event; their slopes are in all of theta
    # Each cluster's posterior: its effects at some nodes (effect, node, cluster), and their weights.
    clusters: tuple[Array, Array] | None = None
    centres: Mapping[str, float] = field(default_factory=dict)  # of the model's columns, as `place_centres` gave them

    @classmethod
    def of(cls, fits: Sequence[ModelFit]) -> Self:
        """From independent fits to one data set."""
        names = tuple(key for fit in fits for key in fit.model.keys)
        covariance, steps, first = np.zeros((len(names), len(names))), {}, 0
        for fit in fits:
            rows = slice(first, first := first + fit.model.size)
            covariance[rows, rows] = fit.covariance[..., 0]
            for name, baseline in fit.baselines.items():
                slopes = np.zeros((len(names), len(baseline.times)))
                if baseline.slopes is not None:  # They may be in the event's parameters only, which come first.
                    slopes[rows][: len(baseline.slopes)] = baseline.slopes
                steps[name] = replace(baseline, slopes=slopes).subdivided()
        return cls(names, np.concatenate([fit.theta[:, 0] for fit in fits]), covariance, steps)

    def rows(self, model: JointModel) -> list[int]:
        """Where the model's theta lies in this one."""
        return [self.names.index(key) for key in model.keys]

    def extended(self, model: JointModel) -> Self:
        """With zeros for what the model has and the fit left out, such as correlations between two steps."""
        new = tuple(key for key in model.keys if key not in self.names)
        steps = {
            name: replace(s, slopes=None if s.slopes is None else np.pad(s.slopes, ((0, len(new)), (0, 0))))
            for name, s in self.steps.items()
        }
        theta, covariance = np.pad(self.theta, (0, len(new))), np.pad(self.covariance, (0, len(new)))
        return replace(self, names=self.names + new, theta=theta, covariance=covariance, steps=steps)

    def to_dict(self) -> dict[str, Any]:
        def plain(steps: Steps) -> dict[str, Any]:
            return {f.name: _plain(getattr(steps, f.name)) for f in fields(steps) if getattr(steps, f.name) is not None}

        return {
            "names": list(self.names),
            "theta": _plain(self.theta),
            "covariance": _plain(self.covariance),
            "steps": {name: plain(steps) for name, steps in self.steps.items()},
            "clusters": self.clusters and [_plain(part) for part in self.clusters],
            "centres": dict(self.centres),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        steps = {name: Steps(**{key: np.array(x) for key, x in saved.items()}) for name, saved in data["steps"].items()}
        clusters = data["clusters"] and (np.array(data["clusters"][0]), np.array(data["clusters"][1]))
        theta, covariance = np.array(data["theta"]), np.array(data["covariance"])
        return cls(tuple(data["names"]), theta, covariance, steps, clusters, data.get("centres", {}))


def _plain(values: Array) -> Any:
    """JSON has no infinity, such as the log of a rate of zero, and a parameter held fixed has no variance."""
    return np.nan_to_num(values, posinf=1e300, neginf=-1e300).tolist()
