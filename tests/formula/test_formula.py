import pytest

from jmsim.errors import InputError
from jmsim.formula.formula import Association, Formula


@pytest.mark.parametrize(
    ("text", "intercept", "terms"),
    [
        ("1", True, []),
        ("t + t:arm", True, ["t", "t:arm"]),
        ("0 + t", False, ["t"]),
        ("-1 + t", False, ["t"]),
        ("t - 1", False, ["t"]),
        ("t * arm + age", True, ["t", "arm", "t:arm", "age"]),
        ("(t + I(t ** 2)):arm", True, ["t:arm", "I(t^2):arm"]),
        ("a * b:c", True, ["a", "b:c", "a:b:c"]),
        ("a:b + b:a + a:a", True, ["a:b", "a"]),
        ("`base line` + log(t+1) + value", True, ["base line", "log(t + 1)", "value"]),
        ("value(`my z`):arm", True, ["value(my z):arm"]),
    ],
)
def test_terms_expand_as_in_r_and_keep_their_written_order(text, intercept, terms):
    formula = Formula.parse(text)
    assert (formula.intercept, [term.text for term in formula.terms]) == (intercept, terms)
    assert Formula.parse(formula.text) == formula


def test_an_association_is_not_a_covariate():
    formula = Formula.parse("arm + value(z)")
    assert (formula.names, formula.associations) == ({"arm"}, (Association("value", "z"),))


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("z ~ t", "right-hand side"),
        ("t + (t | id)", "random"),
        ("t + (1 | id)", "random"),
        ("t + t^2", r"I\(t\^2\)"),
        ("age - 60", r"I\(a - b\)"),
        ("2 * t", r"inside I\(\)"),
        ("valu(z)", "did you mean 'value'"),
        ("log(value(z))", "names one marker"),
        ("base line", "backticks"),
        ("t > 2", r"inside I\(\)"),
        ("I(1 < t < 2)", "join them with `and`"),
        ('I(arm > "B")', "by == or !="),
        ("pmax(t, 2)", r"write max\(\)"),
        ("max(t)", r"as in max\(t, 2\)"),
        ("t +", "finish"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "over 200 terms"),
    ],
)
def test_a_mistake_gets_its_remedy(text, remedy):
    with pytest.raises(InputError, match=remedy):
        Formula.parse(text)
