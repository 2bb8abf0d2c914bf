"""What acts in the generating model and is left out of a method's, and which coefficients absorb it."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from jmsim.data.covariates import Known
from jmsim.formula.expression import Expression
from jmsim.formula.factors import LAGGED, Association
from jmsim.formula.formula import Formula
from jmsim.generate.population import Population
from jmsim.methods.registry import Estimator
from jmsim.model.columns.column import Column, Knots, Scope
from jmsim.model.columns.design_matrix import columns, event_columns
from jmsim.model.columns.factors import Level
from jmsim.spec.design.covariates import NormalCovariate
from jmsim.spec.model.model import Model


@dataclass(frozen=True)
class Coefficient:
    """A column of a linear predictor."""

    name: str
    owner: str  # the marker, event or model of missed visits whose predictor it is in
    column: Column

    @property
    def covariates(self) -> frozenset[str]:
        """The covariates in its column, with `t` if the column involves time."""
        return self.column.covariates

    @property
    def variables(self) -> frozenset[str]:
        """Its covariates, and any marker that it follows."""
        association = self.column.association
        return self.covariates | {association.marker} if association else self.covariates

    @property
    def factors(self) -> frozenset[object]:
        return frozenset(filter(None, (*self.column.time_constant, *self.column.varying, self.column.association)))

    @property
    def meaning(self) -> object:
        """A key that is equal for the same column of the same predictor, whatever the order of its factors."""
        return self.owner, self.factors

    @property
    def has_level(self) -> bool:
        return any(isinstance(factor, Level) for factor in self.factors)


@dataclass(frozen=True)
class Pathway:
    """One way in which some variables act on a linear predictor that the method's model does not allow for."""

    term: Coefficient  # by which it enters the predictor
    variables: frozenset[str]
    coefficient: str  # of the generating model; there is no such pathway when it is zero

    def alters(self, fitted: Coefficient) -> bool:
        """Whether the fitted coefficient absorbs some of it.

        So `arm` does for `arm:sex`, or for a marker that depends on arm; an intercept does for anything; and
        `t:arm` does for `t`.
        """
        return fitted.variables <= self.variables or self.term.factors < fitted.factors


@dataclass(frozen=True)
class Cause:
    """A part of a marker's true trajectory."""

    variables: frozenset[str]
    coefficient: str | None = None  # None for a random effect or a curve, which no one coefficient removes
    varies: bool = True  # whether it changes in time


