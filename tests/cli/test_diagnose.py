import re

import pyarrow.csv
import pyarrow.parquet
import pytest
from click.testing import CliRunner

import jmsim
from jmsim.cli.main import main
from tests.diagnostics.support import diagnosed, fitted
from tests.likelihood.support import CONFIGS


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("simulate", CONFIGS / "models/strata.yaml", "--out", "visits.csv")
    run("fit", CONFIGS / "models/strata.yaml", "visits.csv", "--method", "jm", "--out", "fit.json")
    return tmp_path


def test_a_saved_fit_finds_its_table_and_gives_a_page_and_the_numbers(folder):
    result = run("diagnose", "fit.json", "--residuals", "r.parquet", "--curves", "c.csv")
    assert result.exit_code == 0, result.output
    direct = jmsim.diagnose(jmsim.fit(CONFIGS / "models/strata.yaml", "visits.csv", method="jm"))
    assert result.stdout == str(direct)
    assert pyarrow.parquet.read_table("r.parquet").equals(direct.residuals)
    assert pyarrow.csv.read_csv("c.csv")["observed"].equals(direct.curves["observed"])
    page = (folder / "fit-diagnostics.html").read_text("utf-8")
    assert page.count("<svg") == 8
    assert not re.search(r'<script|(src|href)="(?!#|data:)', page)


def test_another_table_is_refused_by_what_differs(folder):
    run("simulate", CONFIGS / "models/strata.yaml", "--replicate", 2, "--out", "other.csv")
    result = run("diagnose", "fit.json", "other.csv")
    assert result.exit_code == 2
    assert "other.csv: is not the table that was fitted (its marker z differs)" in result.output
    assert not list(folder.glob("*.html"))


def test_a_table_that_has_moved_is_asked_for(folder):
    (folder / "visits.csv").rename("moved.csv")
    assert "visits.csv is not here" in run("diagnose", "fit.json").output
    assert jmsim.diagnose("fit.json", "moved.csv").findings.count == 9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--residuals", "visits.csv"], "is an input"),
        (["--out", "visits.csv"], "in .html"),
        (["--residuals", "a.csv", "--curves", "a.csv"], "another output"),
        (["--curves", "a.xlsx"], "only CSV and Parquet"),
        (["--imputations", "1000"], "2 to 100"),
        (["--level", "95"], "the level"),
        (["--seed", "-1"], "the seed"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(folder, options, words):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run("diagnose", "fit.json", *options)
    assert result.exit_code == 2
    assert words in result.output
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_fit_without_residuals_says_why():
    with pytest.raises(jmsim.InputError, match="by jm"):
        jmsim.diagnose(fitted("trial", method="km"))


def test_the_page_stays_small_for_ten_thousand_subjects():
    assert len(diagnosed("models/exponential", "design.N=10000").html()) < 500_000
