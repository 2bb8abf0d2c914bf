import csv
import io
from pathlib import Path

import pytest
from click.testing import CliRunner

import jmsim
from jmsim.cli.main import main

CONFIGS = Path(__file__).parents[2] / "configs"


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)])


def run(scenario, out, **options):
    return jmsim.run(scenario, out=out, jobs=1, progress=False, **options)


def test_a_folder_of_studies_gives_every_table_and_the_stored_numbers(tmp_path):
    studies = [
        run(CONFIGS / "lme_cox.yaml", tmp_path, replicates=4, methods=["nts"], settings={"name": name})
        for name in ("first", "second")
    ]
    assert report(tmp_path).stdout.count("dropout.coef.value(z) = -1") == 2
    rows = csv.DictReader(io.StringIO(report(tmp_path / "second", "--format=csv").stdout))
    assert [float(row["bias"]) for row in rows] == studies[1].summary["bias"].to_pylist()


def test_an_unfinished_study_says_so_in_every_format(tmp_path):
    run(CONFIGS / "lme_cox.yaml", tmp_path, replicates=40, methods=["naive"], shard="1/2")
    assert "unfinished" in report(tmp_path).stdout.splitlines()[0]
    result = report(tmp_path, "--format=csv")
    assert result.stdout.startswith("scenario,cell,")
    assert "unfinished" in result.stderr


@pytest.mark.parametrize("options", [[], ["--names", __file__]])
def test_nothing_to_report_is_bad_input(tmp_path, options):
    result = report(tmp_path, *options)
    assert (result.exit_code, result.stdout) == (2, "")


def test_every_published_row_of_the_thesis_has_its_cell_method_and_parameter(shared, tmp_path):
    for scenario in (CONFIGS / "thesis").glob("*.yaml"):
        # The one slow method is the exact `jm`, which only the linear design is compared with.
        few = {"methods.mts.bootstraps": 10} | ({} if scenario.stem == "lme_cox" else {"methods.jm.use": "nts"})
        run(scenario, tmp_path, replicates=2, settings=few)
    table, names = shared / "reference/ye2012_tables.csv", CONFIGS / "thesis/names/ye2012.yaml"
    assert "116 of 116 published rows are matched" in report(tmp_path, "--compare", table, "--names", names).stdout
