"""Inputs that once gave a traceback, and a short seeded search for more."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jmsim.errors import InputError
from jmsim.spec.yaml.document import parse_yaml
from tests.fuzz import targets

TOKENS = [*"tz01.,:=+-*/^()[]` ", "1e9", "I(", "exp(", "ns(", "bs(", "value(", "effect(", "lag=", "knots="]


@pytest.mark.parametrize("escape", [r"\UFFFFFFFF", r"\U00110000", r"\ud800"])
def test_an_escape_that_is_no_character_is_refused_with_its_line(escape):
    with pytest.raises(InputError, match="f:2: a backslash escape"):
        parse_yaml(f'seed: 1\nname: "{escape}"', "f")


def test_other_escapes_are_read():
    assert parse_yaml(r'name: "\u00e9\U0001F600"', "f")[0] == {"name": "\u00e9\U0001f600"}


@given(st.lists(st.sampled_from(TOKENS), max_size=10))
def test_text_is_refused_or_reads_back_from_its_own_spelling(tokens):
    for target in targets.formula, targets.curve:
        target("".join(tokens).encode())
