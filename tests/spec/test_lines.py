"""An error names the line on which the faulty value is written, wherever that value is then used."""

from pathlib import Path

import pytest

import jmsim
from jmsim.api.check import check

FILE = """\
model:
  markers:
    z:
      family: gaussian
      fixed: 1 + t
      random: 1
  events:
    death:
      baseline: weibull
      terms: value(z)
truth:
  z: {coef: {Intercept: 0, t: 1}, tau: {Intercept: 1}, sigma: 1}
  death: {coef: {value(z): 0.5}, rate: 1, shape: 1}
design:
  N: 20
  visits: [0, 1, 2]
  covariates: {w: {type: switch, rate: 1}}
  censoring: {type: administrative, at: 2}
replicates: 1
"""
MODEL_FILE = FILE[: FILE.index("truth:")]
OWN_MODELS = [
    "generate: {events: {death: {baseline: gompertz}}}\n",
    "generate: {markers: {z: {response: y}}, events: {death: {time: days}}}\n",
    "methods:\n  jm:\n    model: {markers: {z: {random: 1 + t}}}\n",
]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def error(text, *settings, command=check):
    Path("s.yaml").write_text(text)
    with pytest.raises(jmsim.InputError) as caught:
        command("s.yaml", settings=settings)
    return str(caught.value)


def marked(text):
    return f"s.yaml:{text.count(chr(10), 0, text.index('# here')) + 1}: "


@pytest.mark.parametrize("own", OWN_MODELS)
@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("family: gaussian", "family: negbin", "markers.z.family"),
        ("fixed: 1 + t", "fixed: 1 + log(t)", "markers.z.fixed"),
        ("terms: value(z)", "terms: age", "events.death.terms"),
    ],
)
def test_an_inherited_fault_is_that_of_the_model(own, old, new, key):
    text = FILE.replace(old, f"{new}  # here") + own
    assert error(text).startswith(f"{marked(text)}model.{key}: ")


@pytest.mark.parametrize(
    "more",
    [
        "generate:\n  markers:\n    z:\n      family: negbin  # here\n",
        "generate:\n  events:\n    death:\n      strata: w  # here\n",
        "methods:\n  jm:\n    model:\n      events:\n        death:\n          strata: w  # here\n",
        "methods:\n  - nts\n  - jm:\n      model:\n        markers:\n          z: {family: negbin}  # here\n",
        "methods:\n  - nts\n  - jm:\n      ties: breslow\n      nodes: 2  # here\n",
        "methods:\n  - nts\n  - bayes  # here\n",
        "methods:\n  mine:\n    ties: efron\n    use: coks  # here\n",
        "generate: {events: {death: {time: d}}}\nvary:\n  model.markers.z.family:\n  - gaussian\n  - negbin  # here\n",
        "vary:\n  design.censoring:\n  - type: administrative\n    at: -1  # here\n",
        "vary:\n- design.N: 30\n- methods.jm:\n    ties: breslow\n    nodes: 2  # here\n",
        "methods:\n  nts: &shared\n    ties: breslow\n    reml: true  # here\n  cox: *shared\n",
        "methods:\n  nts: &shared\n    reml: true  # here\n  cox:\n    <<: *shared\n    ties: efron\n",
        "methods:\n  nts: &shared\n    ties: efron\n  cox:\n    ties: exact  # here\n    <<: *shared\n",
        # The merged `model`, which has knots, is replaced whole.
        "methods:\n  jm: &shared\n    model: {events: {death: {baseline: piecewise, knots: 1}}}\n"
        "  nts:\n    <<: *shared\n    model: {events: {death: {bounds: [0, 1]}}}  # here\n",
    ],
)
def test_a_fault_is_found_in_generate_methods_vary_anchors_and_merges(more):
    assert error(FILE + more).startswith(marked(FILE + more))


@pytest.mark.parametrize("own", OWN_MODELS)
def test_an_inherited_fault_that_was_set_is_that_of_the_option(own):
    assert error(FILE + own, "model.markers.z.family=negbin").startswith("s.yaml, --set model.markers.z.family: fam")


def test_a_change_that_conflicts_with_what_it_inherits_is_at_fault():
    text = FILE + "methods:\n  cox:\n    model: {markers: {z: null}}  # here\n"
    message = error(text)
    assert message.startswith(f"{marked(text)}methods.cox.model: events.death.terms, which this inherits from `model`")


def test_a_conflict_that_only_fitting_shows_says_whose_model_has_it():
    text = FILE.replace("weibull", "gompertz  # here") + "methods: {jm: {model: {events: {death: {form: aft}}}}}"
    assert error(text).startswith(marked(text)) and error(text).endswith("(in the model of the method jm)")


def test_a_markdown_fence_is_named():
    assert error(f"```yaml\n{FILE}```\n").startswith("s.yaml:1: ``` is Markdown")


@pytest.mark.parametrize("fault", ["baseline: weibul", "terms: age"])
def test_fit_names_the_line_of_a_methods_own_model(fault):
    Path("s.yaml").write_text(FILE)
    data = jmsim.simulate("s.yaml")
    text = f"{MODEL_FILE}methods:\n  jm:\n    model:\n      events:\n        death:\n          {fault}  # here\n"
    assert error(text, command=lambda file, settings: jmsim.fit(file, data)).startswith(marked(text))