@dataclass(frozen=True)
class Omissions:
    """A method's model beside the one that generates its data. A term whose truth is zero is not omitted."""

    estimator: Estimator
    generating: Model
    population: Population
    known: Known

    @cached_property
    def generated(self) -> dict[str, Coefficient]:
        return _coefficients(self.generating, self.known, self.population.knots)

    @cached_property
    def true(self) -> dict[str, Coefficient]:
        """The generating model's coefficients that are not zero."""
        return {name: c for name, c in self.generated.items() if self.population.truth.get(name)}

    @cached_property
    def fitted(self) -> dict[str, Coefficient]:
        spec, method = self.estimator.spec, self.estimator.method
        if method.compared_groups:
            terms = Formula.parse(Expression.named(method.compared_groups).source)
            events = {name: event.model_copy(update={"terms": terms}) for name, event in spec.events.items()}
            spec = spec.model_copy(update={"events": events})
        return _coefficients(spec, self.known, self.estimator.knots)

    @cached_property
    def terms(self) -> list[Coefficient]:
        """The true terms that the method lacks, and that its baselines do not take the place of."""
        absorbed = {name: event.absorbed for name, event in self.estimator.spec.events.items()}
        lacking = (c for c in self.true.values() if c.meaning not in self._fitted_meanings)
        return [c for c in lacking if not (c.owner in absorbed and c.variables <= absorbed[c.owner])]

    @cached_property
    def _fitted_meanings(self) -> set[object]:
        return {c.meaning for c in self.fitted.values()}

    @cached_property
    def pathways(self) -> list[Pathway]:
        omitted = [pathway for term in self.terms for pathway in self._of_omitted(term, self._held(term.owner))]
        kept = [term for term in self.true.values() if term.meaning in self._fitted_meanings]
        return omitted + [pathway for term in kept for pathway in self._of_kept(term)]

    def recoded(self) -> set[str]:
        """The fitted coefficients of factors whose levels have columns that they lack in the generating model.

        With `0 + drug + sex` as the truth, `sex[M]` is a difference. In `0 + sex + drug` it is a mean, because the
        column `sex[F]` has taken the place of a true one.
        """
        generated, incomplete = {c.meaning for c in self.generated.values()}, {term.owner for term in self.terms}
        new = (c for c in self.fitted.values() if c.meaning not in generated and c.owner in incomplete and c.has_level)
        terms = {(c.owner, c.variables) for c in new}
        return {name for name, c in self.fitted.items() if c.has_level and (c.owner, c.variables) in terms}

    def altering(self, name: str) -> list[Pathway]:
        """The pathways that make a fitted coefficient mean something other than the true one of its name."""
        fitted = self.fitted[name]
        return [pathway for pathway in self.pathways if pathway.term.owner == fitted.owner and pathway.alters(fitted)]

    def follows_a_marker(self, owner: str) -> bool:
        return any(c.owner == owner and c.column.association for c in self.fitted.values())

    def through_other_events(self, name: str) -> list[Pathway]:
        """The pathways by which a coefficient's variables act on other events, and so select its risk sets."""
        fitted, events = self.fitted[name], self.generating.events
        if fitted.owner not in events or self.follows_a_marker(fitted.owner):
            return []
        others = (term for term in self.true.values() if term.owner in events and term.owner != fitted.owner)
        return [p for term in others for p in self._of_omitted(term, ()) if fitted.variables <= p.variables]

    def _held(self, owner: str) -> set[str | Association]:
        """The covariates and associations that the method adjusts for, so that nothing acts unseen through them."""
        adjusted = [c for c in self.fitted.values() if c.owner == owner]
        associations = {c.column.association for c in adjusted if c.column.association}
        return {*associations, *(name for c in adjusted for name in c.covariates)}

    def _of_omitted(self, term: Coefficient, held: Collection[str | Association]) -> Iterator[Pathway]:
        """The pathways of a true term that the method lacks: its variables, and the causes of any marker in it."""
        yield Pathway(term, term.variables | self._with_ancestors(term.covariates, held), term.name)
        if (association := term.column.association) and association not in held:
            yield from (self._through(term, cause, held) for cause in self._causes(association))

    def _of_kept(self, term: Coefficient) -> Iterator[Pathway]:
        """The pathways of an association that the method has, but that follows less or more than the true one does."""
        if not (association := term.column.association):
            return
        if not self.estimator.method.follows_markers:  # The first measurement holds no later change.
            causes = [cause for cause in self._causes(association) if cause.varies]
        elif association.kind in LAGGED:
            causes = []
        else:  # Random effects take up whatever the marker's fixed part leaves out.
            causes = [Cause(c.covariates, c.name) for c in self.terms if c.owner == association.marker]
        yield from (self._through(term, cause, self._held(term.owner)) for cause in causes)

    def _through(self, term: Coefficient, cause: Cause, held: Collection[str | Association]) -> Pathway:
        variables = self._with_ancestors(term.covariates | cause.variables, held)
        return Pathway(term, variables, cause.coefficient or term.name)

    def _causes(self, association: Association) -> list[Cause]:
        """The parts of the marker's true trajectory that the association depends on."""
        marker = self.generating.markers.get(association.marker)
        if marker is None:
            return []
        if marker.curve:
            return [Cause(marker.covariates | {"t"})] if association.kind in LAGGED else []
        scope = Scope(self.known, self.population.knots, owner=association.marker)
        random = (Coefficient("", "", c) for c in columns(marker.random, scope))
        causes = [Cause(c.covariates, None, bool(c.column.varying)) for c in random]
        if association.kind in LAGGED:
            fixed = (c for c in self.true.values() if c.owner == association.marker)
            causes += [Cause(c.covariates, c.name, bool(c.column.varying)) for c in fixed]
        return [cause for cause in causes if association.kind != "slope" or "t" in cause.variables]

    def _with_ancestors(self, covariates: frozenset[str], held: Collection[str | Association]) -> frozenset[str]:
        """The covariates, with those on which their means depend. The design draws those first."""
        ancestry = set(covariates)
        for name, covariate in reversed(self.population.design.covariates.items()):
            if name in ancestry and name not in held and isinstance(covariate, NormalCovariate):
                ancestry |= covariate.mean.names
        return frozenset(ancestry)


def _coefficients(model: Model, known: Known, knots: Knots) -> dict[str, Coefficient]:
    """The coefficients of every linear predictor. An event's intercept belongs to its baseline, so is left out."""
    coefficients: list[Coefficient] = []

    def add(owner: str, prefix: str, predictor: Iterable[Column]) -> None:
        coefficients.extend(Coefficient(f"{prefix}.{column.name}", owner, column) for column in predictor)

    for name, marker in model.markers.items():
        scope = Scope(known.including([name, *marker.local_names]), knots, owner=name)
        if mean := marker.fixed or marker.revival:
            add(name, f"{name}.coef", columns(mean, scope))
        if marker.missing:
            add(f"{name}.missing", f"{name}.missing", columns(marker.missing, scope))
    for name, event in model.events.items():
        add(name, f"{name}.coef", event_columns(event, Scope(known, knots, owner=name)))
    return {coefficient.name: coefficient for coefficient in coefficients}
