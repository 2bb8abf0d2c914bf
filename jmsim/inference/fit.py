"""The result of fitting one data set."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any

from jmsim.data.covariates import Known
from jmsim.data.reading.layout import Reading
from jmsim.fitting.results.estimates import STATUSES, USABLE
from jmsim.inference.definitions import rebuild_method, rebuild_parameters
from jmsim.inference.fingerprint import covariates_in
from jmsim.inference.output import Printable, as_json
from jmsim.methods.likelihood_scope import LikelihoodScope
from jmsim.methods.method import Method
from jmsim.methods.registry import method_version
from jmsim.model.parameters import Parameter, Role
from jmsim.release import release_in_words
from jmsim.spec.model.columns import Data
from jmsim.spec.model.model import Model

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Estimate:
    """One row of a fit's table. A value is None if the fit failed, and the SE is None on the boundary."""

    estimate: float | None
    se: float | None
    lower: float | None
    upper: float | None
    p: float | None = None  # two-sided
    against: float | None = None  # the value tested


@dataclass(frozen=True)
class Ratio:
    """An event's coefficient, exponentiated."""

    kind: str  # "hazard", "rate" or "time"
    estimate: float | None
    lower: float | None
    upper: float | None


@dataclass(frozen=True)
class Jumps:
    """An unspecified baseline hazard, where its terms are zero or at their `reference`."""

    times: tuple[float, ...]
    jumps: tuple[float, ...]


@dataclass(frozen=True)
class ClusterEffect:
    """A cluster's random effect: its posterior mean and SD, and a normal interval from them."""

    estimate: float
    sd: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Versions:
    """The versions of the code that made a fit. Release 0.2.0 and earlier recorded none."""

    jmsim: str | None = None
    method: int = 1


