import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from jmsim.errors import InputError
from jmsim.spec.design.visits import Schedule
from jmsim.spec.sources.paths import parse_path
from jmsim.spec.study.study import load_study

CONFIGS = Path(__file__).parents[2] / "configs"
TEXT = """\
seed: 1
model:
  markers:
    z: {fixed: 1 + t + t:arm, random: 1 + t}
  events:
    death: {terms: arm + value(z)}
truth:
  z:
    coef: {Intercept: 0, t: 0.3, "t:arm": -0.1}
    tau: {Intercept: 1, t: 0.2}
    sigma: 0.5
  rho: {"z.Intercept, z.t": 0.2}
  death: {coef: {arm: 0, value(z): 1}, rate: 1e-1, shape: 1}
design:
  N: 50
  n_i: 3
  visits: {from: 0, to: 1}
  covariates:
    arm: {type: balanced}
  censoring: {type: exponential, fraction: 0.2}
methods: [jm, mts]
"""


@pytest.fixture
def write(tmp_path):
    def write(extra="", old="", new=""):
        assert old in TEXT
        (tmp_path / "s.yaml").write_text(TEXT.replace(old, new) + extra)
        return tmp_path / "s.yaml"

    return write


def only(file, *settings, **options):
    (cell,) = load_study(file, settings, **options).cells
    return cell


def sizes(study):
    return [(cell.scenario.design.N, cell.scenario.truth["z.sigma"]) for cell in study.cells]


@pytest.mark.parametrize("file", sorted(CONFIGS.glob("*.yaml")), ids=lambda file: file.stem)
def test_shipped_scenarios_load_and_their_resolved_form_gives_the_same_cells(file):
    study = pickle.loads(pickle.dumps(load_study(file, ["seed=5"], replicates=3)))
    again = load_study(json.loads(json.dumps(study.document)))
    assert again.name == file.stem
    assert [(c.id, c.scenario) for c in again.cells] == [(c.id, c.scenario) for c in study.cells]


def test_defaults_are_those_of_the_manual(write):
    scenario = only(write(old="methods: [jm, mts]")).scenario
    assert (scenario.level, scenario.design.truncation, scenario.design.sampler) == (0.95, True, "exact")
    assert (scenario.model.markers["z"].family, scenario.model.events["death"].form) == ("gaussian", "ph")
    assert (list(scenario.methods), scenario.truth["death.rate"]) == (["jm"], 0.1)


def test_a_mapping_crosses_and_a_list_gives_cells_one_by_one(write):
    crossed = load_study(write("vary: {design.N: [10, 20], truth.z.sigma: [1, 2]}"))
    assert sizes(crossed) == [(10, 1), (10, 2), (20, 1), (20, 2)]
    assert crossed.cells[1].settings == {"design.N": 10, "truth.z.sigma": 2}
    listed = load_study(write("vary: [{}, {design.N: 10}, {truth.z.sigma: 2}]"))
    assert sizes(listed) == [(50, 0.5), (10, 0.5), (50, 2)]


@pytest.mark.parametrize(
    ("vary", "setting", "expected"),
    [
        ("{design.N: [10, 20]}", "design.N=30", [(30, 0.5)]),
        ("{design.N: [10, 20]}", "design.N=[30, 40, 60]", [(30, 0.5), (40, 0.5), (60, 0.5)]),
        ("{design.N: [10, 20]}", "vary.truth.z.sigma=[3]", [(10, 3), (20, 3)]),
        ("{design.N: [10, 20]}", "vary=null", [(50, 0.5)]),
        ("{truth.z.sigma: [1, 2]}", "truth.z={sigma: 4}", [(50, 4)]),
        ("{truth.z: [{sigma: 1, x: 1}, {sigma: 2, x: 2}]}", "truth.z.sigma=4", [(50, 4), (50, 4)]),
        ("[{}, {design.N: 10}, {truth.z.sigma: 2}]", "design.N=30", [(30, 0.5), (30, 2)]),
        ("[{design.N: 10}, {design.N: 20, truth.z.sigma: 2}]", "design.N=30", [(30, 0.5), (30, 2)]),
        ("{design.visits: [[0, 1], [0, 2]]}", "design.visits=[0, 1, 5]", [(50, 0.5)]),
    ],
)
def test_set_wins_over_vary(write, vary, setting, expected):
    study = load_study(write(f"vary: {vary}"), [setting])
    assert sizes(study) == sizes(load_study(study.document)) == expected


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("truth.z.coef.t:arm", ("truth", "z", "coef", "t:arm")),
        ("coef.dose[0.5]", ("coef", "dose[0.5]")),
        ("coef.I(t^0.5).x", ("coef", "I(t^0.5)", "x")),
        ("coef.`log.bili`", ("coef", "log.bili")),
    ],
)
def test_paths_split_only_outside_brackets_and_backticks(text, path):
    assert parse_path(text) == path


