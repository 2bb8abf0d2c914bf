"""The manual's reference of keys agrees with the schema, block by block."""

import json
import re

import pytest
import yaml

from jmsim.methods.registry import METHODS
from tests.manual.pages import ROOT, sections

SCHEMA = json.loads((ROOT / "jmsim/schema.json").read_text())
BLOCKS = {name: block["properties"] for name, block in {"File": SCHEMA, **SCHEMA["definitions"]}.items()}
BLOCKS |= {name: method.model_json_schema()["properties"] for name, method in METHODS.items()}
COVARIATES = [name for name in BLOCKS if name.endswith("Covariate")]
CENSORING = [name for name in BLOCKS if name.endswith("Censoring")]
ENTRY = [name for name in BLOCKS if name.endswith("Entry")]
SHAPES = [name for name in BLOCKS if name.endswith("Shape")]
# The blocks that each section of a page describes, with its subsections.
PLACES = {
    "scenarios#Scenario files": ["File"],
    "scenarios#Model": ["Model", "Marker", "Event"],
    "scenarios#Design": [
        *("Design", "VisitPlan", "VisitTimes", "Clusters", "Pairs", "Accrual", "Analysis", "Pool"),
        *(COVARIATES + CENSORING + ENTRY),
    ],
    "scenarios#Estimands": ["Estimand"],
    "scenarios#Wrong models": ["Departures", "MarkerDepartures", "Serial", *SHAPES],
    "data#One table": ["Data"],
    "data#Choosing rows": ["Filters"],
    "prediction#In a study": ["Prediction"],
    "clustered#Twins": ["Twins"],
    "clustered#Methods": (CLUSTERED := ["phmm", "gamma_frailty", "cox_robust", "cox_stratified"]),
    "revival#Methods": (REVIVAL := [name for name in METHODS if name.startswith("revival")]),
    "power#What is tested": ["logrank"],
    "methods#Methods": [name for name in METHODS if name not in (*CLUSTERED, *REVIVAL, "logrank")],
}
# The blocks whose keys a table lists, by its section and first heading.
KEY_TABLES = {
    ("scenarios#Scenario files", "Key"): ["File"],
    ("scenarios#Model", "Marker key"): ["Marker"],
    ("scenarios#Model", "Event key"): ["Event"],
    ("scenarios#Design", "Key"): ["Design", "Accrual", "Analysis"],
    ("scenarios#Wrong models", "Marker key"): ["MarkerDepartures"],
    ("data#One table", "Key"): ["Data", "Marker", "Event"],
    ("clustered#Twins", "`twins` key"): ["Twins"],
    ("methods#Methods", "Option"): PLACES["methods#Methods"],
}
# Likewise where a row is a `type` of block, and its second column has that block's own keys.
TYPE_TABLES = {
    ("scenarios#Design", "Covariate `type`"): COVARIATES,
    ("scenarios#Design", "Censoring `type`"): CENSORING,
    ("scenarios#Wrong models", "`type` of `effects` or `errors`"): SHAPES,
}


def section(place):
    page, title = place.split("#")
    return sections(ROOT / f"docs/{page}.md")[title]


def spans(text):
    return re.findall(r"`([^`]+)`", text.replace("```", "`"))


def rows(place, heading):
    """Of each table there that has this first heading, by column."""
    tables = re.findall(rf"(?m)^\| {re.escape(heading)} \|.*\n(?:\|.*\n)+", section(place))
    assert tables
    for header, _, *body in ([line[1:-1].split("|") for line in table.splitlines()] for table in tables):
        yield from (dict(zip(map(str.strip, header), map(str.strip, row), strict=True)) for row in body)


def choices(key):
    """The words that a key may be."""
    for option in key.get("anyOf", [key]):
        yield from (*option.get("enum", ()), *option.get("examples", ()), *filter(None, [option.get("const")]))
        yield from choices(option["items"]) if "items" in option else ()
    yield from key.get("examples", ())


def test_every_block_has_one_place():
    assert sorted(name for names in PLACES.values() for name in names) == sorted(BLOCKS)


@pytest.mark.parametrize("place", PLACES)
def test_a_section_has_every_key_and_choice_of_its_blocks(place):
    keys = [pair for name in PLACES[place] for pair in BLOCKS[name].items()]
    wanted = {word for name, key in keys if name != "methods" for word in (name, *choices(key))}
    assert wanted - set(re.findall(r"\w+", " ".join(spans(section(place))))) == set()


@pytest.mark.parametrize(("place", "heading"), KEY_TABLES)
def test_a_table_of_keys_has_real_ones_with_their_defaults(place, heading):
    for row in rows(place, heading):
        for name in (span.removesuffix(".<name>").rpartition(".")[2] for span in spans(row[heading])):
            keys = [BLOCKS[block][name] for block in KEY_TABLES[place, heading] if name in BLOCKS[block]]
            assert keys, name
            for default in (key["default"] for key in keys if key.get("default") not in (None, [])):
                assert default in map(yaml.safe_load, spans(row["Default"]) or [row["Default"]]), name


@pytest.mark.parametrize(("place", "heading"), TYPE_TABLES)
def test_a_table_of_types_has_each_with_its_own_keys_and_defaults(place, heading):
    listed = {}
    for kind, keys, *_ in (row.values() for row in rows(place, heading)):
        pairs = (span.partition(": ") for span in spans(keys))
        listed[kind.strip("`")] = {name: yaml.safe_load(default) for name, _, default in pairs}
    blocks = {BLOCKS[name]["type"]["default"]: BLOCKS[name] for name in TYPE_TABLES[place, heading]}
    shared = ("type", "per", "changes")  # These are described once for all.
    assert listed == {
        kind: {name: key.get("default") for name, key in block.items() if name not in shared}
        for kind, block in blocks.items()
    }
