"""The keys at the top of a file."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from jmsim.errors import Key, suggest
from jmsim.spec.design.design import Design
from jmsim.spec.fields import Block, Flag, Invalid, Number, Text, Whole
from jmsim.spec.model.columns import Data
from jmsim.spec.model.model import Model
from jmsim.spec.sources.subject_data import withheld
from jmsim.spec.study.departures import Departures
from jmsim.spec.study.estimands import Estimands
from jmsim.spec.study.prediction import Prediction

MAX_REPLICATES = 10_000_000


class File(Block):
    """The top level of a scenario or model file."""

    name: Text | None = None
    seed: Annotated[Whole, Field(ge=0)] = 1
    replicates: Annotated[Whole, Field(ge=1, le=MAX_REPLICATES)] = 1000
    level: Annotated[Number, Field(gt=0, lt=1)] = 0.95
    independent_cells: Flag = False
    data: Data = Field(default_factory=Data)
    model: Model
    generate: dict[str, Any] | None = None
    departures: Departures = Field(default_factory=Departures)
    truth: dict[str, Any] | None = None
    design: Design | None = None
    methods: Any = None
    estimands: Estimands = Field(default_factory=dict)
    prediction: Prediction | None = None
    vary: Any = None

    @classmethod
    def may_quote(cls, key: Key, value: Any) -> bool:
        return bool(withheld(key, value) == value)

    @model_validator(mode="before")
    @classmethod
    def _misplaced_keys(cls, value: Any) -> Any:
        for name, block in ("design", Design), ("model", Model):
            if misplaced := [key for key in block.model_fields if isinstance(value, dict) and key in value]:
                raise Invalid(f"belongs under `{name}`; did you mean '{name}.{misplaced[0]}'?", misplaced[0])
        return value

    @model_validator(mode="after")
    def _knots_are_used(self) -> Self:
        """Refuse knots that nothing uses. A method's model is exempt, as it may inherit knots for a dropped spline."""
        known = self.model.knot_names
        if unused := [name for name in self.model.knots if name not in known]:
            problem = f"names no spline, event or factor(); {suggest(unused[0], known)}"
            raise Invalid(problem, "model", "knots", unused[0])
        return self
