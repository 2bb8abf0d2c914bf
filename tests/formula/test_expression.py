import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.errors import InputError
from jmsim.formula.expression import Expression

arithmetic = st.recursive(
    st.sampled_from(["a", "b", "2.0", "0.5", "1e-3"]),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner),
        st.builds("{}({})".format, st.sampled_from(["", "-", "exp", "tanh"]), inner),
    ),
    max_leaves=8,
)
numbers = st.sampled_from(["a", "b", "1", "-a", "a - b", "abs(a)", "min(a, b)", "max(a, b, 1)", "2 * (a > b)"])
conditions = st.recursive(
    st.builds("{} {} {}".format, numbers, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), numbers),
    lambda inner: st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner),
        st.builds("{}({})".format, st.sampled_from(["", "not "]), inner),
        inner.filter(lambda text: not text.startswith("-")).map("not {}".format),
    ),
    max_leaves=5,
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


@given(st.text("ab1.e +-*/^()`,<='[_!&\"", max_size=12))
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
    "text", ["__import__('os')", "np.log(t)", "(t).real", "x[0]", "(lambda: 1)()", "a if b else c", "open(f)"]
)
def test_python_is_refused(text):
    with pytest.raises(InputError, match=r"unexpected|unknown function"):
        Expression.parse(text)


def test_only_data_may_be_rounded():
    values = {"x": np.array([151, 200, math.nan])}
    np.testing.assert_array_equal(Expression.parse("round(x / 100)", data=True).evaluate(values), [2, 2, math.nan])
    with pytest.raises(InputError):
        Expression.parse("round(x / 100)")


@given(conditions)
def test_conditions_have_pythons_precedence_and_one_spelling(text):
    expression = Expression.parse(text)
    for a, b in (1.0, 2.0), (2.0, 1.0), (-1.0, -1.0), (0.0, 3.0):
        assert expression.evaluate({"a": a, "b": b}) == eval(text, {"a": a, "b": b})
    assert Expression.parse(expression.source) == expression


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x >= 200", [0, 1, math.nan]),
        ("!(x < 200) & y > 0", [0, 1, math.nan]),
        ("x > 160 or y > 0", [1, 1, 1]),
        ("x > 160 and y < 0", [0, 0, 0]),
        ("x > 160 || y < 0", [0, 1, math.nan]),
        ("min(x, 180, 170*y)", [151, 170, math.nan]),
        ("abs(160 - x)", [9, 40, math.nan]),
    ],
)
def test_a_missing_value_stays_missing_unless_the_other_side_settles_it(text, expected):
    values = {"x": np.array([151, 200, math.nan]), "y": np.ones(3)}
    np.testing.assert_array_equal(Expression.parse(text).evaluate(values), expected)


def test_a_factor_is_compared_with_its_levels_by_text_or_by_number():
    expression = Expression.parse("""(arm == 'B' or "it's" == arm) and dose != 10 and age != 1""")
    coded = expression.coded({"arm": ("A", "it's", "B"), "dose": ("10.0", "1"), "age": None})
    values = {"arm": np.array([0, 1, 2, 2, 2]), "dose": np.array([1, 1, 1, 0, 1]), "age": np.array([0, 0, 0, 0, 1])}
    np.testing.assert_array_equal(coded.evaluate(values), [0, 1, 1, 0, 0])
    assert (expression.texts, coded.source) == ({"arm": ("B", "it's")}, expression.source)
    with pytest.raises(InputError, match="arm has no level 'b'; did you mean 'B'"):
        Expression.parse('arm == "b"').coded({"arm": ("A", "B")})
    with pytest.raises(InputError, match="'age' is a number"):
        Expression.parse('age == "old"').coded({"age": None})


@pytest.mark.parametrize("text", ["log.bili", "and", "or", "not"])
def test_dotted_names_and_the_logical_words_can_be_columns(text):
    expression = Expression.parse(f"{text} - 1 > 0 and x")
    assert expression.names == {text, "x"}
    assert Expression.parse(expression.source) == expression


@pytest.mark.parametrize("text", ["(" * 900 + "a" + ")" * 900, "-" * 3000 + "a", "a" + "+a" * 1500, "a" * 5000])
def test_an_enormous_expression_is_refused(text):
    with pytest.raises(InputError, match=r"limit|over \d+"):
        Expression.parse(text)