def test_set_reaches_any_path(write):
    scenario = only(
        write(),
        "truth.z.coef.t:arm=1e-3",
        "truth.z.coef.g[a=1.5]=2",
        "truth.z.coef.I(t ** 2)=3",
        "truth.rho.z.Intercept,z.t=0.7",
        "design.censoring.0.fraction=0.4",
        "methods.mts.bootstraps=9",
    ).scenario
    assert [scenario.truth[f"z.coef.{term}"] for term in ("t:arm", "g[a=1.5]", "I(t^2)")] == [0.001, 2, 3]
    assert (scenario.rho, scenario.design.censoring[0].fraction) == ({("z.Intercept", "z.t"): 0.7}, 0.4)
    assert {label: m.options for label, m in scenario.methods.items()} == {"jm": {}, "mts": {"bootstraps": 9}}


def test_set_takes_list_positions_and_null_removes(write):
    mechanisms = "design.censoring=[{type: exponential, rate: 1}, {type: administrative, at: 5}]"
    scenario = only(write(), mechanisms, "design.censoring.1.at=3", "truth.rho=null").scenario
    assert (scenario.design.censoring[1].at, scenario.rho) == (3, None)


def test_the_api_takes_numpy_values_and_leaves_the_callers_mapping_alone():
    document = yaml.safe_load(TEXT.replace("1e-1", "0.1")) | {"vary": {"design.N": np.arange(10, 12)}}
    assert sizes(load_study(document, {"truth.z.sigma": np.float32(2)})) == [(10, 2), (11, 2)]
    assert document["truth"]["z"]["sigma"] == 0.5


@pytest.mark.parametrize(
    ("setting", "same"),
    [
        ("design.N=5e1", True),
        ("truth.death.shape=1.0", True),
        ("design.visits=[0, 0.5, 1]", True),
        ("design.censoring=[{type: exponential, fraction: 0.2}]", True),
        ("model.markers.z.fixed=t+t :arm", True),
        ("model.markers.z.family=gaussian", True),
        ("truth.rho={'z.t, z.Intercept': 0.2}", True),
        ("replicates=7", True),
        ("methods.mts.bootstraps=7", True),
        ("name=other", True),
        ("seed=2", False),
        ("design.N=51", False),
        ("design.missed=0.1", False),
        ("design.truncation=false", False),
        ("design.covariates.arm.type=bernoulli", False),
        ("truth.z.sigma=0.5000001", False),
        ("generate.events.death.form=aft", False),
        ("independent_cells=true", False),
    ],
)
def test_a_cells_id_changes_exactly_when_its_data_do(write, setting, same):
    assert (only(write(), setting).id == only(write()).id) == same


def test_cells_that_vary_a_methods_option_have_their_own_ids(write):
    first, second = load_study(write("vary: {methods.mts.bootstraps: [10, 20]}")).cells
    assert first.id != second.id
    assert first.scenario.data_settings() == second.scenario.data_settings()


