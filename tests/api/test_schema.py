import json
from importlib.resources import files
from pathlib import Path

import pytest
from click.testing import CliRunner
from jsonschema import Draft7Validator

from jmsim.cli.main import main
from jmsim.spec.study.study import apply, load_study, read_changes
from jmsim.spec.yaml.document import read_yaml

ROOT = Path(__file__).parents[2]
SHIPPED = files("jmsim").joinpath("schema.json").read_text()
VALIDATOR = Draft7Validator(json.loads(SHIPPED))
TEMPLATE = ROOT / "jmsim/cli/template.yaml"


def changed(*settings):
    return apply(read_yaml(TEMPLATE)[0], read_changes(settings))


def test_the_shipped_schema_is_current():
    printed = CliRunner().invoke(main, ["schema"]).stdout
    assert json.loads(printed) == json.loads(SHIPPED), "run: jmsim schema > jmsim/schema.json"
    Draft7Validator.check_schema(json.loads(printed))


def test_every_shipped_file_satisfies_it():
    paths = [TEMPLATE, *(path for path in ROOT.glob("configs/**/*.yaml") if path.parent.name != "names")]
    assert len(paths) > 50
    assert [(p.name, e.json_path) for p in paths for e in VALIDATOR.iter_errors(read_yaml(p)[0])] == []


@pytest.mark.parametrize(
    "setting",
    [
        "design.visits=[0, 1, 2]",
        "design.censoring={type: administrative, at: 5}",
        "design.covariates.site={type: categorical, levels: [1, 2]}",
        "methods=[jm, {mts: {bootstraps: 50}}]",
        "model.correlated=[z]",
        "data.keep=t > 0",
    ],
)
def test_it_takes_the_short_forms_that_jmsim_takes(setting):
    assert load_study(changed(setting)).cells
    assert VALIDATOR.is_valid(changed(setting))


@pytest.mark.parametrize(
    "setting",
    [
        "desing={}",
        "model.markers.z.randon=1",
        "design.N=1",
        "design.N=many",
        "level=95",
        "design.censoring={at: 5}",
        "design.covariates.arm={type: bernoulli, p: 2}",
        "methods.mts={bootstraps: many}",
        "methods.jm={model: {event: {}}}",
    ],
)
def test_it_marks_mistakes(setting):
    assert not VALIDATOR.is_valid(changed(setting))
