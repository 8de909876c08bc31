"""The published JSON Schemas, made from the types. `python -m headwater_schemas.json_schemas` rewrites json/."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from headwater_schemas.durations import Duration
from headwater_schemas.event import COMMON_FIELDS, FIELDS_BY_TYPE, PULSE_TYPES, Event
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Incident
from headwater_schemas.limits import MAX_NAME_LENGTH
from headwater_schemas.rules.destinations import FILTERS, KINDS
from headwater_schemas.rules.document import SECTIONS
from headwater_schemas.rules.monitors import MEASURES, NO_DATA, NUMBERS
from headwater_schemas.run import RunSummary

DIRECTORY = Path(__file__).with_name("json")
Schema = dict[str, Any]

_TEXT = {"type": "string"}
_NAME = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}
_COUNT = {"type": "integer", "minimum": 1}
_ZONE = {"type": "string", "description": "An IANA time zone, such as Europe/Paris."}
_TIME = {"type": ["string", "number"], "description": "ISO 8601 (UTC without a zone), or an epoch in s, ms, µs or ns."}
_DURATION = {
    "type": "string",
    "pattern": r"^(?=.*\d)\s*(\d+\s*[dD]\s*)?(\d+\s*[hH]\s*)?(\d+\s*[mM]\s*)?(\d+\s*[sS]\s*)?$",
    "description": "Whole numbers in d, h, m, s order, such as 1h 15m.",
}


def render() -> dict[str, str]:
    """Each file's name and text."""
    schemas = {
        "event": _event(),
        "finding": _of_struct(Finding),
        "incident": _of_struct(Incident),
        "run-summary": _of_struct(RunSummary),
        "rules": _rules(),
    }
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {f"{name}.schema.json": json.dumps(dialect | schema, indent=2) + "\n" for name, schema in schemas.items()}


def _of_struct(kind: type) -> Schema:
    # The root becomes the document itself, so references to it must follow.
    text = json.dumps(msgspec.json.schema(kind)["$defs"]).replace(f'"#/$defs/{kind.__name__}"', '"#"')
    definitions: Schema = json.loads(text)
    root: Schema = definitions.pop(kind.__name__)
    return root | ({"$defs": definitions} if definitions else {})


def _event() -> Schema:
    generated = _of_struct(Event)
    fields = generated["properties"] | {"ts": _TIME, "deadline": _TIME, "id": {"type": ["string", "number", "null"]}}
    types_by_fields: dict[tuple[str, ...], list[str]] = {}
    for kind, names in FIELDS_BY_TYPE.items():
        types_by_fields.setdefault(names, []).append(kind)
    return {
        "title": "Event",
        "description": "Something that an agent did. Unknown fields are kept. Headwater also reads looser spellings.",
        "type": "object",
        "required": ["ts", "type"],
        "properties": {name: fields[name] for name in COMMON_FIELDS},
        "allOf": [
            {
                "if": {"properties": {"type": {"enum": kinds}}},
                "then": {"properties": {name: fields[name] for name in names}} | {"required": _required(kinds[0])},
            }
            for names, kinds in types_by_fields.items()
        ],
        "$defs": generated["$defs"],
    }


def _required(kind: str) -> list[str]:
    if kind == "score":
        return ["name", "score"]
    return ["agent", "capability"] if kind in PULSE_TYPES else ["agent"]


def _object(required: Schema, **optional: object) -> Schema:
    properties = required | optional
    return {"type": "object", "required": list(required), "properties": properties, "additionalProperties": False}


def _one_or_many(schema: Schema, fewest: int) -> Schema:
    return {"anyOf": [schema, {"type": "array", "minItems": fewest, "items": schema}]}


