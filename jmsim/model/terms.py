"""A linear predictor whose terms may follow markers through time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from jmsim.data.covariates import Covariates
from jmsim.formula.factors import Association
from jmsim.model.associations import Feature, feature
from jmsim.model.columns.column import Column
from jmsim.model.component import Effect, Values
from jmsim.model.markers.marker import MarkerModel
from jmsim.numerics.arrays import Array
from jmsim.numerics.autodiff.expansion import Expansion
from jmsim.numerics.autodiff.jet import ONE

_UNIT = Expansion(ONE)


@dataclass(frozen=True)
class Terms:
    columns: tuple[Column, ...]
    features: Mapping[Association, Feature]

    @classmethod
    def of(cls, columns: Sequence[Column], markers: Mapping[str, MarkerModel], frailties: Sequence[Effect]) -> Self:
        terms = dict.fromkeys(column.association for column in columns if column.association)
        return cls(tuple(columns), {term: feature(term, markers, frailties) for term in terms})

    @property
    def time_constant(self) -> bool:
        """Whether every term is constant in time."""
        return not any(c.varying for c in self.columns) and all(
            f.trajectory.time_constant for f in self.features.values()
        )

    @property
    def stepwise(self) -> bool:
        """Whether every term is constant between its breaks."""
        return all(c.stepwise for c in self.columns) and all(f.trajectory.stepwise for f in self.features.values())

    @property
    def effects(self) -> tuple[Effect, ...]:
        """Those that it uses bare."""
        return tuple(effect for feature in self.features.values() for effect in feature.effects)

    @property
    def bulk(self) -> int:
        """Roughly the room that they take at one time, beside that of plain terms. An area has points of its own."""
        return 4 if any(term.kind == "area" for term in self.features) else 1

    def without(self, owners: set[str]) -> Self:
        """Less the associations with these markers or frailties."""
        features = {term: feature for term, feature in self.features.items() if term.marker not in owners}
        kept = tuple(c for c in self.columns if c.association is None or c.association in features)
        return replace(self, columns=kept, features=features)

    def keeping(self, effects: set[Effect]) -> Self:
        """With no other bare effects than these."""
        features = {t: f if set(f.effects) <= effects else Feature(f.trajectory) for t, f in self.features.items()}
        return replace(self, features=features)

    def breaks(self, covariates: Covariates) -> list[Array]:
        of_columns = [t for column in self.columns for t in column.breaks(covariates)]
        return of_columns + [t for feature in self.features.values() for t in feature.trajectory.breaks(covariates)]

    def each(self, t: Array, covariates: Covariates) -> Callable[[Values], list[Expansion]]:
        """Each column at times (point, 1, subject)."""
        parts = [(column, column.weight(covariates), column.shape(t, covariates)) for column in self.columns]
        paths = {term: feature.trajectory.bind(t, covariates) for term, feature in self.features.items()}

        def evaluate(values: Values) -> list[Expansion]:
            values_of_paths = {term: path(self.features[term].coefficients(values)) for term, path in paths.items()}
            return [
                column.multiply(_association(column, values_of_paths, t).scaled(weight), shape)
                for column, weight, shape in parts
            ]

        return evaluate


def _association(column: Column, paths: Mapping[Association, Expansion], t: Array) -> Expansion:
    if not column.association:
        return _UNIT
    path = paths[column.association]
    if not column.association_centre:
        return path
    if column.association.kind == "area":  # The area under a constant is that constant times t.
        return path + Expansion(terms={"area of the centre": (-column.association_centre, t)})
    return path.less(column.association_centre)