def test_generate_and_methods_each_override_the_model_for_themselves(write):
    scenario = only(
        write("generate: {markers: {z: {curve: a * exp(b * t), parameters: {a: 1, b: 0}}}}"),
        "methods.cox={use: nts, reml: true, model: {events: {death: {baseline: unspecified}}}}",
        "methods.alone={use: mixed, model: {events: {death: null}}, truth: {z: {coef: {t: 2}}}}",
    ).scenario
    generating, (jm, _, cox, alone) = scenario.generating.markers["z"], scenario.methods.values()
    assert (generating.fixed, [term.text for term in generating.random.terms]) == (None, ["a", "b"])
    assert jm.model == scenario.model != scenario.generating
    assert (cox.use, cox.options, cox.model.events["death"].baseline) == ("nts", {"reml": True}, "unspecified")
    assert cox.model.events["death"].terms == jm.model.events["death"].terms
    assert (alone.model.events, alone.truth) == ({}, {"z.coef.t": 2})


def test_methods_picks_labels_or_adds_a_method_with_its_defaults(write):
    methods = only(write(), "methods.mts.bootstraps=9", methods=["oracle", "mts"]).scenario.methods
    assert [(m.use, m.options) for m in methods.values()] == [("oracle", {}), ("mts", {"bootstraps": 9})]


def test_a_marker_overrides_only_the_visit_settings_that_it_gives(write):
    design = only(write(), "design.visits.jitter=0.1", "design.markers.z={n_i: 2, missed: 0.3}").scenario.design
    assert design.schedule("z") == Schedule((0, 1), jitter=0.1, missed=0.3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("design:", "desing:", ":14: desing: unknown key; did you mean 'design'"),
        ("random:", "randon:", ":4: model.markers.z.randon: unknown key; did you mean 'random'"),
        ("  N: 50\n", "", ":14: design.N: is missing"),
        ("N: 50", "N: true", ":15: design.N: must be a whole number, not true"),
        ("N: 50", "N: 10000000", ":15: design.N: N x visits is 30,000,000; the limit"),
        ("sigma: 0.5", "sigma: .nan", ":11: truth.z.sigma: must be a number"),
        ("sigma: 0.5", "sigma: 0.5\n  z.sigma: 1", ":12: truth.z.sigma: z.sigma is given twice"),
        ('z.t": 0.2', 'z.t": 2', ":12: .*between -1 and 1"),
        ("arm + value(z)", "value(zz)", ":6: model.events.death.terms: .*did you mean 'z'"),
        ("arm + value(z)", "z", r":6: .*did you mean 'value\(z\)'"),
        ("1 + t + t:arm", "eval(t)", ":4: model.markers.z.fixed: unknown function 'eval'"),
        ("fixed: 1 + t + t:arm, random: 1 + t", "curve: a*t, parameters: {b: 1}", ":4: .*parameters.b: .*'?a"),
        ("fraction: 0.2", "fraction: 20", ":20: design.censoring.fraction: must be less than 1"),
        ("fraction: 0.2", "fraction: 0.2, rate: 1", ":20: design.censoring: needs either"),
        ("exponential", "exponental", ":20: design.censoring.type: .*did you mean 'exponential'"),
        ("balanced", "balanced, levels: [no, yes]", ":19: .*quote it"),
        ("balanced", "normal, mean: 2 * age", ":19: .*not an earlier covariate"),
        ("balanced", "categorical, levels: [a, b], p: [0.5, 0.6]", ":19: .*sum to 1"),
        ("{from: 0, to: 1}", "[0, 1]", ":16: design.n_i: .*remove n_i"),
        ("to: 1}", "to: 1, jitter: 0.3}", ":17: .*at most 0.25"),
        ("to: 1}", "to:1}", ":17: .*space after the colon"),
        ("[jm, mts]", "[jm, jm]", ":21: .*twice"),
        ("[jm, mts]", "\n  a:\n    model: {events: {death: {from: aft}}}", ":23: methods.a.model.*'form'"),
        ("seed: 1", "name: ../up", ":1: name: .*folder"),
        ("seed: 1", "vary:\n  design.N:\n  - 10\n  - 0", r":4: design.N: .*\(in the cell design.N=0\)"),
        ("seed: 1", "vary:\n  desgn.N: [10]", ":2: desgn: .*did you mean 'design'"),
        ("seed: 1", "vary: {design.N: 10}", ":1: vary.design.N: must be a list"),
        ("seed: 1", "vary: {design.N: [10, 10.0]}", ":1: vary: repeats the data"),
    ],
)
def test_an_error_gives_file_line_key_and_remedy(write, old, new, message):
    with pytest.raises(InputError, match=f"s.yaml{message}"):
        load_study(write(old=old, new=new))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("design.NN=3", "--set design.NN: unknown key; did you mean 'N'"),
        pytest.param("model.markers.z.fixed=" + "1" * 100_000 + "x", "the limit is 4,000", id="long"),
        ("design.N", "write path=value"),
        ("design.N.x=1", "has no keys"),
        ("design..N=1", "is not a path"),
        ("design.N=[1", "--set design.N: not valid YAML"),
        ("vary.design.N=[1]", "--set vary.design.N: design.N: must be 2 or more"),
    ],
)
def test_a_bad_setting_is_blamed_on_the_option(write, setting, message):
    with pytest.raises(InputError, match=message):
        load_study(write(), [setting])


