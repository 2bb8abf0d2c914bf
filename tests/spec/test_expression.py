import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.errors import InputError
from jmsim.spec.expression import Expression

arithmetic = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.5", "1e-3"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner),
        st.builds("{}({})".format, st.sampled_from(["", "-", "exp", "tanh"]), inner),
    ),
    max_leaves=8,
)


@given(arithmetic.filter(lambda text: "a" in text.split() or "b" in text.split()))
def test_precedence_is_pythons(text):
    values = {"a": np.float64(1.3), "b": np.float64(0.7)}
    typed = text
    for constant in "2.0", "0.5", "1e-3":
        typed = typed.replace(constant, f"float64({constant})")
    with np.errstate(all="ignore"):
        expected = eval(typed, {"exp": np.exp, "tanh": np.tanh, "float64": np.float64}, values)
        np.testing.assert_equal(Expression.parse(text).evaluate(values), expected)


@given(arithmetic)
def test_the_canonical_spelling_parses_to_the_same_tree(text):
    expression = Expression.parse(text)
    assert Expression.parse(expression.source) == expression == pickle.loads(pickle.dumps(expression))


@given(st.text("ab1.e +-*/^()`,<='[_", max_size=12))
def test_any_text_either_parses_or_is_refused_as_input(text):
    try:
        assert Expression.parse(text, data=True).source
    except InputError as error:
        assert "; " in str(error)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log10(x)", math.log10(0.3)),
        ("log2(x)", math.log2(0.3)),
        ("log1p(x) + expm1(x)", math.log(1.3) + math.exp(0.3) - 1),
        ("expit(x)", 1 / (1 + math.exp(-0.3))),
        ("sqrt(x) * sin(x) / cos(x)", math.sqrt(0.3) * math.tan(0.3)),
        ("log2(3 + exp(x) + exp(-x))", math.log2(3 + 2 * math.cosh(0.3))),
        ("log(exp(x) - exp(-x))", math.log(2 * math.sinh(0.3))),
    ],
)
def test_functions_have_their_usual_values(text, expected):
    assert Expression.parse(text).evaluate({"x": 0.3}) == pytest.approx(expected, rel=1e-14)


def test_sums_of_exponentials_and_expit_do_not_overflow():
    values = {"a": np.array([2000.0, -2000.0])}
    curve = Expression.parse("log10(exp(a) + exp(a))").evaluate(values)
    np.testing.assert_allclose(curve, (values["a"] + math.log(2)) / math.log(10))
    np.testing.assert_array_equal(Expression.parse("expit(a)").evaluate(values), [1, 0])


def test_pythons_words_and_backticked_text_are_plain_names():
    expression = Expression.parse("lambda * N + beta - `age (y.)`")
    assert expression.names == {"lambda", "N", "beta", "age (y.)"}
    assert Expression.parse("`age (y.)`").text == "age (y.)"


@pytest.mark.parametrize(
    "text", ["__import__('os')", "np.log(t)", "t.real", "x[0]", "(lambda: 1)()", "a if b else c", "open(f)"]
)
def test_python_is_refused(text):
    with pytest.raises(InputError, match=r"unexpected|unknown function"):
        Expression.parse(text)


@pytest.mark.parametrize(("text", "expected"), [("round(x / 100)", [2, 2, math.nan]), ("x >= 200", [0, 1, math.nan])])
def test_only_data_may_be_rounded_or_compared(text, expected):
    values = {"x": np.array([151, 200, math.nan])}
    np.testing.assert_array_equal(Expression.parse(text, data=True).evaluate(values), expected)
    with pytest.raises(InputError):
        Expression.parse(text)


@pytest.mark.parametrize("text", ["(" * 900 + "a" + ")" * 900, "-" * 3000 + "a", "a" + "+a" * 1500, "a" * 5000])
def test_an_enormous_expression_is_refused(text):
    with pytest.raises(InputError, match=r"limit|over \d+"):
        Expression.parse(text)
