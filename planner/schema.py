"""The JSON Schema of a stack file, from the spec. It has the usual spellings, where a check takes more."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from .catalogue import REGIONS, sizes
from .findings import LOCATION
from .runtimes import RUNTIMES
from .spec.base import Spec
from .spec.cluster import Cluster, Pool
from .spec.stack import Settings
from .spec.storage import Share
from .spec.workloads import JobSpec

SECTIONS: dict[str, type[Spec]] = {"cluster": Cluster, "pools": Pool, "shares": Share, "training": JobSpec}
_SECURE = {"type": "object", "properties": {"secure": {"type": "string"}}, "required": ["secure"]}


class _Generator(GenerateJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> dict[str, Any]:
        """A parsed default is not what a user would write."""
        inner, default = self.generate_inner(schema["schema"]), schema.get("default")
        return {**inner, "default": default} if isinstance(default, str | bool) else inner

    def nullable_schema(self, schema: core_schema.NullableSchema) -> dict[str, Any]:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> dict[str, Any]:
        made = super().model_schema(schema)
        return {**made, "type": ["object", "null", *schema["cls"].short_forms]}


def _reference(model: type[Spec]) -> dict[str, str]:
    return {"$ref": f"#/$defs/{model.__name__}"}


def stack_schema() -> dict[str, Any]:
    models = [Settings, *SECTIONS.values(), *RUNTIMES.values()]
    definitions = models_json_schema([(model, "validation") for model in models], schema_generator=_Generator)[1][
        "$defs"
    ]
    for name in ("Pool", "SystemPool"):
        definitions[name]["properties"]["size"]["examples"] = [size.name for size in sizes().values()]
    server = {
        "required": ["runtime"],
        "properties": {"runtime": {"enum": list(RUNTIMES)}},
        "allOf": [
            {"if": {"properties": {"runtime": {"const": name}}, "required": ["runtime"]}, "then": _reference(model)}
            for name, model in RUNTIMES.items()
        ],
    }
    keys = definitions.pop("Settings")["properties"]
    entries = {"serving": server, "secrets": _SECURE, **{name: _reference(model) for name, model in SECTIONS.items()}}
    keys["cluster"] = {"description": keys["cluster"]["description"], **entries.pop("cluster")}
    keys["huggingFaceToken"] |= _SECURE
    for name, entry in entries.items():
        keys[name] |= {"type": ["object", "null"], "additionalProperties": entry}
    location = {"description": "The Azure region.", "type": "string", "examples": sorted(REGIONS)}
    config = {LOCATION[0]: location, **{f"gpuyard:{name}": value for name, value in keys.items()}}
    known = {"anyOf": [{"enum": list(config)}, {"not": {"pattern": "^gpuyard:"}}]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A gpuyard stack file",
        "type": "object",
        "properties": {"config": {"type": "object", "properties": config, "propertyNames": known}},
        "$defs": definitions,
    }
