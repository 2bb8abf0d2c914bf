import subprocess
import sys

import pytest
from click.testing import CliRunner

import jmsim
from jmsim.cli.main import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example(name):
    result = CliRunner().invoke(main, [name, "--help"])
    assert result.exit_code == 0
    assert f"jmsim {name}" in result.stdout.partition("Example")[2]


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "jmsim", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_help_loads_no_heavy_library():
    loaded = imported("--help")
    assert "click" in loaded
    assert not loaded & {"numpy", "pyarrow", "pydantic", "scipy", "yaml"}


def test_fitting_a_text_table_loads_neither_pandas_nor_matplotlib(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command in "init s.yaml", "simulate s.yaml --out d.csv":
        CliRunner().invoke(main, command)
    assert not imported("fit", "s.yaml", "d.csv") & {"pandas", "matplotlib"}


def test_a_misspelt_command_gets_a_suggestion():
    result = CliRunner().invoke(main, ["summarise"])
    assert result.exit_code == 2
    assert "did you mean 'summarize'?" in result.stderr


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (jmsim.InputError("too few", ("design", "N")), 2, "design.N: too few"),
        (jmsim.JmsimError("a worker died"), 1, "a worker died"),
        (OSError(28, "No space left on device", "out"), 1, "out: No space left on device"),
    ],
)
def test_errors_become_one_line_and_an_exit_code(monkeypatch, error, code, message):
    def fail(folder):
        raise error

    monkeypatch.setattr("jmsim.study.results.results.find_studies", fail)
    result = CliRunner().invoke(main, ["report", "results"])
    assert (result.exit_code, result.stdout, result.stderr) == (code, "", f"Error: {message}\n")


def test_the_package_offers_its_functions_and_nothing_made_up():
    assert [getattr(jmsim, name).__name__ for name in jmsim.__all__] == jmsim.__all__
    assert not hasattr(jmsim, "runn")
