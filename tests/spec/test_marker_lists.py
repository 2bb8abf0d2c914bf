"""A key or a term that lists markers means what the same file means when it is written out."""

from pathlib import Path

import pytest

from jmsim.errors import InputError
from jmsim.formula.formula import Formula
from jmsim.spec.sources.shorthand import shared_value
from jmsim.spec.study.model_file import load_model
from jmsim.spec.study.study import load_study
from jmsim.study.cells.cell import prepare_data

SHORT = """\
model:
  markers:
    y1..y3:
      fixed: 1 + t
      random: 1 + t
    y3: {random: 1}
  events:
    death: {baseline: exponential, terms: value(y1..y3)}
truth:
  y1..y3:
    coef: {Intercept: 0, t: 1}
    tau: {Intercept: 1}
    sigma: 0.5
  [y1, y2]:
    tau: {t: 0.2}
  y2.coef.t: -1
  rho: 0.2
  death:
    coef:
      value(y1..y3): [0.1, 0.2, 0.3]
    rate: 0.1
design:
  N: 20
  visits: [0, 1, 2]
  censoring: {type: administrative, at: 2}
"""
LONG = """\
model:
  markers:
    y1: {fixed: 1 + t, random: 1 + t}
    y2: {fixed: 1 + t, random: 1 + t}
    y3: {fixed: 1 + t, random: 1}
  events:
    death: {baseline: exponential, terms: value(y1) + value(y2) + value(y3)}
truth:
  y1: {coef: {Intercept: 0, t: 1}, tau: {Intercept: 1, t: 0.2}, sigma: 0.5}
  y2: {coef: {Intercept: 0, t: -1}, tau: {Intercept: 1, t: 0.2}, sigma: 0.5}
  y3: {coef: {Intercept: 0, t: 1}, tau: {Intercept: 1}, sigma: 0.5}
  rho: 0.2
  death: {coef: {value(y1): 0.1, value(y2): 0.2, value(y3): 0.3}, rate: 0.1}
""" + SHORT[SHORT.index("design:") :]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def study(text, *settings):
    Path("s.yaml").write_text(text)
    return load_study("s.yaml", settings)


def scenario(*settings, text=SHORT):
    return study(text, *settings).cells[0].scenario


def population(text, *settings):
    loaded = study(text, *settings)
    with loaded.blame(loaded.cells[0]):
        return prepare_data(loaded.cells[0]).population


def refusal(text, *settings):
    with pytest.raises(InputError) as caught:
        population(text, *settings)
    return str(caught.value)


def sigmas(scenario):
    return [scenario.truth[f"y{k}.sigma"] for k in (1, 2, 3)]


def test_the_shorthand_names_the_same_cell_as_the_file_written_out():
    assert study(SHORT).cells[0].id == study(LONG).cells[0].id


def test_a_stored_scenario_and_a_model_file_have_plain_names():
    loaded = study(SHORT)
    assert list(loaded.document["model"]["markers"]) == ["y1", "y2", "y3"]
    assert load_study(loaded.document).cells[0].id == loaded.cells[0].id
    assert list(load_model("s.yaml").method.model.markers) == ["y1", "y2", "y3"]


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("value(y1..y3)", "value(y1) + value(y2) + value(y3)"),
        ("slope([a, `b c`, y9..y10], lag=1)", "slope(a, 1) + slope(`b c`, 1) + slope(y9, 1) + slope(y10, 1)"),
        ("area(y09..y10):arm", "area(y09):arm + area(y10):arm"),
        ("effect(y1..y2.t)", "effect(y1.t) + effect(y2.t)"),
        ("random(y1..y3) - random(y2)", "random(y1) + random(y3)"),
    ],
)
def test_an_association_of_a_list_is_the_sum_of_its_terms(short, long):
    assert Formula.parse(short) == Formula.parse(long)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("value(y1..y999999999999)", "over 60 markers"),
        ("value(y3..y1)", "write y1..y3"),
        ("value(y1..20)", r"as value\(y1..y3\)"),
        ("value(y1..y03)", "leading zeros"),
        ("value(a, b)", "in brackets"),
        ("value([a, a])", "'a' twice"),
        ("value([a, ])", "empty name"),
        ("value([a, b", "cannot read"),
    ],
)
def test_a_faulty_list_is_refused_with_a_remedy(formula, words):
    with pytest.raises(InputError, match=words):
        Formula.parse(formula)


def test_a_single_name_overrides_a_list_even_from_above_it():
    assert sigmas(scenario(text=SHORT.replace("truth:\n", "truth:\n  y2: {sigma: 2}\n"))) == [0.5, 2, 0.5]


