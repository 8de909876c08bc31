"""The careful way to an event, for objects that the strict decoder refuses: loose spelling, or a real fault."""

import re
from collections.abc import Callable
from typing import Any, Literal, get_args, get_origin

import msgspec

from headwater_schemas.event import (
    COMMON_FIELDS,
    CONTROL_TYPES,
    FIELDS_BY_TYPE,
    LATER_FIELDS,
    NO_AGENT,
    PULSE_TYPES,
    Count,
    Event,
    Name,
    Text,
)
from headwater_schemas.limits import MAX_NESTING
from headwater_schemas.times import parse_time

_FIELD_TYPES = {field.name: field.type for field in msgspec.structs.fields(Event)}
del _FIELD_TYPES["extra"], _FIELD_TYPES["arrived"]
_PULSE_FIELDS = ("ts", "agent", "type", "error_class", "detail", *FIELDS_BY_TYPE["action"])
# A wrong value in one of these rejects the event. In any other field it is just an unknown field.
_BINDING_FIELDS = {
    kind: frozenset(_PULSE_FIELDS if kind in PULSE_TYPES else COMMON_FIELDS + own).difference(
        () if kind == "score" else LATER_FIELDS
    )
    for kind, own in FIELDS_BY_TYPE.items()
}
_TYPES = ", ".join(sorted(FIELDS_BY_TYPE.keys() - CONTROL_TYPES))
_CHOICES = {
    name: ", ".join(get_args(choices))
    for name, kind in _FIELD_TYPES.items()
    for choices in get_args(kind)
    if get_origin(choices) is Literal
}
_ERROR_CLASSES = frozenset({"auth", "config", "quota", "input"})
_FIELD_IN_ERROR = re.compile(r" - at `\$\.(\w+)[^`]*`$")


def normalize(value: object) -> Event:
    """Build an event from parsed JSON. Raises ValueError with the reason to show its sender."""
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    known, extra = _split_fields(value)
    if _lower(known.get("type")) == "score":
        known.setdefault("agent", NO_AGENT)
        if isinstance(known.get("score"), bool):
            known["score"] = float(known["score"])
    for name in ("ts", "agent", "type"):
        if name not in known:
            raise ValueError(f"{name} is missing")
    kind = _lower(known["type"])
    if not isinstance(kind, str) or kind not in FIELDS_BY_TYPE:
        raise ValueError(f"type: {known['type']!r:.60} is not an event type: use one of {_TYPES}")
    event = _convert(known, extra, _BINDING_FIELDS[kind])
    if extra:
        event.extra = {name: as_text(item) for name, item in extra.items()}
    check_event(event)
    return event


def check_event(event: Event) -> None:
    """Apply the rules that span fields, and tidy what types cannot. Raises ValueError."""
    if event.capability is None and event.type in PULSE_TYPES:
        raise ValueError(f"capability is missing, which type {event.type!r} needs")
    if event.score is not None and event.type in ("run_start", "run_end", "score") and not 0 <= event.score <= 1:
        raise ValueError(f"score: {event.score} is not from 0 to 1")
    if event.type == "score":
        for name, given in (("name", event.name), ("score", event.score)):
            if given is None:
                raise ValueError(f"{name} is missing, which type 'score' needs")
        if event.run_id is None and event.session_id is None:
            raise ValueError("a score needs a run_id or a session_id")
    if event.error_class is not None and (error_class := _lower(event.error_class)) in _ERROR_CLASSES:
        event.error_class = error_class
    if event.params is not None:
        event.params = _bounded(event.params)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(_bounded(value)).decode()


def _split_fields(fields: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    known: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    for written, value in fields.items():
        if value is None or value == "":
            continue
        name = written if written in _FIELD_TYPES else written.strip().lower()
        if name in _FIELD_TYPES and (name == written or not (name in fields or name in known)):
            known[name] = value
        else:
            extra[written] = value
    return known, extra


def _convert(known: dict[str, Any], extra: dict[str, Any], binding: frozenset[str]) -> Event:
    fields = dict(known)

    def set_aside(name: str, reason: str) -> None:
        if name in binding:
            raise ValueError(f"{name}: {reason}")
        extra[name] = known[name]
        del fields[name]

    for name, value in known.items():
        if name in _READERS:
            try:
                fields[name] = _READERS[name](value)
            except ValueError as error:
                set_aside(name, str(error))
    while True:
        try:
            return msgspec.convert(fields, Event)
        except msgspec.ValidationError as error:
            at = _FIELD_IN_ERROR.search(str(error))
            if at is None:
                raise ValueError(str(error)) from None
            reason = str(error)[: min(at.start(), 200)].replace(" | null", "").replace("`", "")
            hint = f": use one of {_CHOICES[at[1]]}" if at[1] in _CHOICES else ""
            set_aside(at[1], reason[0].lower() + reason[1:] + hint)


def _bounded(value: Any, depth: int = 2) -> Any:
    """The same value, within the nesting limit and with no integer that a checkpoint could not hold."""
    if isinstance(value, dict | list) and depth > MAX_NESTING:
        raise ValueError(f"nested more than {MAX_NESTING} deep")
    if isinstance(value, dict):
        return {name: _bounded(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_bounded(item, depth + 1) for item in value]
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _identifier(value: Any) -> Any:
    return str(_whole(value)) if isinstance(value, int | float) and not isinstance(value, bool) else value


def _texts(value: Any) -> list[str]:
    return [as_text(item) for item in (value if isinstance(value, list) else [value])]


def _plan_tasks(value: Any) -> Any:
    return [_plan_task(task) for task in _bounded(value)] if isinstance(value, list) else value


def _plan_task(task: Any) -> Any:
    if not isinstance(task, dict):
        return {"id": _identifier(task)}
    fields = {_lower(name): item for name, item in task.items() if item not in (None, "")}
    needs = fields.get("depends_on", [])
    needs = [_identifier(need) for need in (needs if isinstance(needs, list) else [needs])]
    return fields | {"id": _identifier(fields.get("id")), "depends_on": needs}


_READER_FIELDS: dict[Callable[[Any], Any], str] = {
    parse_time: "ts deadline",
    _lower: "type status impact permission state op result strategy decision what",
    _identifier: "id event_id run_id span_id parent_id version prompt_version tool_version task key "
    "args_hash result_hash payload_hash",
    _whole: "input_tokens output_tokens cached_tokens cache_write_tokens reasoning_tokens attempt "
    "payload_tokens count total max_steps revision",
    _texts: "tools constraints success_criteria",
    as_text: "evidence before after",
    _plan_tasks: "tasks",
}
_READERS = {name: reader for reader, names in _READER_FIELDS.items() for name in names.split()}
_READER_OF_KIND: dict[object, Callable[[Any], Any]] = {
    Name | None: _identifier,
    Text | None: _identifier,
    Count | None: _whole,
}
_READERS |= {name: reader for name in LATER_FIELDS if (reader := _READER_OF_KIND.get(_FIELD_TYPES[name]))}
