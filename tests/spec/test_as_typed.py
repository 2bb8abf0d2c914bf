"""A scenario means the same however an editor saved it or a person typed it."""

import re

import pytest

from jmsim.spec.study.study import load_study
from tests.spec.test_lines import FILE

FULL_WIDTH = "".join(chr(ord(letter) + 0xFEE0) for letter in "Gaussian")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + FILE.replace("\n", "\r\n"),
        FILE.replace(" ", "\xa0"),
        FILE.replace("gaussian", FULL_WIDTH),
        FILE.replace("weibull", "Weibull."),
        re.sub(r"(?<=[ \[])([0-9.]+)(?=[,}\]\n])", r'"\1"', FILE),
    ],
    ids=["Notepad", "no-break spaces", "full-width letters", "a full stop", "quoted numbers"],
)
def test_the_cell_is_the_same(tmp_path, text):
    (tmp_path / "plain.yaml").write_bytes(FILE.encode())
    (tmp_path / "typed.yaml").write_bytes(text.encode())
    assert load_study(tmp_path / "typed.yaml").cells == load_study(tmp_path / "plain.yaml").cells
