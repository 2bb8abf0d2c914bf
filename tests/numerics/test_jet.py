import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.formula.expression import Expression
from jmsim.numerics.autodiff.jet import Jet, as_jet, softplus
from tests.likelihood.support import assert_derivatives

FUNCTIONS = ["exp", "log", "log10", "log2", "log1p", "expm1", "sqrt", "sin", "cos", "tanh", "expit"]
POINT = np.array([0.7, 1.3, 0.4])


def differentiated(text, t=0.6):
    expression = Expression.parse(text)

    def function(points):
        plain = dict(zip("abc", points, strict=True)) | {"t": np.full(points.shape[1], t)}
        jets = {name: Jet.variable(plain[name], number) for number, name in enumerate("abc")}
        with np.errstate(all="ignore"):
            jet, value = as_jet(expression.evaluate(plain | jets)), expression.evaluate(plain)
        np.testing.assert_allclose(jet.value, value, rtol=1e-12, atol=1e-12)
        gradient, hessian = np.zeros(points.shape), np.zeros((3, *points.shape))
        for i, slope in jet.grad.items():
            gradient[i] = slope
        for (i, j), entry in jet.hess.items():
            hessian[i, j] = hessian[j, i] = entry
        return value, gradient, hessian

    return function


@pytest.mark.parametrize(
    "text",
    [
        *(f"{name}(a*b + c)" for name in FUNCTIONS),
        *("a*a*b", "a/b/c", "2/a - 3*b", "1 - a", "-a*b", "a^b", "2^a", "t^a", "a^t", "(a - b)^2", "(a - b)^3"),
        "log10(exp(a - b*t) + exp(c - a*t))",
        "log(exp(800*a) + exp(800 - b))/800",
    ],
)
def test_derivatives_equal_finite_differences(text):
    assert_derivatives(differentiated(text), POINT)


@pytest.mark.parametrize(
    "text", ["a*t^b", "a*t^b/(c^b + t^b)", "a*exp(-(t/c)^b)", "a*exp(-(c*t)^b)", "a + sqrt(b*t)", "(a*t)^1.5"]
)
def test_common_curves_have_derivatives_at_time_zero(text):
    with np.errstate(all="ignore"):
        assert_derivatives(differentiated(text, t=0.0), POINT)


FORMULAS = st.recursive(
    st.sampled_from(["a", "b", "c", "t", "0.5"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner)
        | st.builds("{}({})".format, st.sampled_from(["sin", "cos", "tanh", "expit"]), inner)
        | st.builds("({} / (1 + ({})^2))".format, inner, inner)
    ),
    max_leaves=8,
)


@given(FORMULAS)
def test_any_composition_has_the_right_derivatives(text):
    assert_derivatives(differentiated(f"a + {text}"), POINT)


def test_softplus_is_accurate_in_both_tails():
    value, first, _ = softplus(np.array([-700.0, 0.0, 800.0]))
    np.testing.assert_allclose([value, first], [[np.exp(-700), np.log(2), 800], [np.exp(-700), 0.5, 1]])