def test_errors_from_later_layers_get_their_line_too(write):
    study = load_study(write("vary:\n  truth.z.sigma: [1, -1]"))
    for key, line in (("truth", "z", "sigma"), 23), (("truth", "z", "tau", "x"), 10):
        with pytest.raises(InputError, match=f"s.yaml:{line}: .*sigma=-1"), study.blame(study.cells[1]):
            raise InputError("wrong", key)


@pytest.mark.parametrize(("label", "place"), [("mts", "s.yaml:23"), ("nts", "s.yaml")])
def test_a_method_is_blamed_on_a_line_only_if_the_file_lists_it(write, label, place):
    study = load_study(write(old="[jm, mts]", new="\n- jm\n- mts"), methods=[label])
    with pytest.raises(InputError, match=f"{place}: methods.{label}: wrong"), study.blame():
        raise InputError("wrong", ("methods", label))


def test_too_many_cells_are_refused_before_any_is_built(write):
    with pytest.raises(InputError, match="the limit is 10,000"):
        load_study(write("vary:\n" + "".join(f"  truth.x{i}: [1, 2, 3]\n" for i in range(40))))


def paths(data, above=()):
    for key, value in data.items() if isinstance(data, dict) else ():
        yield ".".join(f"`{part}`" for part in (*above, key))
        yield from paths(value, (*above, key))


OPTIONAL = ["vary", "generate", "data", "name", "model.correlated", "truth.covariance", "design.markers.z"]


@given(
    st.sampled_from([*paths(yaml.safe_load(TEXT)), *OPTIONAL]),
    st.sampled_from([None, True, -1, 0.5, 1e308, "", "x", [], [[]], [1, "a"], {}, {"z": None}, {"z": []}]),
)
def test_any_value_anywhere_is_accepted_or_refused_as_input(path, value):
    try:
        assert load_study(yaml.safe_load(TEXT.replace("1e-1", "0.1")), {path: value}).cells
    except InputError as error:
        assert error.message


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("design.censorin=null", "design.censorin: is not there.*'censoring'"),
        ("generate={markers: {z: {randon: null}}}", "generate.markers.z.randon: is not there.*'random'"),
        ("methods.jm.model={event: null}", "methods.jm.model.event: is not there.*'events'"),
    ],
)
def test_removing_a_misspelt_key_is_refused(write, setting, message):
    with pytest.raises(InputError, match=message):
        load_study(write(), [setting])


def test_removing_what_is_merely_absent_changes_nothing(write):
    absent = "design.entry=null", "model.markers.y=null", "design.visits.times=null", "truth.covariance=null"
    assert only(write(), *absent).id == only(write()).id


def test_setting_visits_at_a_rate_removes_their_number(write):
    assert only(write(), "design.visits={rate: 2, to: 1}").scenario.design.n_i is None
