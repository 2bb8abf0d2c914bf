"""What a method is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import Field

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.markers.marker import fit_marker, with_marker_intervals
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.results.estimates import Estimates
from jmsim.methods.memory import Need, check_needs, information_matrices
from jmsim.model.component import Values
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter
from jmsim.numerics.arrays import Index, members, pick
from jmsim.numerics.streams import Streams
from jmsim.spec.fields import Block, Whole
from jmsim.spec.model.model import Model

T = TypeVar("T")

Nodes = Annotated[Whole, Field(ge=3, le=200)] | None  # a dimension; None chooses them for each data set
Ties = Literal["efron", "breslow", "grouped"]
Dispersion = Literal["estimated", "fixed"]


@dataclass
class Work:
    """A batch, and the fits to it that methods have in common."""

    batch: Batch
    streams: Streams  # one run for each data set
    level: float
    truth: tuple[JointModel, Values] | None = None  # given only to a method that `sees_truth`
    done: list[tuple[object, Any]] = field(default_factory=list)

    def take(self, datasets: Index) -> "Work":
        """The work for these data sets alone."""
        keys, truth = [self.streams.keys[dataset] for dataset in datasets], self.truth
        if truth:
            subjects = members(datasets, self.batch.size)
            truth = truth[0], {name: [pick(np.asarray(x), subjects) for x in row] for name, row in truth[1].items()}
        streams = Streams(self.streams.seed, keys, [self.batch.size] * len(keys))
        return Work(self.batch.take(datasets), streams, self.level, truth)

    def once(self, key: object, compute: Callable[[], T]) -> T:
        for known, result in self.done:
            if known == key:
                return result
        result = compute()
        self.done.append((key, result))
        return result

    def shared(self, function: Callable[..., T], model: JointModel, *options: object) -> T:
        """function(model, batch, *options), computed once for all methods."""
        return self.once((function, model, options), lambda: function(model, self.batch, *options))

    def marker_fit(self, model: JointModel, reml: bool, level: float | None) -> ModelFit:
        """The fit of the markers alone, with intervals at this level."""
        return self.once(
            (with_marker_intervals, model, reml, level),
            lambda: with_marker_intervals(self.shared(fit_marker, model, reml), self.batch, reml, level),
        )


class Method(Block):
    """An estimator. Its fields are its options, as a scenario gives them."""

    summary: ClassVar[str]
    caution: ClassVar[str | None] = None
    version: ClassVar[int] = 1  # rises whenever the same data would give other results
    sees_truth: ClassVar[bool] = False
    runs_users_code: ClassVar[bool] = False  # which can crash its process, so a study runs it in a worker
    predicts: ClassVar[bool] = True  # whether its estimates make a model for new subjects
    kinds: ClassVar[tuple[str, ...]] = ("joint",)  # of the models that it fits
    follows_markers: ClassVar[bool] = True  # false if it takes only each subject's first measurement

    def adapt(self, spec: Model) -> Model:
        """The model that the method fits when it is asked for this one."""
        return spec

    def settle(self, sample: Batch) -> Self:
        """A copy with any options filled in whose defaults depend on the data."""
        return self

    def parameters(self, model: JointModel) -> tuple[Parameter, ...]:
        """The parameters that it will report. Raises InputError if it cannot fit this model."""
        raise NotImplementedError

    def check_data(self, model: JointModel, batch: Batch) -> None:
        """Raise InputError if it cannot be run on this data set, such as one that is too large for it."""
        check_needs(self.memory(model, batch))

    def memory(self, model: JointModel, batch: Batch) -> list[Need]:
        """The arrays that grow faster than the data when it fits all these data sets together."""
        return [information_matrices(model, batch)]

    def notes(self, model: JointModel) -> tuple[str, ...]:
        """Sentences to show with its results."""
        return ()

    @property
    def compared_groups(self) -> str | None:
        """The covariate whose groups it compares as they are, whatever the model's terms; None for a regression."""
        return None

    def incomparable(self, model: JointModel) -> set[str]:
        """Names that it reports with another meaning than the model gives them."""
        return set()

    def profile_level(self, work: Work) -> float | None:
        """The level of the intervals that take the place of unreliable Wald ones; None to keep Wald's."""
        return work.level

    def cost(self, model: JointModel) -> float:
        """A rough time for a fit, in seconds per subject with ten visits. It only sizes a study's tasks."""
        raise NotImplementedError

    def fit(self, model: JointModel, work: Work) -> Estimates:
        """The estimates for every data set of `work.batch`, in the order of `parameters`."""
        raise NotImplementedError


class WithRandomEffects(Method):
    """A method that estimates variance components."""

    intervals: Literal["profile", "wald"] = "profile"

    def profile_level(self, work: Work) -> float | None:
        return work.level if self.intervals == "profile" else None


def require(model: JointModel, markers: bool = True, events: bool = True) -> None:
    if markers and not model.markers:
        raise InputError(f"needs a marker; add one to the model, or for the event alone use {method_for_events(model)}")
    if events and not model.events:
        raise InputError("needs an event; add one to the model, or use `mixed` for the marker alone")


def method_for_events(model: JointModel) -> str:
    """The name of a method that can fit these events without their markers, for an error's remedy."""
    if not any(event.baseline.unspecified for event in model.events):
        return "`parametric`"
    if any(event.terms.columns for event in model.events):
        return "`cox`"
    return "`parametric` with a baseline such as weibull" if any(e.recurrent for e in model.events) else "`km`"


def events_only(spec: Model) -> Model:
    """The model without the random effects of clusters, and without a marker that no event can depend on."""
    no_effects = {"random": None, "twins": None} if spec.cluster else {}
    events = {name: event.model_copy(update=no_effects) for name, event in spec.events.items()}
    return spec.model_copy(update={"events": events, "markers": {} if spec.revival else spec.markers})


def with_unspecified_baselines(spec: Model) -> Model:
    changes = {"form": "ph", "baseline": "unspecified", "knots": None, "bounds": None}
    return spec.model_copy(update={"events": {name: e.model_copy(update=changes) for name, e in spec.events.items()}})
