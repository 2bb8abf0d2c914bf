"""Clusters, twins and revival markers from the command line, with good tables and bad."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from click.testing import CliRunner
from pyarrow.csv import read_csv, write_csv

import jmsim
from jmsim.cli.main import main

CONFIGS = Path(__file__).parents[2] / "configs"
CENTRES, TWINS, REVIVAL, TRIAL = (
    CONFIGS / f"{name}.yaml" for name in ("phmm_centres", "phmm_twins", "revival", "trial")
)
SMALL = {CENTRES: ["design.N=400"], TWINS: ["design.twins={mz: 300, dz: 300}"], REVIVAL: ["design.N=100"], TRIAL: []}
OUTCOME = {"cluster": "pair", "twins": {"zygosity": "mz"}, "baseline": "exponential"}
TRUTH = {"rate": 0.3, "genetic": 1, "common": 0.5}
TWO_OUTCOMES = {
    "model": {"events": {"a": OUTCOME, "b": OUTCOME | {"time": "age"}}},
    "truth": {"a": TRUTH, "b": TRUTH},
    "design": {"twins": {"mz": 60, "dz": 60}, "censoring": {"type": "administrative", "at": 3}},
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return " ".join(result.output.split())


def saved(file, change=lambda columns: None, name="d.csv"):
    """A small simulated table, after `change` has edited its columns as lists."""
    columns = jmsim.simulate(file, settings=SMALL[file]).to_pydict()
    change(columns)
    write_csv(pa.table(columns), name)
    return name


def setting(name, value, rows=slice(None)):
    def change(columns):
        columns[name][rows] = [value] * len(columns[name][rows])

    return change


def estimates(*arguments, **options):
    return {name: p.estimate for name, p in jmsim.fit(*arguments, **options).parameters.items()}


@pytest.mark.parametrize("file", [CENTRES, TWINS, REVIVAL], ids=lambda file: file.stem)
def test_a_written_replicate_refits_to_the_studys_estimates(file):
    fit = jmsim.fit(file, saved(file))
    study = jmsim.run(file, settings=SMALL[file], methods=[fit.method], replicates=1, jobs=1, progress=False)
    stored = {row["parameter"]: row["estimate"] for row in study.estimates().to_pylist()}
    assert {name: p.estimate for name, p in fit.parameters.items()} == pytest.approx(stored, abs=1e-3)


@pytest.mark.parametrize(
    ("file", "methods", "words"),
    [
        (
            CENTRES,
            "phmm,gamma_frailty,cox,cox_robust,cox_stratified,km",
            "each centre has normal random effects for Intercept, trt",
        ),
        (TWINS, "phmm", "barely identified, so it is fixed at 0.02"),
        (REVIVAL, "revival,revival_uncensored,revival_imputed,parametric", "with its range fixed at 1.67"),
    ],
    ids=["centres", "twins", "revival"],
)
def test_saved_fits_read_back_as_they_were_printed(file, methods, words):
    printed = run("fit", file, saved(file), "--method", methods, "--out", "fit.json")
    assert words in printed
    for method in methods.split(","):
        loaded = jmsim.load_fit("fit.json", method)
        assert str(loaded) == str(fit := jmsim.fit(file, "d.csv", method=method))
        assert loaded.clusters == fit.clusters


@pytest.mark.parametrize("method", ["phmm", "cox_stratified"])
def test_two_outcomes_keep_their_own_columns_and_censoring(method):
    table = jmsim.simulate(TWO_OUTCOMES)
    assert table.column_names == ["id", "pair", "mz", "a_time", "age", "a_status", "b_status"]
    assert any(pc.and_(pc.equal(table["a_status"], 1), pc.equal(table["b_status"], 1)).to_pylist())
    settings = {"methods.phmm.intervals": "wald", "model.events.a.terms": "id", "model.events.b.terms": "id"}
    Path("fit.json").write_text(jmsim.fit(TWO_OUTCOMES, table, method=method, settings=settings).to_json())
    assert f"and {240 - pc.sum(table['b_status']).as_py()} censored" in str(jmsim.load_fit("fit.json"))


def test_cluster_effects_and_the_baseline_come_as_tables():
    data = saved(CENTRES, lambda c: c.update(centre=[f"=site {k}" for k in c["centre"]]))
    run("fit", CENTRES, data, "--clusters", "c.csv", "--baseline", "b.csv", "--out", "fit.json")
    fit, rows = json.loads(Path("fit.json").read_text()), list(csv.DictReader(Path("c.csv").read_text().splitlines()))
    assert (len(rows), rows[9]["cluster"], rows[40]["effect"]) == (80, "'=site 10", "relapse.trt")
    assert float(rows[9]["lower"]) == fit["clusters"]["relapse.Intercept"]["=site 10"]["lower"]
    assert read_csv("b.csv")["cumulative"].to_pylist() == pytest.approx(np.cumsum(fit["baselines"]["relapse"]["jumps"]))
    assert "no fit has cluster effects" in run("fit", CENTRES, data, "--method=cox", "--clusters=x.csv", code=2)
    assert "is an input" in run("fit", CENTRES, data, "--clusters", data, code=2)
    assert "another output" in run("fit", CENTRES, data, "--clusters=c.csv", "--baseline=c.csv", code=2)


def test_rows_need_no_id_and_may_come_in_any_order():
    table = jmsim.simulate(CENTRES, settings=SMALL[CENTRES])
    bare, expected = table.drop_columns("id").sort_by("time"), estimates(CENTRES, table)
    assert estimates(CENTRES, bare) == pytest.approx(expected, abs=1e-6)
    called_id = bare.rename_columns({"centre": "id"})
    file = {
        "model": {
            "events": {
                "relapse": {"baseline": "unspecified", "terms": "trt + age", "random": "1 + trt", "cluster": "id"}
            }
        }
    }
    assert estimates(file, called_id) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(jmsim.InputError, match="has no column 'id'"):
        jmsim.fit(CENTRES, bare, settings=["data.id=id"])


def test_a_decimal_comma_is_seen_in_the_first_column_of_a_table_without_ids():
    Path("d.csv").write_text("time;status\n1,5;1\n2,5;1\n")
    file = {"model": {"events": {"e": {"baseline": "exponential"}}}}
    assert estimates(file, "d.csv", method="parametric") == pytest.approx({"e.rate": 0.5})


def test_clusters_of_one_and_without_events_and_tied_times_are_ordinary():
    def change(columns):
        columns["centre"][0], columns["status"][10:20] = "alone", [0] * 10
        columns["time"] = np.ceil(np.multiply(columns["time"], 10))

    printed = run("fit", CENTRES, saved(CENTRES, change))
    assert "41 clusters, of size 1 to 10" in printed
    assert "; 0 with no event" not in printed


def test_zygosity_may_be_in_words_and_a_twin_may_be_alone():
    def change(columns):
        columns["mz"] = ["MZ" if mz else "dz" for mz in columns["mz"]]

    assert estimates(TWINS, saved(TWINS, change)) == estimates(TWINS, saved(TWINS))
    printed = run("fit", TWINS, saved(TWINS, setting("pair", "alone", slice(1))))
    assert "299 monozygotic and 300 dizygotic pairs, and 2 with one twin only" in printed


def test_ages_in_whole_years_give_nearly_the_components_of_exact_ages():
    exact, wald = jmsim.simulate(TWINS), ["methods.phmm.intervals=wald"]
    years = exact.drop_columns("time").append_column("time", pc.ceil(exact["time"]))
    assert estimates(TWINS, years, settings=wald) == pytest.approx(estimates(TWINS, exact, settings=wald), abs=0.03)


def posthumous(columns):
    row = columns["status"].index(1)
    columns["t"][row], columns["id"] = columns["time"][row] + 0.01, [f"P{k}" for k in columns["id"]]
    columns["id"] = ["Ada" if k == columns["id"][row] else k for k in columns["id"]]


@pytest.mark.parametrize(
    ("file", "change", "options", "message"),
    [
        (CENTRES, setting("centre", "7"), [], "centre is '7' for all, and a single cluster"),
        (CENTRES, setting("centre", None, slice(1)), [], "centre is missing for id 1"),
        (CENTRES, lambda c: (c.pop("id"), setting("centre", None, slice(1))(c)), [], "missing for row 2"),
        (CENTRES, lambda c: None, ["--set=data.entry=age"], "age is less than zero"),
        (CENTRES, lambda c: None, ["--scenario=s.yaml"], "no scenario can be written from a fit with `cluster`"),
        (CENTRES, lambda c: None, ["--set=model.events.relapse.origin=1"], "is not after its origin, 1,"),
        (
            TWINS,
            setting("pair", "1", slice(3)),
            [],
            "d.csv:2: pair is '1' (and in 2 more rows); this pair has 3 members",
        ),
        (TWINS, setting("mz", 0, slice(1)), [], "d.csv:2: pair is '1' (and in 1 more rows); mz differs within"),
        (TWINS, setting("mz", 1), [], "600 monozygotic and 0 dizygotic pairs, and one zygosity alone"),
        (TWINS, setting("mz", 2, slice(2)), [], "write MZ, 1 or true"),
        (REVIVAL, posthumous, [], "y is measured after death for id Ada"),
        (REVIVAL, posthumous, ["--set=data.after_event=drop"], "y is measured after death for id Ada"),
        (REVIVAL, setting("status", 0), [], "no deaths in status, so the revival model cannot be fitted"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(file, change, options, message):
    assert message in run("fit", file, saved(file, change), *options, code=2)


def test_a_measurement_on_the_day_of_death_is_ordinary():
    def change(columns):
        row = columns["status"].index(1)
        columns["t"][row] = columns["time"][row]

    assert jmsim.fit(REVIVAL, saved(REVIVAL, change)).ok


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (TRIAL, "model.events.death.cluster=site", "`cluster` together with markers"),
        (TRIAL, "model.events.death.origin=1", "`origin` together with markers"),
        (TRIAL, "design.covariates.age.per=cluster", "there are no clusters"),
        (TRIAL, "design.clusters={count: 5}", "no event has a `cluster`"),
        (TRIAL, "model.markers.z.range=2", "belongs to a marker with a `revival` mean"),
        (CENTRES, "design.clusters.count=1", "a single cluster"),
        (CENTRES, "design.clusters.count=801", "at most N"),
        (CENTRES, "design.clusters.size=3", "makes 120 subjects; remove N"),
        (CENTRES, "design.clusters=null", "design.clusters: is missing"),
        (TRIAL, "model.events.death.entry_selects=clusters", "is for an event with a `cluster`"),
        (TRIAL, "design.entry={type: uniform, max: 1, per: cluster}", "there are no clusters"),
        (
            CENTRES,
            "methods.phmm={model: {events: {relapse: {baseline: weibull, random: 1 + t}}}}",
            "change smoothly in time",
        ),
        (CENTRES, "model.events.relapse.form=aft", "needs proportional hazards"),
        (
            CENTRES,
            "model.events.relapse={cluster: centre, recurrent: true, entry_selects: clusters}",
            "keeps nobody from entering",
        ),
        (CENTRES, "model.events.relapse.terms=centre", "names the clusters"),
        (CENTRES, "model.events.other={cluster: centre}", "a model has one event"),
        (TWINS, "model.events.onset.recurrent=true", "not available for a recurrent event"),
        (REVIVAL, "model.events.death.baseline=unspecified", "there is none to draw from"),
        (TWINS, "design.twins.dz=0", "one zygosity alone"),
        (TWINS, "model.events.onset.random=1", "`twins` already gives the random effects"),
        (TWINS, "model.events.onset.twins.unique=-1", "or 'free'"),
        (REVIVAL, "design.truncation=false", "does not exist after death"),
        (REVIVAL, "design.covariates.T={type: normal}", "reserved in a revival model"),
        (REVIVAL, "model.markers.y.random=1 + t", "varies by its `parts`"),
        (REVIVAL, "model.events.death.terms=value(y)", "the marker depends on death"),
        (REVIVAL, "model.events.death={baseline: harmonic, terms: arm}", "has no covariates"),
    ],
)
def test_a_bad_scenario_is_refused_by_name(file, change, message):
    assert message in run("check", file, "--set", change, code=2)


@pytest.mark.parametrize(
    ("clusters", "size", "sizes"),
    [({"count": 3}, 11, [4, 4, 3]), ({"count": 2, "size": 3}, None, [3, 3]), ({"sizes": [1, 5, 2]}, None, [1, 5, 2])],
)
def test_clusters_have_their_planned_sizes(clusters, size, sizes):
    table = jmsim.simulate(CENTRES, settings={"design.clusters": clusters, "design.N": size})
    assert np.unique(table["centre"].to_pylist(), return_counts=True)[1].tolist() == sizes


def test_members_share_what_is_drawn_per_cluster_and_random_sizes_leave_none_empty():
    settings = ["design.clusters={count: 30, sizes: random}", "design.N=60", "design.covariates.age.per=cluster"]
    settings += ["design.censoring={type: uniform, max: 1e-5, per: cluster}"]
    table = jmsim.simulate(CENTRES, range(1, 3), settings=settings)
    counts = [
        table.group_by(["replicate", *keys]).aggregate([]).num_rows for keys in (["centre"], ["centre", "age", "time"])
    ]
    assert [*counts, len(pc.unique(table["age"])), len(pc.unique(table["time"]))] == [60] * 4
    assert table["centre"].to_pylist()[:60] != table["centre"].to_pylist()[60:]


def test_a_range_of_replicates_is_each_of_them_in_turn():
    run("simulate", REVIVAL, "--replicate", "2-4", "--out", "all.csv")
    run("simulate", REVIVAL, "--replicate", "3", "--out", "one.csv")
    table = read_csv("all.csv")
    assert pc.unique(table[0]).to_pylist() == [2, 3, 4]
    assert table.filter(pc.field("replicate") == 3).drop_columns("replicate") == read_csv("one.csv")
    for bad, message in (("4-2", "not 0"), ("0-2", "not 0"), ("1-9999999", "a table holds"), ("x", "or a range")):
        assert message in run("simulate", REVIVAL, "--replicate", bad, code=2)


def test_a_revival_fit_becomes_a_scenario_with_its_estimates_as_truth():
    run("fit", REVIVAL, saved(REVIVAL), "--scenario", "s.yaml")
    rows = jmsim.run("s.yaml", methods=["revival"], replicates=1, jobs=1, progress=False).estimates().to_pylist()
    assert {row["parameter"]: row["truth"] for row in rows} == pytest.approx(estimates(REVIVAL, "d.csv"), rel=1e-5)


def test_likelihood_ratio_tests_know_which_variances_are_on_the_boundary():
    def test(file, small, large=(), method=None):
        fits = (jmsim.fit(file, saved(file), settings=s, method=m) for s, m in ((small, method), (large, None)))
        return jmsim.lrt(*fits)

    weibull = ["model.events.relapse={baseline: weibull, terms: trt, cluster: centre}"]
    assert "equal mixture" in str(test(CENTRES, weibull, weibull, "parametric"))
    assert "equal mixture" in str(test(REVIVAL, ["model.markers.y.parts=[serial, noise]"]))
    assert "mixture" not in str(test(REVIVAL, ["model.markers.y.revival=1 + T + s"]))
    with pytest.raises(jmsim.InputError, match="not nested"):
        test(REVIVAL, ["model.markers.y.revival=1 + t:arm"])
    with pytest.raises(jmsim.InputError, match="allow for clusters differently"):
        test(CENTRES, [], method="gamma_frailty")


def test_exploring_finds_a_marker_that_follows_the_time_left_alone():
    def change(columns):
        columns["y"] = np.sqrt(np.minimum(np.floor(columns["time"]), 4) - np.minimum(np.floor(columns["t"]), 4))

    options = saved(REVIVAL, change), "--width=1", "--groups=5"
    found = json.loads(run("explore", REVIVAL, *options, "--format=json"))
    assert found["forward"]["means"][1] == [1, 0, None, None, None]
    squares = {name: line["sum_of_squares"] for name, line in found["anova"].items()}
    assert squares.pop("reverse time") > 0.1
    assert squares == pytest.approx(dict.fromkeys(squares, 0), abs=1e-12)
    assert "Analysis of variance" in run("explore", REVIVAL, *options, "--plot=a.svg")
    assert "Time before death" in Path("a.svg").read_text()


@pytest.mark.parametrize(
    ("file", "option", "message"),
    [
        (CENTRES, "--groups=9", "needs a marker"),
        (TRIAL, "--width=0", "above zero"),
        (TRIAL, "--groups=1", "from 2 to 30"),
        (TRIAL, "--marker=q", "no marker 'q'"),
        (TRIAL, "--plot=a.jpg", ".png, .pdf or .svg"),
    ],
)
def test_exploring_refuses_what_it_cannot_do(file, option, message):
    assert message in run("explore", file, saved(file), option, code=2)


def test_kaplan_meier_takes_levels_for_a_column_of_its_own_and_explains_its_boundary():
    Path("d.csv").write_text("time,status,site\n1,1,a\n2,1,a\n1,1,b\n4,0,b\n")
    file = {
        "data": {"factors": {"site": "b"}},
        "model": {"events": {"e": {}}},
        "methods": {"km": {"by": "site", "times": 3}},
    }
    fit = jmsim.fit(file, "d.csv")
    assert [p.estimate for p in fit.parameters.values()] == [0.5, 0]
    assert "survival is 0 or 1" in fit.message


def test_a_study_of_a_marker_alone_has_no_censored_share():
    settings = ["model.events=null", "truth.death=null", "design.censoring=null"]
    printed = run("run", TRIAL, "--methods=mixed", "--replicates=2", "-j1", *(f"--set={s}" for s in settings))
    assert "z.sigma" in printed
    assert "censored" not in printed
