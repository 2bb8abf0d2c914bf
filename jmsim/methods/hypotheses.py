"""The value that each of a method's parameters and estimands is tested against."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from jmsim.formula.expression import Expression
from jmsim.methods.estimands import Estimands, estimable, interval_scale
from jmsim.methods.method import Method
from jmsim.model.joint import JointModel
from jmsim.model.parameters import Parameter, Scale
from jmsim.numerics.arrays import Array
from jmsim.spec.study.estimands import Estimand

_PROBES = 1000  # points of the parameter space at which an estimand's sign is evaluated


def reported(method: Method, model: JointModel, estimands: Estimands) -> dict[str, Parameter]:
    """All that the method reports, by name: its parameters, then the estimands that follow from them."""
    parameters = {parameter.name: parameter for parameter in method.parameters(model)}
    known = parameters | {parameter.name: parameter for parameter in model.reported}
    scales = {name: interval_scale(estimand) for name, estimand in estimable(estimands, parameters).items()}
    # A user's method may report an estimand itself, and choose its interval.
    scales |= {name: parameters[name].scale for name in estimands if name in parameters}
    return parameters | {
        name: Parameter(name, scale=scale, null_value=_against(estimands[name], known))
        for name, scale in scales.items()
    }


def wald_p_value(estimate: float, se: float, against: float, scale: Scale) -> float | None:
    """The two-sided p-value of Wald's z = (g(estimate) - g(against)) / (se g'(estimate)), with g the interval's scale.

    It is None where either value is at the edge of that scale, as an SD of zero is: z is not then normal.
    """
    with np.errstate(all="ignore"):
        value = np.array(estimate)
        z = float((scale.forward(value) - scale.forward(np.array(against))) / (se * scale.derivative(value)))
    return two_sided(z) if math.isfinite(z) else None


def two_sided(z: float) -> float:
    """P(|Z| > |z|) for a standard normal Z."""
    return math.erfc(abs(z) / math.sqrt(2))


def _against(estimand: Estimand, parameters: Mapping[str, Parameter]) -> float | None:
    """The null value: the one stated, or else 1 for exp(f) and 0 for any other f; None if f cannot be zero."""
    if estimand.against is not None:
        return estimand.against
    tested, null_value = (Expression(estimand.value.tree.args[0]), 1.0) if estimand.is_ratio else (estimand.value, 0.0)
    used = [parameters.get(name, Parameter(name)) for name in sorted(tested.names)]
    return null_value if _can_be_zero(tested, used) else None


def _can_be_zero(expression: Expression, parameters: Sequence[Parameter]) -> bool:
    """Whether it is zero when its parameters are null, or takes both signs over their ranges."""
    generator = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        at_null = expression.evaluate(
            {p.name: np.float64(1 if p.null_value is None else p.null_value) for p in parameters}
        )
        values = expression.evaluate({p.name: _random_values(p, generator) for p in parameters})
    return bool(at_null == 0 or ((values < 0).any() and (values > 0).any()))


def _random_values(parameter: Parameter, generator: np.random.Generator) -> Array:
    """Values that the parameter can take, over many orders of magnitude."""
    return np.asarray(parameter.scale.back(np.sinh(generator.uniform(-15, 15, _PROBES))))