def _rules() -> Schema:
    expect = _object({"min": _COUNT, "per": _DURATION}, during=_TEXT, days=_one_or_many(_TEXT, 1), tz=_ZONE)
    check = _object(
        {"agent": _NAME, "capability": _NAME},
        project=_NAME,
        heartbeat=_object({"every": _DURATION}),
        schedule=_object({"cron": _TEXT}, grace=_DURATION, tz=_ZONE),
        expect=_one_or_many({"$ref": "#/$defs/expect"}, 1),
        cap=_object({"max": _COUNT, "per": {"anyOf": [{"const": "day"}, _DURATION]}}, tz=_ZONE),
        streak=_object({"failures": _COUNT}),
        delivery=_object({"within": _DURATION}, lookback=_DURATION),
    )
    definitions = {"expect": expect, "check": check | {"dependentRequired": {"cap": ["expect"]}}}
    for name, kind in SECTIONS.items():
        definitions[name] = _of_setting(inspect.type_info(kind))
        definitions[name]["properties"] |= {"project": _NAME, "agent": _NAME} | (
            {"tool": _NAME} if kind.FOR_A_TOOL else {}
        )
    document = _object(
        {},
        **{"$schema": _TEXT},
        defaults=_object({}, tz=_ZONE, cooldown=_DURATION, lateness=_DURATION, project=_NAME),
        checks={"type": "array", "minItems": 1, "items": {"$ref": "#/$defs/check"}},
        destinations=_one_or_many(_destination(), 0),
        monitors=_one_or_many(_monitor(), 0),
        budgets=_one_or_many(_budget(), 0),
        **{name: _one_or_many({"$ref": f"#/$defs/{name}"}, 0) for name in SECTIONS},
    )
    return {"title": "Rules", **document, "$defs": definitions}


def _destination() -> Schema:
    source = {"anyOf": [_object({"env": _TEXT}), _object({"file": _TEXT})]}
    return _object(
        {"type": {"enum": list(KINDS)}},
        name=_NAME,
        url=_one_or_many({"anyOf": [_TEXT, source]}, 1),
        secret=source,
        **{name: _one_or_many(_NAME, 1) for name in FILTERS},
        severity={"enum": ["warn", "alert"]},
        fallback={"type": "boolean"},
    )


def _monitor() -> Schema:
    level = {"anyOf": [{"type": "number"}, {"type": "string", "pattern": "%"}]}
    levels = {"anyOf": [level, _object({}, warn=level, alert=level)]}
    measure = {"anyOf": [{"enum": list(MEASURES)}, {"type": "string", "pattern": r"^p[1-9][0-9]?(\.[0-9]+)?$"}]}
    return _object(
        {"name": _NAME, "of": {"enum": list(NUMBERS)}, "measure": measure, "window": _DURATION},
        **_counted(),
        field={"enum": sorted({name for names in NUMBERS.values() for name in names})},
        when=_counted()["where"],
        above=levels,
        below=levels,
        min_count=_COUNT,
        no_data={"enum": list(NO_DATA)},
    )


def _budget() -> Schema:
    amount = {"type": "number", "exclusiveMinimum": 0}
    required = {"name": _NAME, "per": {"enum": ["day", "month"]}}
    return _object(required, **_counted(), usd=amount, tokens=amount, tz=_ZONE, pace={"type": "boolean"})


def _counted() -> Schema:
    names = _one_or_many(_NAME, 1)
    return {"project": _NAME, "by": names, "where": {"type": "object", "additionalProperties": names}}


def _of_setting(kind: inspect.Type) -> Schema:
    """By hand, because msgspec would publish a duration's default as a number, which no rules file may hold."""
    match kind:
        case inspect.Metadata():
            return _of_setting(kind.type) | (kind.extra_json_schema or {})
        case inspect.StructType():
            required = {each.encode_name: _of_setting(each.type) for each in kind.fields if each.required}
            optional = {each.encode_name: _of_setting(each.type) for each in kind.fields if not each.required}
            return _object(required) | {"properties": required | optional}
        case inspect.UnionType():
            return {"anyOf": [_of_setting(member) for member in kind.types]}
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _of_setting(kind.value_type)}
        case inspect.CollectionType():
            return {"type": "array", "items": _of_setting(kind.item_type)}
        case inspect.LiteralType():
            return {"enum": list(kind.values)}
        case inspect.CustomType(cls=cls) if cls is Duration:
            return _DURATION
    return _of_scalar(kind)


def _of_scalar(kind: inspect.Type) -> Schema:
    names = {
        inspect.IntType: "integer",
        inspect.FloatType: "number",
        inspect.StrType: "string",
        inspect.BoolType: "boolean",
        inspect.NoneType: "null",
    }
    bounds = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
    schema: Schema = {"type": names[type(kind)]} if type(kind) in names else {}
    return schema | {word: value for word, name in bounds.items() if (value := getattr(kind, name, None)) is not None}


if __name__ == "__main__":
    DIRECTORY.mkdir(exist_ok=True)
    for file_name, text in render().items():
        (DIRECTORY / file_name).write_text(text)
