import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.report.writers.numbers import number, places, uncertainty


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (-1.04149, 0.176, "-1.041"),
        (0.1, 0.2, "0.100"),
        (-0.00001, 0.2, "0.000"),
        (12345.6, 230, "12346"),
        (1.4972e-7, 2e-8, "1.497e-7"),
        (3.0012e8, 2e6, "3.001e8"),
        (-2898323.4, 0.2, "-2.898e6"),
        (None, 1, "-"),
    ],
)
def test_a_number_has_the_digits_that_its_spread_supports(value, spread, text):
    assert number(value, places([spread])) == text


def test_one_wild_method_does_not_set_the_precision():
    assert places([0.18, 4e9, 0.2, None]) == places([0.2])


def test_a_small_monte_carlo_error_never_reads_as_zero():
    assert uncertainty(0.0003, 3) == "(0.0003)"
    assert uncertainty(0.0, 1) == "(0.0)"


@given(st.floats(-1e150, 1e150), st.floats(1e-150, 1e150))
def test_any_number_is_short_and_close(value, spread):
    text = number(value, places([spread]))
    assert len(text) <= 11
    assert abs(float(text) - value) <= max(spread / 100, abs(value) / 1000)
