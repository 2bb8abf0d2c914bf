import csv
import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import jmsim
from jmsim.cli.main import main
from jmsim.errors import InputError

HEADER = "replicate,method,truth,estimate,se"


@pytest.fixture
def summarize(tmp_path):
    def invoke(lines, *options):
        (tmp_path / "sims.csv").write_text("\n".join(lines))
        return CliRunner().invoke(main, ["summarize", str(tmp_path / "sims.csv"), *map(str, options)])

    return invoke


def rows(result):
    assert result.exit_code == 0, result.output
    return list(csv.DictReader(io.StringIO(result.stdout)))


def test_five_columns_suffice_and_rows_without_an_estimate_are_failures(summarize):
    lines = [HEADER, "1,a,2,1,1", "2,a,2,5,1", "3,a,2,NA,NA", "4,a,2,Inf,Inf"]
    (row,) = rows(summarize(lines, "--format", "csv"))
    assert [row[name] for name in ("bias", "coverage", "used", "failures")] == ["1.0", "0.5", "2", "no_estimate: 2"]
    assert "Failed: no_estimate" in summarize(lines).stdout


def test_zero_is_tested_unless_a_column_or_an_option_says_otherwise(summarize):
    lines = [HEADER, "1,a,1,1.1,0.1", "2,a,1,0.5,0.1"]
    with_column = [f"{HEADER},against", "1,a,1,NA,NA,", "2,a,1,1.1,0.1,1", "3,a,1,0.5,0.1,1", "1,b,1,1,0.1,"]
    found = [*rows(summarize(lines, "--format=csv")), *rows(summarize(lines, "--against=1", "--format=csv"))]
    found += rows(summarize(with_column, "--format=csv"))
    expected = [("0.0", "1.0"), ("1.0", "0.5"), ("1.0", "0.5"), ("", "")]
    assert [(row["against"], row["power_used"]) for row in found] == expected
    assert "Type I error %" in summarize(lines, "--against=1", "--measures=power").stdout
    assert "give the value tested once" in summarize(with_column, "--against=1").stderr
    assert "other replicates test another value" in summarize([*with_column, "4,a,1,1,1,2"]).stderr


def test_other_programs_columns_can_be_named_and_grouped(summarize):
    lines = ["run,n,model,b,se", "1,50,a,1,1", "2,50,a,2,1", "1,100,a,3,1", "2,100,a,5,1"]
    options = ["--column=replicate=run", "--column=method=model", "--column=estimate=b", "--truth=1", "--by=n"]
    found = rows(summarize(lines, *options, "--format=csv"))
    assert [(row["n"], row["bias"]) for row in found] == [("50", "0.5"), ("100", "3.0")]
    assert "n=100: 95% intervals" in summarize(lines, *options).stdout


