import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator

from headwater_processors.liveness import evaluate
from headwater_schemas.json_schemas import DIRECTORY, render
from headwater_schemas.rules import parse_rules
from headwater_schemas.run import RunSummary

RENDERED = render()


def is_valid(name, value):
    return Draft202012Validator(json.loads(RENDERED[f"{name}.schema.json"])).is_valid(msgspec.to_builtins(value))


@pytest.mark.parametrize("name", RENDERED)
def test_the_published_file_is_in_step(name):
    Draft202012Validator.check_schema(json.loads(RENDERED[name]))
    assert (DIRECTORY / name).read_text() == RENDERED[name], "run: python -m headwater_schemas.json_schemas"


def test_an_event_is_held_to_the_fields_of_its_type():
    event = {"ts": "2027-02-10T12:00:00Z", "agent": "clerk", "colour": "red"}
    assert is_valid("event", event | {"type": "accepted", "capability": "mail", "id": 7})
    assert is_valid("event", event | {"type": "plan", "tasks": [{"id": "a"}]})
    assert not is_valid("event", event | {"type": "accepted"})
    assert not is_valid("event", event | {"type": "llm_call", "input_tokens": -1})


def test_the_rules_schema_takes_what_the_parser_takes():
    cases = map(json.loads, Path(__file__).with_name("cases.jsonl").read_text().splitlines())
    assert all(is_valid("rules", case["rules"]) for case in cases if case["exit"] != 2)
    assert is_valid("rules", {"notify": [{"agent": "test-*", "page": "never"}]})
    assert not is_valid("rules", {"notify": {"page": "sometimes"}})
    assert not is_valid("rules", {"checks": [{"agent": "a", "capability": "c", "heartbeat": {"every": "5m1h"}}]})


def test_outputs_fit_their_schemas():
    summary = RunSummary(project="p", run_id="r", arrived=1, started_at=1, ended_at=1, outcome="ok", wall_ms=0)
    assert is_valid("run-summary", summary)
    assert is_valid("finding", evaluate(parse_rules({}), [], 1e9).findings[0])
