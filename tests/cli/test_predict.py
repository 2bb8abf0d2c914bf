"""`jmsim predict` and `jmsim accuracy`, as a user meets them."""

import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import jmsim
from jmsim.cli.main import main

CONFIGS = Path(__file__).parents[2] / "configs"
TRIAL = CONFIGS / "trial.yaml"
ARMS = ["design.covariates.arm.levels=[old, new]", "truth.z.coef={Intercept: 0, t: 0.3, 't:arm[new]': -0.15}"]
ARMS += ["truth.death.coef={'arm[new]': -0.2, age: 0.03, value(z): 0.7}"]
NEW = "id,t,z,arm,age\nann,0,0.1,new,50\nann,1,0.4,new,50\nann,3,9,new,50\nbob,,,new,60\n"
ENDED = "id,t,z,arm,age,time,status\nann,0,0,new,50,1.5,1\nbob,0,0,old,60,1,0\ncy,0,0,old,60,,\n"
WHEN = "--landmark=2", "--times=3,4"


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def rows(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, settings = tmp_path_factory.mktemp("fits"), [f"--set={setting}" for setting in ARMS]
    run("simulate", TRIAL, *settings, "--out", folder / "data.csv")
    for method in "jm", "two_stage_cox", "km", "locf":
        run("fit", TRIAL, folder / "data.csv", *settings, "--method", method, "--out", folder / f"{method}.json")
    return folder


@pytest.fixture
def predict(saved, tmp_path):
    def command(*options, table=NEW, fit="jm", code=0):
        (tmp_path / "new.csv").write_text(table)
        return run("predict", saved / f"{fit}.json", tmp_path / "new.csv", *WHEN, *options, code=code)

    return command


def test_every_format_holds_the_same_row_for_each_subject_and_time(predict, tmp_path):
    result = predict("--format=csv")
    found = rows(result)
    assert list(found[0]) == ["id", "t", "survival", "lower", "upper", "z.value", "z.value.lower", "z.value.upper"]
    assert [(row["id"], row["t"]) for row in found] == [(who, t) for who in ("ann", "bob") for t in ("3.0", "4.0")]
    assert all(0 < float(row["lower"]) < float(row["survival"]) < float(row["upper"]) < 1 for row in found)
    assert "No measurement of z by the landmark for id bob" in result.stderr
    predict("--out", tmp_path / "out.parquet")
    assert [{k: str(v) for k, v in row.items()} for row in pq.read_table(tmp_path / "out.parquet").to_pylist()] == found
    assert f"{float(found[0]['survival']):.3f} ({float(found[0]['lower']):.3f}, " in predict().stdout


def test_draws_and_seed_move_only_the_intervals(predict):
    usual, other, none = (rows(predict("--format=csv", *options))[0] for options in ([], ["--seed=2"], ["--draws=0"]))
    assert usual["survival"] == other["survival"] == none["survival"]
    assert usual["lower"] != other["lower"]
    assert none["lower"] == ""


def test_the_dead_are_named_and_left_out_and_the_censored_are_taken_to_be_alive(predict):
    result = predict("--format=csv", table=ENDED)
    found = rows(result)
    assert [row["id"] for row in found] == ["cy", "cy", "bob", "bob"]
    assert found[0]["survival"] == found[2]["survival"]
    assert "id ann already had death by the landmark" in result.stderr
    assert "last seen earlier: id bob." in result.stderr


def test_a_method_that_needs_a_measurement_leaves_a_blank_for_a_subject_without(predict):
    result = predict("--format=csv", fit="locf")
    assert [row["survival"] == "" for row in rows(result)] == [False, False, True, True]
    assert "locf can give no prediction for id bob" in result.stderr


def test_covariates_may_come_from_a_table_of_subjects(predict, tmp_path):
    (tmp_path / "subjects.csv").write_text("id,arm,age\nann,new,50\nbob,new,60\n")
    apart = predict("--subjects", tmp_path / "subjects.csv", table="id,t,z\nann,0,0.1\nann,1,0.4\n")
    assert apart.stdout == predict().stdout


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ([], {"table": NEW.replace("new,60", "odd,60")}, "new.csv:5: arm is 'odd'; the fit never met that level"),
        ([], {"table": NEW.replace("age", "aged")}, "no column 'age'; did you mean 'aged'?"),
        ([], {"table": NEW.replace("60", "sixty")}, "age is 'sixty'; not a number"),
        ([], {"table": NEW.replace("60", "")}, "age is missing for id bob"),
        ([], {"table": ENDED.replace("1.5", "")}, "death has no time for id ann"),
        (["--id=ann"], {"table": ENDED}, "id ann already had death by the landmark, 2"),
        (["--id=dee"], {}, "has no id dee"),
        (["--times=9"], {"fit": "two_stage_cox"}, "where the estimated baseline of 'death' ends"),
        ([], {"fit": "km"}, "km gives no model to predict from"),
        ([], {"fit": "absent"}, "save one with `jmsim fit --out`"),
        (["--times=1"], {}, "time 1 is before the landmark, 2"),
        (["--times=nan"], {}, "must be a number, zero or more"),
        (["--times=a"], {}, "numbers separated by commas"),
        (["--draws=5"], {}, "draws must be from 20"),
        (["--level=95"], {}, "between 0 and 1"),
        (["--format=parquet"], {}, "name a file with --out"),
        (["--plot=a.jpg"], {}, ".png, .pdf or .svg"),
    ],
)
def test_bad_input_is_named(predict, options, changes, message):
    result = predict(*options, **changes, code=2)
    assert message in result.stderr
    assert not result.stdout


