"""What a method is, and what it is given."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
from pydantic import AfterValidator, Field

from jmsim.data.batch import Batch
from jmsim.errors import InputError
from jmsim.fitting.markers.marker import fit_marker, with_marker_intervals
from jmsim.fitting.model_fit import ModelFit
from jmsim.fitting.results.estimates import Estimates
from jmsim.methods.likelihood_scope import DataUsed, LikelihoodKind, LikelihoodScope
from jmsim.methods.memory import Need, check_needs, information_matrices
from jmsim.model.component import Values
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, Role
from jmsim.numerics.arrays import Index, members, pick
from jmsim.numerics.streams import Streams
from jmsim.spec.fields import Block, Invalid, Whole
from jmsim.spec.model.event import Event
from jmsim.spec.model.marker import Marker
from jmsim.spec.model.model import Model

T = TypeVar("T")


def _not_two(nodes: int) -> int:
    if nodes == 2:
        raise Invalid("must be 1, for Laplace's approximation, or 3 or more")
    return nodes


Nodes = Annotated[Whole, Field(ge=1, le=200), AfterValidator(_not_two)] | None  # a dimension; None chooses them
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
    """An estimator. Its fields are its options, as a scenario gives them.

    A new method defines `summary`, `parameters`, `cost` and `fit`, and is listed in `METHODS`. The other members
    describe it to the rest of the package, and their defaults suit maximum likelihood for the model as it is written.
    """

    summary: ClassVar[str]
    caution: ClassVar[str | None] = None
    version: ClassVar[int] = 1  # rises whenever the same data would give other results
    sees_truth: ClassVar[bool] = False
    runs_users_code: ClassVar[bool] = False  # which can crash its process, so a study runs it in a worker
    predicts: ClassVar[bool] = True  # whether its estimates make a model for new subjects
    kinds: ClassVar[tuple[str, ...]] = ("joint",)  # of the models that it fits
    follows_markers: ClassVar[bool] = True  # false if it takes only each subject's first measurement
    biased_under_null: ClassVar[bool] = False  # if so, its tests do not keep their level
    uses_event_model: ClassVar[bool] = True  # false if it ignores the events' forms, baselines and terms
    # The end of the sentence "Subjects with no measurement of a marker ...", if its results need one.
    unmeasured_subjects: ClassVar[str | None] = None
    boundary_meaning: ClassVar[str | None] = None  # of the status `boundary`, if not that a variance is zero

    # What it fits

    @classmethod
    def fits_kind(cls, kind: str) -> bool:
        """Whether it can fit a model of this kind."""
        return kind in cls.kinds

    @property
    def grouping_covariate(self) -> str | None:
        """A covariate that it groups subjects by, which must be read from a table although no formula may use it."""
        return None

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

    # Its likelihood and standard errors

    @property
    def robust_errors(self) -> bool:
        """Whether its standard errors are a sandwich around a likelihood that they do not assume to be right."""
        return False

    @property
    def tie_rule(self) -> str:
        """Its rule for tied event times, unless the data are on a grid and it groups them."""
        return "efron"

    def likelihood_scope(self, spec: Model, parameters: Sequence[Parameter], used: DataUsed) -> LikelihoodScope:
        """What its log-likelihood is of and counts. This is asked only of a fit that has one."""
        outcomes = self.likelihood_outcomes(spec, parameters)
        kind = self.likelihood_kind(spec, outcomes, used)
        size = sum(used.events[name] for name in outcomes) if kind == "partial" else used.subjects
        free = [p for p in parameters if p.role is not Role.SHARE and p.owner in ("", *outcomes)]
        return LikelihoodScope(kind, outcomes, len(free), size)

    def likelihood_outcomes(self, spec: Model, parameters: Sequence[Parameter]) -> tuple[str, ...]:
        """The markers and events that its likelihood is of: by default, those of which it reports a parameter."""
        owners = {parameter.owner for parameter in parameters}
        return tuple(name for name in (*spec.markers, *spec.events) if name in owners)

    def likelihood_kind(self, spec: Model, outcomes: Collection[str], used: DataUsed) -> LikelihoodKind:
        """An unspecified baseline cancels to leave a partial likelihood, unless there are random effects or groups."""
        events = [event for name, event in spec.events.items() if name in outcomes]
        if not any(event.baseline == "unspecified" for event in events):
            return "full"
        random_effects = any(name in spec.markers for name in outcomes) or any(event.random for event in events)
        return "nonparametric" if random_effects or used.grouped_times else "partial"

    # How its model is saved and worded

    def model_to_save(self, adapted: Model, written: Model) -> Model:
        """The `adapted` model as a model file would state it, where `cluster` alone implies a random intercept."""
        events = dict(adapted.events)
        for name, event in adapted.events.items():
            if event.cluster and not (event.random or event.twins):
                # Only `twins` lets two events have a follow-up each.
                as_twins = {"twins": written.twins, "strata": written.events[name].strata}
                unclustered = {"cluster": None, "entry_selects": None}
                events[name] = event.model_copy(update=as_twins if written.separate else unclustered)
        return adapted.model_copy(update={"events": events})

    def model_to_refit(self, saved: Model, covariates: Collection[str]) -> Model | None:
        """A model that gives the saved fit again, or None if that cannot be told. `covariates` are all those read."""
        return saved

    def frailty_in_words(self, event: Event) -> str | None:
        """A clause on the event's random effects, if they are not the normal ones of its `random` formula."""
        return None

    # What the default method of a kind of model says for all fits of such a model

    @classmethod
    def marker_in_words(cls, marker: Marker) -> str | None:
        """A description of the marker, if it is not a mixed model."""
        return None

    @classmethod
    def hazard_in_words(cls, event: Event) -> str | None:
        """A description of the event's hazard, if it is not a baseline with terms."""
        return None

    @classmethod
    def pilot_methods(cls, spec: Model) -> list[str]:
        """The methods that a scenario lists when it is written from a fit of this model."""
        raise NotImplementedError


class WithRandomEffects(Method):
    """A method that estimates variance components."""

    intervals: Literal["profile", "wald"] = "profile"

    def profile_level(self, work: Work) -> float | None:
        return work.level if self.intervals == "profile" else None


def laplace_note(nodes: int | None) -> tuple[str, ...]:
    return ("With `nodes: 1` the likelihood is Laplace's approximation, which can bias estimates.",) * (nodes == 1)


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


def linearises(spec: Model) -> bool:
    """Whether linearising would change any of the model's markers."""
    return any(marker.curve or marker.family != "gaussian" for marker in spec.markers.values())


def events_only(spec: Model) -> Model:
    """The model without the random effects of clusters, and without a marker that no event can depend on."""
    no_effects = {"random": None, "twins": None} if spec.cluster else {}
    events = {name: event.model_copy(update=no_effects) for name, event in spec.events.items()}
    return spec.model_copy(update={"events": events, "markers": {} if spec.revival else spec.markers})


def with_unspecified_baselines(spec: Model) -> Model:
    changes = {"form": "ph", "baseline": "unspecified", "knots": None, "bounds": None}
    return spec.model_copy(update={"events": {name: e.model_copy(update=changes) for name, e in spec.events.items()}})
