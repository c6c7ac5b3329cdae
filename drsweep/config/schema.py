"""JSON Schemas of sweep and hub files, for editors. `drsweep launch --dry-run` checks far more."""

import dataclasses
import json
from types import UnionType
from typing import Any, Union, get_args, get_origin

from pydantic import TypeAdapter

from drsweep.config.hub_file import SHORT_FORMS
from drsweep.config.parse import fields_of, options_in
from drsweep.config.sweep_file import SweepFile
from drsweep.hub.spec import HubSpec
from drsweep.options import Component, Json, default_of, limits_of, resolved
from drsweep.search.strategy import Strategy

_LIMITS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "min_length": "minItems",
    "max_length": "maxItems",
}


def schema_files() -> dict[str, str]:
    sweep, hub = _block(SweepFile), _block(HubSpec)
    sweep["properties"]["init_from"] = sweep["properties"]["base"]["properties"]["init_from"]
    for schema, short_forms in ((sweep, {"plugins": {"type": "string"}}), (hub, SHORT_FORMS)):
        schema["required"].remove("name")  # the file's own name serves
        for key, short in short_forms.items():
            long = schema["properties"][key]
            schema["properties"][key] = {"description": long.pop("description"), "anyOf": [long, short]}
    header = {"$schema": "http://json-schema.org/draft-07/schema#"}
    return {
        f"{name}.json": json.dumps(header | {"title": f"A drsweep {name} file"} | schema, ensure_ascii=False)
        + "\n"
        for name, schema in (("sweep", sweep), ("hub", hub))
    }


def _block(options: type) -> Json:
    properties, required = {}, []
    for name, (hint, field) in fields_of(options).items():
        properties[name] = _schema(hint) | {_LIMITS[key]: limit for key, limit in limits_of(field).items()}
        if description := field.metadata.get("description"):
            properties[name]["description"] = description
        if default_of(field) is dataclasses.MISSING:
            required += [name] if description else []
        elif not options_in(hint):
            properties[name]["default"] = resolved(default_of(field))
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _schema(hint: Any) -> Json:
    if get_origin(hint) in (Union, UnionType):
        return {"anyOf": [_schema(member) for member in get_args(hint)]}
    if get_origin(hint) is tuple:
        return {"type": "array", "items": _schema(get_args(hint)[0])}
    if options_in(hint):
        return _kind(hint) if issubclass(hint, Component) else _block(hint)
    return TypeAdapter(hint).json_schema()


def _kind(kind: type[Component]) -> Json:
    key = "strategy" if kind is Strategy else "name"
    members = {name: each for name, each in kind.registry.items() if each.__module__.startswith("drsweep.")}
    names: Json = {"enum": sorted(members)}
    if not kind.__module__.startswith("drsweep.search."):
        names = {"anyOf": [names, {"type": "string"}] if members else [{"type": "string"}]}  # or a plug-in's
    branches = []
    for name, member in sorted(members.items()):
        block = _block(member)
        block["properties"][key] = {}
        branches.append({"if": {"properties": {key: {"const": name}}}, "then": block})
    long: Json = {"type": "object", "properties": {key: names}, "required": [key]}
    long |= {"allOf": branches} if branches else {}
    return long if kind is Strategy else {"if": {"type": "string"}, "then": names, "else": long}
