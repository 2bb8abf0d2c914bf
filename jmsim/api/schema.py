"""The JSON Schema of scenario and model files, for editors. Only `jmsim check` knows every rule."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue, models_json_schema

from jmsim.formula.expression import Expression
from jmsim.methods.registry import METHODS
from jmsim.model.events.baselines import BASELINES
from jmsim.model.markers.families import FAMILIES
from jmsim.spec.fields import Block, one_or_many
from jmsim.spec.study.file import File

_DIALECT = "http://json-schema.org/draft-07/schema#"  # the newest that all editors read
_PLACE = "#/definitions/{model}"
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}


class _AsWritten(GenerateJsonSchema):
    """Describes what a file may say, which is more than the types that it is read into."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Pydantic leaves a bound under its own name where a validator comes first."""
        return {_BOUNDS.get(key, key): value for key, value in super().generate_inner(schema).items()}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        block = super().model_schema(schema)
        keys = block["properties"]
        required = [*block.get("required", ()), *(["type"] if "type" in keys else [])]
        closed = {"type": ["object", "null"], "properties": keys, "additionalProperties": False}
        return closed | ({"required": required} if required else {})

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """An empty value stands for the default."""
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        if isinstance(default, Expression):
            default = default.text if default.names else float(default.evaluate({}))
        return _either(inner, {"type": "null"}) | (
            {"default": default} if isinstance(default, str | int | float) else {}
        )

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": ["string", "number"]}

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        """Formulas, and the values of a pool's covariates."""
        return {"type": ["string", "number", "array"]}

    def function_before_schema(self, schema: Any) -> JsonSchemaValue:
        inner = super().function_before_schema(schema)
        return _either(inner, inner["items"]) if schema["function"]["function"] is one_or_many else inner

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _either(*options: JsonSchemaValue) -> JsonSchemaValue:
    flat = [one for option in options for one in option.get("anyOf", [option])]
    return {"anyOf": [one for position, one in enumerate(flat) if one not in flat[:position]]}


def schema() -> str:
    """What `jmsim schema` prints."""
    blocks: list[type[Block]] = [File, *METHODS.values()]
    places, document = models_json_schema(
        [(b, "validation") for b in blocks], ref_template=_PLACE, schema_generator=_AsWritten
    )
    known = document["$defs"]
    file, *methods = (known.pop(places[b, "validation"]["$ref"].rpartition("/")[2]) for b in blocks)
    model = {"$ref": _PLACE.format(model="Model")}
    file["properties"] |= {
        "generate": model,
        "methods": _methods(methods, model),
        "vary": {"type": ["object", "array", "null"], "additionalProperties": {"type": "array"}},
    }
    _loosen(known)
    # Suggestions only: the registries also take other spellings.
    known["Marker"]["properties"]["family"]["examples"] = list(FAMILIES)
    known["Event"]["properties"]["form"]["examples"] = list(BASELINES)
    known["Event"]["properties"]["baseline"]["examples"] = sorted(set().union(*BASELINES.values()))
    head = {"$schema": _DIALECT, "title": "jmsim scenario or model file"}
    return json.dumps(head | file | {"type": "object", "definitions": known}, indent=1) + "\n"


def _loosen(known: dict[str, Any]) -> None:
    """Allow the short forms that a block's validator fills in."""
    del known["Design"]["required"]  # Clusters may imply N.
    known["Estimand"]["type"] = ["object", "string"]
    for plan in known["Design"]["properties"], known["VisitPlan"]["properties"]:
        plan["visits"] = _either(plan["visits"], known["VisitTimes"]["properties"]["times"])


def _methods(methods: list[JsonSchemaValue], model: JsonSchemaValue) -> JsonSchemaValue:
    """Any label may `use` any method, and a plugin has options of its own, so no key is refused."""
    options: dict[str, JsonSchemaValue] = {}
    for key, value in (pair for method in methods for pair in method["properties"].items()):
        options[key] = _either(options.get(key, value), value)
    name = {"type": "string", "examples": list(METHODS)}
    shared = {"use": name, "model": model, "truth": {"type": ["object", "null"]}}
    entry = {"type": ["object", "null"], "properties": shared | options}
    labelled = {"type": ["object", "null"], "additionalProperties": entry}
    return _either(name, labelled, {"type": "array", "items": _either(name, labelled)})