def test_one_number_serves_every_association_but_one_that_is_named():
    truth = scenario("truth.death.coef={value(y2): 0, value(y1..y3): 0.4}").truth
    assert [truth[f"death.coef.value(y{k})"] for k in (1, 2, 3)] == [0.4, 0, 0.4]


def test_set_reaches_one_marker_or_several():
    assert sigmas(scenario("truth.y2.sigma=2")) == [0.5, 2, 0.5]
    assert sigmas(scenario("truth.y1..y2.sigma=2")) == [2, 2, 0.5]
    assert sigmas(scenario("truth.[y1, y3].sigma=2")) == [2, 0.5, 2]
    assert scenario("truth.death.coef.value(y2..y3)=[7, 8]").truth["death.coef.value(y3)"] == 8


def test_vary_moves_markers_together_and_set_wins_for_its_own():
    varied = SHORT + "vary: {truth.y1..y3.sigma: [1, 2]}\n"
    assert [cell.settings for cell in study(varied).cells] == [{"truth.y1..y3.sigma": 1}, {"truth.y1..y3.sigma": 2}]
    assert [sigmas(cell.scenario) for cell in load_study(study(varied).document).cells] == [[1, 1, 1], [2, 2, 2]]
    assert [sigmas(cell.scenario) for cell in study(varied, "truth.y2.sigma=9").cells] == [[1, 9, 1], [2, 9, 2]]


def test_a_listed_path_has_a_value_only_if_its_markers_share_one():
    document = study(SHORT).document
    assert shared_value(document, ("truth", "y1..y3", "sigma")) == 0.5
    assert shared_value(document, ("truth", "y1..y3", "coef", "t")) is None


def test_lists_stand_wherever_markers_are_named():
    read = scenario(
        "model.correlated=[y1..y2.Intercept, [y1..y2.t, y3]]",
        "design.markers.y2..y3.missed=0.25",
        text=SHORT
        + "generate: {markers: {y1..y2: {fixed: 1}}}\n"
        + "departures: {markers: {y1..y2: {errors: {type: t, df: 5}}, y2: {errors: {type: skewed}}}}\n"
        + "methods:\n- mixed: {model: {markers: {y2..y3: null}, events: null}, truth: {y1..y2.sigma: 3}}\n",
    )
    assert read.model.correlated == (("y1.Intercept", "y2.Intercept"), ("y1.t", "y2.t", "y3"))
    assert [read.design.schedule(name).missed for name in read.model.markers] == [0, 0.25, 0.25]
    assert [marker.fixed.text for marker in read.generating.markers.values()] == ["1", "1", "1 + t"]
    assert [marker.errors.type for marker in read.departures.markers.values()] == ["t", "skewed"]
    assert list(read.methods["mixed"].model.markers) == ["y1"]
    assert read.methods["mixed"].truth == {"y1.sigma": 3, "y2.sigma": 3}


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("      random: 1 + t", "      randon: 1 + t", "s.yaml:5: model.markers.y1..y3.randon: unknown key"),
        ("{random: 1}", "{random: 1 +}", "s.yaml:6: model.markers.y3.random: unexpected end"),
        ("sigma: 0.5", "sigma: -1", "s.yaml:13: truth.y1..y3.sigma: must be more than 0"),
        ("{t: 0.2}", "{t: -1}", "s.yaml:15: truth.[y1, y2].tau.t: is a standard deviation"),
        ("t: -1", "t: x", "s.yaml:16: truth.y2.coef.t: must be a number"),
        ("0.2, 0.3]", "0.2]", "s.yaml:20: truth.death.coef.value(y1..y3): lists 2 values for 3 markers"),
        ("0.2, 0.3]", "x, 0.3]", "s.yaml:20: truth.death.coef.value(y1..y3): must be a number, not 'x'"),
        ("    y1..y3:", "    y1..y99999999:", "s.yaml:3: model.markers.y1..y99999999: the range names over 60"),
        ("    y3: {random: 1}", "    z1..z58: {fixed: 1}", "s.yaml:2: model.markers: has 61; the limit is 60"),
        ("    y1..y3:", "    y1, y2:", "s.yaml:6: model.markers.y3: needs either"),
        ("design:", "vary:\n  truth.y1..y3.sigma: [-1]\ndesign:", "s.yaml:23: truth.y1..y3.sigma: must be more"),
        ("design:", "vary:\n  truth.y3..y1.sigma: [1]\ndesign:", "s.yaml:23: truth.y3..y1: the range runs back"),
    ],
)
def test_an_error_names_the_line_and_key_that_were_written(old, new, start):
    assert refusal(SHORT.replace(old, new)).startswith(start)


