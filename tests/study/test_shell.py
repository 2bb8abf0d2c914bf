"""Printed commands give the program the words that they were made from."""

import subprocess
import sys

import pytest

from jmsim.study.shell import command_line

AWKWARD = ["Ann's study", "a,b", "value(z)=0", "$HOME", "`z`", 'say "a & b"', "a\\", "a!b", "", "≥65", "*", "~", "#"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
def test_a_posix_shell_reads_back_any_word():
    line = command_line(["printf", "%s\\n", *AWKWARD])
    assert subprocess.run(["sh", "-c", line], capture_output=True, encoding="utf-8").stdout.splitlines() == AWKWARD


@pytest.mark.parametrize("platform", ["linux", "win32"])
def test_ordinary_words_are_quoted_alike_for_every_shell(monkeypatch, platform):
    monkeypatch.setattr(sys, "platform", platform)
    words = ["jmsim", "run", "Ann's study.yaml", "--set=design.N=200", "--set=truth.death.coef.value(z)=0"]
    assert (
        command_line(words)
        == """jmsim run "Ann's study.yaml" --set=design.N=200 "--set=truth.death.coef.value(z)=0\""""
    )


@pytest.mark.parametrize(
    ("word", "written"),
    [
        (r"C:\work\study.yaml", r"C:\work\study.yaml"),
        ("C:\\my work\\", r'"C:\my work\\"'),
        ("--methods=jm,nts", '"--methods=jm,nts"'),
        ("a&b", '"a&b"'),
        ('--set=name="a & b"', '--% "--set=name=""a & b"""'),
        ("--set=estimands.hr=exp(`arm`)", '--% "--set=estimands.hr=exp(`arm`)"'),
        (r"\\host\c$\study.yaml", r'--% "\\host\c$\study.yaml"'),
    ],
)
def test_windows_gets_double_quotes_and_powershell_is_kept_from_expanding_them(monkeypatch, word, written):
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(["jmsim", word]) == f"jmsim {written}"
