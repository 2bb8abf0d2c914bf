"""What must hold for any text at all: it is read, or refused with an InputError."""

import tempfile
from contextlib import suppress
from pathlib import Path

from jmsim.errors import InputError
from jmsim.formula.expression import Expression
from jmsim.formula.formula import Formula
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare


def formula(content: bytes) -> None:
    try:
        parsed = Formula.parse(content.decode(errors="replace"))
    except InputError:
        return
    assert Formula.parse(parsed.text) == parsed


def curve(content: bytes) -> None:
    try:
        parsed = Expression.parse(content.decode(errors="replace"), data=True)
    except InputError:
        return
    assert Expression.parse(parsed.source, data=True) == parsed
    with suppress(InputError):
        Expression.parse(parsed.source).derivative("t")


def scenario(content: bytes) -> None:
    """The validation of `jmsim check`, without its preview."""
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        file = Path(folder, "study.yaml")
        file.write_bytes(content)
        prepare(load_study(file).cells[0])


TARGETS = {"formula": formula, "curve": curve, "scenario": scenario}
