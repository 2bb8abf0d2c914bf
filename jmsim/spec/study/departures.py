"""The `departures` block: ways in which the data differ from what any method assumes."""

from typing import Annotated, Literal

from pydantic import Field

from jmsim.errors import InputError, suggest, under
from jmsim.formula.levels import Known
from jmsim.spec.design.design import Design
from jmsim.spec.fields import Block, ExpressionField, Number, Positive, tagged
from jmsim.spec.model.model import Model


class NormalShape(Block):
    type: Literal["normal"] = "normal"


class SkewedShape(Block):
    """A gamma distribution, mirrored if the skewness is negative."""

    type: Literal["skewed"] = "skewed"
    skewness: Annotated[Number, Field(ge=-20, le=20)] = 2.0


class HeavyTailedShape(Block):
    type: Literal["t"] = "t"
    df: Annotated[Number, Field(gt=2)] = 4.0


class MixtureShape(Block):
    """A mixture of two normal distributions. The second is described in SDs of the first."""

    type: Literal["mixture"] = "mixture"
    share: Annotated[Number, Field(gt=0, lt=1)] = 0.5
    shift: Annotated[Number, Field(ge=-1000, le=1000)] = 4.0
    scale: Annotated[Positive, Field(le=1000)] = 1.0


Shape = Annotated[
    NormalShape | SkewedShape | HeavyTailedShape | MixtureShape,
    tagged(NormalShape, SkewedShape, HeavyTailedShape, MixtureShape),
]


class Serial(Block):
    range: Positive  # the gap in time at which the correlation has fallen by a factor of e
    share: Annotated[Number, Field(gt=0, le=1)] = 1.0  # of the variance; the rest is independent


class MarkerDepartures(Block):
    errors: Shape = NormalShape()
    serial: Serial | None = None
    spread: ExpressionField | None = None  # to which the errors' SD is proportional
    attendance: ExpressionField | None = None  # the chance that a planned visit after the first is made

    @property
    def noisy(self) -> bool:
        """Whether the errors are other than the model's."""
        return self.errors != NormalShape() or bool(self.serial or self.spread)


class Departures(Block):
    effects: Shape = NormalShape()
    markers: dict[str, MarkerDepartures] = Field(default_factory=dict)

    def canonical(self) -> dict[str, object]:
        """The departures as plain data; empty if there are none, so that saying so changes no cell's id."""
        markers = {n: m.model_dump(mode="json") for n, m in self.markers.items() if m != MarkerDepartures()}
        effects = self.effects.model_dump(mode="json")
        return {"effects": effects, "markers": markers} if markers or self.effects != NormalShape() else {}

    def check(self, model: Model, design: Design) -> None:
        if self.canonical() and (design.clustered or model.revival):
            raise InputError("are not available with clusters, twins or a revival marker; remove them")
        fixed = {name: levels for name, levels in design.known.items() if name not in design.varying}
        for name, departures in self.markers.items():
            with under("markers", name):
                if name not in model.markers:
                    raise InputError(f"names no marker; {suggest(name, model.markers)}")
                if departures.noisy and model.markers[name].family != "gaussian":
                    raise InputError("only a gaussian marker has errors to change; keep only `attendance`")
                _check_names(departures, "spread", ["t", "value"], fixed)
                _check_names(departures, "attendance", ["t", "value", "last"], fixed)


def _check_names(departures: MarkerDepartures, key: str, reserved: list[str], covariates: Known) -> None:
    if not (expression := getattr(departures, key)):
        return
    for name in sorted(expression.names):
        if name in reserved and name in covariates:
            raise InputError(f"'{name}' has its own meaning here; rename the covariate", (key,))
        if name not in (known := [*reserved, *covariates]):
            problem = f"'{name}' is not {', '.join(reserved)} or a covariate that never changes"
            raise InputError(f"{problem}; {suggest(name, known)}", (key,))
    with under(key):
        expression.numerical(covariates)
