"""The times at which an expression steps or bends."""

import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.formula.switches import switch_times


def times(text, **values):
    return sorted({float(t[0]) for t in switch_times(Expression.parse(text), values)})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t > 1 and t <= 2", [1, 2]),
        ("t/12 > 0.5", [6]),
        ("max(t - 2, 0)", [2]),
        ("min(3, t, 2*t - 1)", [1, 3]),
        ("abs(t - 2) < 0.5", [1.5, 2, 2.5]),
        ("(t - 2)^2 > 1", [1, 3]),
        ("t*(5 - t) > 4", [1, 4]),
        ("log(t + 1) > 1", [math.e - 1]),
        ("expit(2 - sqrt(t)) > 0.5", [4]),
        ("0.5^t < 0.125", [3]),
        ("1/(t - 1) > 2", [1, 1.5]),
        ("t + 1e6 > 1e6 + 0.5", [0.5]),
        ("t*(t > 2) > 3", [2, 3]),
        ("t > -1 or t^2 < -1 or age > 3", []),
    ],
)
def test_they_are_those_worked_by_hand(text, expected):
    assert times(text, age=np.ones(1)) == pytest.approx(expected, rel=1e-9)


def test_a_time_that_is_tied_with_a_step_lies_on_the_side_that_the_comparison_says():
    just_before = np.nextafter(2, 0)
    assert times("t > 2") == times("t <= 2") == times("2 < t") == [2]
    assert times("t >= 2") == times("t < 2") == [just_before]
    assert times("t == 2") == [just_before, 2]


def test_each_subject_has_their_own_and_some_have_none():
    (found,) = switch_times(Expression.parse("t - onset > 1"), {"onset": np.array([0.5, 3.0, -4.0])})
    np.testing.assert_array_equal(found, [1.5, 4, np.inf])


@pytest.mark.parametrize("text", ["sin(t) > 0", "max(exp(-t), t)", "t^3 - t > 1"])
def test_a_step_whose_time_has_no_formula_is_refused(text):
    with pytest.raises(InputError, match="compare t itself"):
        times(text)


constants = st.sampled_from(["0.1", "0.3", "0.7", "1", "1.9", "3"])
rising = st.builds(
    str.format,
    st.sampled_from(["t", "t/{}", "t - {}", "log(t + {})", "{} - t", "abs(t - {})", "min(t, {})"]),
    constants,
)
comparisons = st.builds("({} {} {})".format, rising, st.sampled_from(["<", "<=", ">", ">="]), constants)


@given(st.lists(comparisons, min_size=1, max_size=3))
def test_a_step_function_is_constant_from_just_after_each_time_to_the_next(parts):
    text = " + ".join(f"{2**n}*{part}" for n, part in enumerate(parts))
    for low, high in pairwise([1e-9, *(t for t in times(text) if 1e-9 < t < 50), 50]):
        t = np.linspace(np.nextafter(low, np.inf), high, 200)
        assert len(set(Expression.parse(text).evaluate({"t": t}))) == 1