def test_a_table_a_file_and_a_folder_give_the_same_summary(tmp_path):
    table = pa.table({"replicate": [1, 2, 3], "method": ["a"] * 3, "estimate": [0.1, 1 / 3, None]})
    pq.write_table(table, tmp_path / "part.parquet")
    summary = jmsim.summarize(table)
    assert summary["estimate"].to_pylist() == [(0.1 + 1 / 3) / 2]
    assert jmsim.summarize(tmp_path / "part.parquet") == jmsim.summarize(tmp_path) == summary


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([HEADER, "1,a,0,1,1", "1,a,0,2,1"], [], "sims.csv:3: replicate is '1'; an earlier row"),
        ([HEADER, "1,a,0,1,-1"], [], "sims.csv:2: se is '-1'"),
        ([HEADER, "1,a,0,big,1"], [], "sims.csv:2: estimate is 'big'"),
        ([HEADER, "1,a,0,1,1", "2,a,,1,1"], [], "sims.csv:3: truth is missing"),
        ([HEADER, "1,a,Inf,1,1"], [], "sims.csv:2: truth is 'Inf'"),
        ([HEADER, "1,,0,1,1"], [], "sims.csv:2: method is missing"),
        ([f"{HEADER},lower,upper", "1,a,0,1,1,3,2"], [], "above the upper limit"),
        (["replicate,method,estimates", "1,a,1"], [], "did you mean 'estimates'"),
        ([HEADER, "1,a,0,1,1"], ["--level=95"], "between 0 and 1"),
        ([HEADER, "1,a,0,1,1"], ["--truth=1"], "give the truth once"),
        ([HEADER, "1,a,0,1,1"], ["--column=estimat=b"], "did you mean 'estimate'"),
        ([HEADER, "1,a,0,1,1"], ["--by=se"], "cannot group by"),
    ],
)
def test_bad_input_is_named(summarize, lines, options, message):
    result = summarize(lines, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_out_takes_its_format_from_its_name_and_never_replaces_the_input(summarize, tmp_path):
    lines = [HEADER, "1,a,0,1,1"]
    assert summarize(lines, "--out", tmp_path / "table.tex").stdout == ""
    assert r"\toprule" in (tmp_path / "table.tex").read_text()
    assert summarize(lines, "--out", tmp_path / "sims.csv").exit_code == 2
    assert (tmp_path / "sims.csv").read_text() == "\n".join(lines)


def test_a_missing_column_says_how_to_name_another():
    with pytest.raises(InputError, match=r"no column 'replicate'.*--column replicate=NAME"):
        jmsim.summarize(pa.table({"run": [1], "method": ["a"], "estimate": [0.5]}))


def test_a_status_may_be_in_any_letter_case(summarize):
    lines = [f"{HEADER},status", "1,a,2,1,1,OK", "2,a,2,5,1,Boundary", "3,a,2,9,1,Diverged"]
    (row,) = rows(summarize(lines, "--format=csv"))
    assert [row[name] for name in ("estimate", "used", "boundary", "failures")] == ["3.0", "2", "1", "Diverged: 1"]


def test_the_encoding_that_an_error_asks_for_can_be_given(tmp_path):
    (path := tmp_path / "sims.csv").write_text(f"{HEADER}\n1,naïve,2,1,1\n", encoding="cp1252")
    command = ["summarize", str(path), "--format=csv"]
    assert "--encoding" in CliRunner().invoke(main, command).stderr
    assert rows(CliRunner().invoke(main, [*command, "--encoding=cp1252"]))[0]["method"] == "naïve"


def test_a_column_may_be_both_the_truth_and_a_group():
    table = {"replicate": [1, 2, 3, 4], "method": ["m"] * 4, "theta": [0, 0, 1, 1], "estimate": [0.1, 0.3, 1.0, 1.2]}
    for by in "theta", "truth":
        summary = jmsim.summarize(table, columns={"truth": "theta"}, by=[by])
        assert summary["bias"].to_pylist() == pytest.approx([0.2, 0.1])


@pytest.mark.parametrize("names", [("jm", "JM"), ("jm", "jm."), ("100", "100.0")])
def test_two_spellings_do_not_split_a_group(names):
    table = {"replicate": [1, 2, 3], "method": [names[0], *names], "estimate": [0.1, 0.2, 0.3]}
    with pytest.raises(InputError, match=f"row 3: method is .*other rows say '{names[0]}'"):
        jmsim.summarize(table)


def test_names_that_one_replicate_tells_apart_by_capitals_are_two_groups():
    table = {"replicate": [1, 1, 2, 2], "method": ["m"] * 4, "parameter": ["t", "T"] * 2, "estimate": [1, 5, 3, 7]}
    assert jmsim.summarize(table)["estimate"].to_pylist() == [2, 6]


def test_a_no_break_space_does_not_split_a_group():
    table = {"replicate": [1, 2], "method": ["joint model", "joint\xa0model"], "estimate": [1, 3]}
    assert jmsim.summarize(table)["estimate"].to_pylist() == [2]


def test_a_row_of_totals_is_named_but_a_method_may_be_called_mean():
    table = {"scenario": ["a", "a"], "replicate": [1, 2], "method": ["mean"] * 2, "estimate": [1, 3]}
    assert jmsim.summarize(table)["estimate"].to_pylist() == [2]
    with pytest.raises(InputError, match="row 2: scenario is 'Total'; that is a summary"):
        jmsim.summarize(table | {"scenario": ["a", "Total"], "method": ["mean", None]})