@dataclass(frozen=True)
class Fit(Printable):
    """A method's fit to one data set. `str(fit)` is what `jmsim fit` prints."""

    method: str  # the label in the model file
    use: str  # the method's name
    options: dict[str, Any]
    summary: str
    caution: str | None
    model: Model = field(repr=False)  # with its knots pinned
    columns: Data = field(repr=False)  # with its factors' levels pinned
    reading: Reading = field(repr=False)
    fingerprint: dict[str, str] = field(repr=False)
    status: str
    loglik: float | None
    likelihood: LikelihoodScope | None
    level: float
    parameters: dict[str, Estimate]
    covariance: list[list[float | None]] | None = field(repr=False)  # in the order of `parameters`
    baselines: dict[str, Jumps] = field(repr=False)
    diagnostics: dict[str, Any]
    estimands: dict[str, Estimate] = field(default_factory=dict)
    unreached: tuple[str, ...] = ()  # why any other estimands of the file are missing
    notes: tuple[str, ...] = ()
    clusters: dict[str, dict[str, ClusterEffect]] = field(default_factory=dict, repr=False)  # by effect and label
    state: dict[str, Any] | None = field(default=None, repr=False)  # all that prediction needs
    batch: Any = field(default=None, repr=False, compare=False)  # The data, which are never saved.
    saved_with: Versions | None = field(default=None, repr=False, compare=False)  # None unless it was read from a file.

    @cached_property
    def fitted_by(self) -> Method:
        """Its method, which describes the likelihood and the standard errors."""
        return rebuild_method(self.use, self.options)

    @cached_property
    def definitions(self) -> dict[str, Parameter]:
        """The role, owner and term of each of its `parameters`, by name."""
        return rebuild_parameters(self.parameters, self.fitted_by, self.model_to_refit or self.model, self.known)

    @property
    def model_to_refit(self) -> Model | None:
        """The model for which its method gives this fit again, or None if that cannot be told."""
        return self.fitted_by.model_to_refit(self.model, covariates_in(self.fingerprint))

    def with_role(self, *roles: Role) -> list[Parameter]:
        """The definitions of its parameters that have any of these roles."""
        return [parameter for parameter in self.definitions.values() if parameter.role in roles]

    @property
    def known(self) -> Known:
        """The covariates that its model may use, with the levels of factors."""
        names = set(self.model.covariates)
        varying = frozenset(names.intersection(self.columns.varying))
        for marker in self.model.markers.values():
            names.update(*(part.names for part in (marker.offset, marker.trials, marker.limit) if part))
        return Known({name: self.reading.levels.get(name) for name in sorted(names - {"t"})}, varying)

    @property
    def versions(self) -> Versions:
        return self.saved_with or Versions(version("jmsim"), method_version(self.use))

    @property
    def outdated(self) -> str | None:
        """A sentence, if its method has been corrected since it was saved."""
        if self.versions.method >= method_version(self.use):
            return None
        origin = release_in_words(filter(None, [self.versions.jmsim]))
        return f"The fit by {self.method} comes from {origin}, and this method has since been corrected."

    @property
    def ok(self) -> bool:
        """Whether there are estimates, as there are on the boundary too."""
        return self.status in USABLE

    @property
    def message(self) -> str:
        """The status in words."""
        if self.status == "error":
            return str(self.diagnostics.get("message"))
        if self.status == "boundary" and self.fitted_by.boundary_meaning:
            return self.fitted_by.boundary_meaning
        parameter = self.diagnostics.get("unidentified")
        return STATUSES[self.status] + (f" ({parameter})" if parameter and self.status == "unidentified" else "")

    @property
    def aic(self) -> float | None:
        """Akaike's (1974) criterion, 2 k - 2 log L, where `likelihood` gives k."""
        return self._criterion(2.0)

    @property
    def bic(self) -> float | None:
        """Schwarz's (1978) criterion, k log n - 2 log L. For a partial likelihood, n is the number of events."""
        return self._criterion(math.log(self.likelihood.size)) if self.likelihood else None

    def _criterion(self, penalty: float) -> float | None:
        if self.loglik is None or self.likelihood is None or self.likelihood.kind == "working":
            return None
        return penalty * self.likelihood.parameters - 2 * self.loglik

    @property
    def ratios(self) -> dict[str, Ratio]:
        """The exponential of each event's coefficients but its intercept, by name."""
        ratios = {}
        for parameter in self.with_role(Role.COEFFICIENT):
            if (event := self.model.events.get(parameter.owner)) and parameter.term != "Intercept":
                kind = "time" if event.form == "aft" else "rate" if event.recurrent else "hazard"
                ratios[parameter.name] = exponentiated(kind, self.parameters[parameter.name])
        return ratios

    def to_dict(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "status": self.status,
            "message": self.message,
            "jmsim_version": self.versions.jmsim,
            "loglik": self.loglik,
            "aic": self.aic,
            "bic": self.bic,
            "likelihood": self.likelihood and asdict(self.likelihood),
            "level": self.level,
            "parameters": {name: asdict(parameter) for name, parameter in self.parameters.items()},
            "estimands": {name: asdict(estimand) for name, estimand in self.estimands.items()},
            "unreached": self.unreached,
            "ratios": {name: asdict(ratio) for name, ratio in self.ratios.items()},
            "method": {
                "label": self.method,
                "use": self.use,
                "version": self.versions.method,
                "options": self.options,
                "summary": self.summary,
            },
            "caution": self.caution,
            "notes": self.notes,
            "diagnostics": self.diagnostics,
            "model": self.model.model_dump(mode="json", exclude_none=True),
            "columns": self.columns.model_dump(mode="json", exclude_none=True),
            "data": {key: value for key, value in vars(self.reading).items() if key not in ("ids", "known_from")},
            "fingerprint": self.fingerprint,
            "covariance": self.covariance,
            "baselines": {name: asdict(jumps) for name, jumps in self.baselines.items()},
            "clusters": {
                name: {label: asdict(effect) for label, effect in effects.items()}
                for name, effects in self.clusters.items()
            },
            "state": self.state,
        }

    def to_json(self) -> str:
        return as_json(self.to_dict())


class Fits(Printable, dict[str, Fit]):
    """Several methods' fits to one table, by label. `str` sets them side by side."""

    def to_dict(self) -> dict[str, Any]:
        fits = {label: fit.to_dict() for label, fit in self.items()}
        return {"format_version": FORMAT_VERSION, "fits": fits} if len(fits) > 1 else fits.popitem()[1]

    def to_json(self) -> str:
        return as_json(self.to_dict())


def exponentiated(kind: str, parameter: Estimate) -> Ratio:
    """The exponentials of an estimate and its limits, or None for one that would overflow."""
    values = parameter.estimate, parameter.lower, parameter.upper
    return Ratio(kind, *(math.exp(x) if x is not None and x < 700 else None for x in values))