@pytest.mark.parametrize("path", ["truth.y2.sigma", "truth.y1..y2.sigma"])
def test_an_error_names_the_setting_as_it_was_typed(path):
    assert refusal(SHORT, f"{path}=-1") == f"s.yaml, --set {path}: must be more than 0"


@pytest.mark.parametrize("path", ["truth.y1..y4.sigma", "design.markers.y1..y4.missed"])
def test_an_error_says_which_marker_of_a_list_is_at_fault(path):
    message = refusal(SHORT, f"{path}=0.1")
    assert message.startswith(f"s.yaml, --set {path}: ") and message.endswith("(for y4)")


def test_names_joined_by_commas_alone_get_advice():
    model = {"markers": {"a, b": {"fixed": 1}}, "events": {"death": {"terms": "value(a)"}}}
    with pytest.raises(InputError, match=r"in brackets, as \[a, b\]"):
        load_model({"model": model})


@pytest.mark.parametrize(
    ("name", "marker", "terms"),
    [
        ("bili, total", {}, "1"),
        ("[Na]", {}, "1"),
        ("y1..y3", {}, "value(`y1..y3`)"),
        ("y1..y3", {"response": "y"}, "1"),
    ],
)
def test_one_marker_may_have_a_name_that_resembles_a_list(name, marker, terms):
    model = {"markers": {name: {"fixed": 1} | marker}, "events": {"death": {"terms": terms}}}
    assert list(load_model({"model": model}).method.model.markers) == [name]


def test_sixty_markers_are_generated_from_one_definition():
    text = SHORT.replace("[0.1, 0.2, 0.3]", "0.01").replace("y1..y3", "y1..y60").replace("      random: 1 + t\n", "")
    drawn = population(text, "truth.y1..y2.tau.t=null")
    assert len(drawn.sample().markers) == 60
    assert (drawn.truth["death.coef.value(y60)"], drawn.truth["rho(y1.Intercept, y60.Intercept)"]) == (0.01, 0.2)


PAIRS = ["y1.Intercept, y1.t", "y1.Intercept, y2.t", "y1.Intercept, y2.Intercept", "y1.t, y2.t"]
PAIRS += ["y2.Intercept, y3.Intercept"]


@pytest.mark.parametrize(
    ("rho", "expected"),
    [
        ("{within: 0.3}", [0.3, 0, 0, 0, 0]),
        ("{within: 0.3, between: 0.1}", [0.3, 0.1, 0.1, 0.1, 0.1]),
        ("{within: 0.3, between: 0.1, same_term: 0.4}", [0.3, 0.1, 0.4, 0.4, 0.4]),
        ("{between: 0.1, same_term: {Intercept: 0.4}}", [0, 0.1, 0.4, 0.1, 0.4]),
        ("{'y2.t, y1.Intercept': 0, between: 0.1}", [0, 0, 0.1, 0.1, 0.1]),
        ("{y1..y2.Intercept: 0.5, between: 0.1}", [0, 0.1, 0.5, 0.1, 0.1]),
        ("{'y1..y3.Intercept, y1..y2.t': 0.2, 'y1.t, y1.Intercept': -0.2}", [-0.2, 0.2, 0, 0, 0]),
    ],
)
def test_a_pattern_gives_each_pair_its_correlation_and_named_pairs_override_it(rho, expected):
    truth = population(SHORT, f"truth.rho={rho}").truth
    assert [truth[f"rho({pair})"] for pair in PAIRS] == expected


def test_a_part_of_a_pattern_can_be_varied():
    text = SHORT.replace("rho: 0.2", "rho: {within: 0.3, between: 0}") + "vary: {truth.rho.between: [0, 0.1]}"
    assert [cell.scenario.rho_pattern.between for cell in study(text).cells] == [0, 0.1]
    assert population(text, "truth.rho.y1..y2.t=0.4").truth["rho(y1.t, y2.t)"] == 0.4


@pytest.mark.parametrize(
    ("rho", "words"),
    [
        ("{within: 0, between: 0.9}", "s.yaml:17: truth.rho: the random effects' covariance is not positive definite"),
        ("{within: 2}", "truth.rho.within: a correlation must lie between -1 and 1"),
        ("{betwen: 0.1}", "did you mean 'between'?"),
        ("{same_term: {intercept: 0.1}}", "did you mean 'Intercept'?"),
    ],
)
def test_a_faulty_pattern_is_refused_with_a_remedy(rho, words):
    assert words in refusal(SHORT.replace("rho: 0.2", f"rho: {rho}"))