def test_an_input_is_never_overwritten(predict, tmp_path):
    assert "is an input" in predict("--out", tmp_path / "new.csv", code=2).stderr
    assert (tmp_path / "new.csv").read_text() == NEW


@pytest.mark.parametrize(
    ("name", "times", "first", "message"),
    [
        ("bspline", [50], 0, "where the spline baseline of 'death' ends"),
        ("changing_covariate", [4], 2.5, "no value by the landmark for id"),
    ],
)
def test_neither_a_spline_nor_a_covariate_is_carried_beyond_what_is_known(name, times, first, message):
    file = CONFIGS / f"models/{name}.yaml"
    data = jmsim.simulate(file)
    with pytest.raises(jmsim.InputError, match=message):
        jmsim.predict(jmsim.fit(file, data), data.filter(data["t"].to_numpy() >= first), 2, times)


def test_a_binary_marker_in_words_keeps_the_fit_s_meaning_when_only_one_word_appears():
    file = CONFIGS / "bernoulli_aft.yaml"
    data = jmsim.simulate(file, settings=["design.N=200"]).select(["id", "t", "z", "time", "status"])
    words = data.set_column(2, "z", pa.array(["absent", "present"]).take(data["z"]))
    found = [
        jmsim.predict(jmsim.fit(file, table), pa.table({"id": [1], "t": [0], "z": [z]}), 0, [0.5], draws=0).table
        for table, z in ((data, 1), (words, "present"))
    ]
    assert found[0] == found[1]


def test_the_plot_has_a_column_for_each_visit_up_to_the_landmark(predict, tmp_path):
    predict("--plot", tmp_path / "plot.svg", "--draws=20")
    picture = (tmp_path / "plot.svg").read_text()
    assert [picture.count(f"at t = {t}<") for t in range(4)] == [1, 1, 2, 0]
    assert all(words in picture for words in ("Subject ann", "Subject bob", "fitted path", "95% interval"))


def test_accuracy_gives_the_same_figures_in_each_format(saved):
    command = "accuracy", saved / "jm.json", saved / "data.csv", "--landmark=2", "--horizon=4"
    auc = json.loads(run(*command, "--format=json").stdout)["events"]["death"]["measures"]["auc"]
    assert 0.5 < auc["lower"] < auc["estimate"] < auc["upper"] < 1
    assert rows(run(*command, "--format=csv"))[0] == {"event": "death", "measure": "auc"} | {
        k: str(v) for k, v in auc.items()
    }
    assert f"{auc['estimate']:.3f}" in run(*command).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--horizon=6"], "nobody is followed past 5"),
        (["--horizon=2"], "must be after the landmark"),
        (["--horizon=2.0000001"], "there is no event between"),
        (["--landmark=6", "--horizon=7"], "nobody is at risk"),
        (["--horizon=4", "--folds=1"], "folds must be from 2"),
    ],
)
def test_accuracy_refuses_a_window_that_the_data_cannot_judge(saved, options, message):
    assert message in run("accuracy", saved / "jm.json", saved / "data.csv", "--landmark=2", *options, code=2).stderr


def test_a_time_past_the_fitted_data_is_called_an_extrapolation(predict):
    assert "extrapolated" not in predict("--times=5").stderr
    assert "end at time 5, so later predictions are extrapolated" in predict("--times=4,6").stderr


def test_measurements_that_are_skipped_are_counted(predict):
    assert (
        "2 rows have no value of z"
        in predict(table=NEW.replace("0.1", "NA").replace("0.4", ".").replace("bob,,,", "bob,0,1,")).stderr
    )


def test_a_remedy_that_is_a_setting_says_where_it_goes(predict):
    stderr = predict(table=NEW.replace(",60", ","), code=2).stderr
    assert "data.incomplete: drop in the model file, and fit again" in stderr
