import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from headwater_schemas.decoding import TOO_MANY_VALUES, decode_event, decode_payload
from headwater_schemas.encoding import encode_event
from headwater_schemas.event import FIELDS_BY_TYPE, Event
from headwater_schemas.limits import MAX_EVENT_BYTES, MAX_PAYLOAD_VALUES
from headwater_schemas.normalizing import normalize

NOON = 1802260800.0
STEP = {"ts": NOON, "agent": "writer", "type": "step"}


def decoded(**fields):
    return decode_event(json.dumps(STEP | fields).encode())


@pytest.mark.parametrize(
    "written",
    [
        "2027-02-10T12:00:00Z", "2027-02-10T12:00:00", "2027-02-10 12:00z", "2027-02-10T17:30:00+05:30",
        "2027-02-10 12:00:00 UTC", " 2027-02-10T12:00:00.000000001Z ", "20270210T120000Z",
        1802260800, 1802260800000, 1802260800000000, 1802260800000000000, "1802260800", "1802260800000.0",
    ],
)  # fmt: skip
def test_every_form_of_a_time_is_the_same_time(written):
    assert decoded(ts=written).ts == NOON


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"ts": "2027-02-30T12:00:00Z"}, "ts: '2027-02-30T12:00:00Z' is not a possible"),
        ({"ts": "9999-01-01T00:00:00Z"}, "outside the years"),
        ({"ts": "10/02/2027"}, "not a possible ISO 8601"),
        ({"ts": 20270210}, "not an epoch time"),
        ({"ts": 10**400}, "ts|not JSON"),
        ({"ts": True}, "ts: a time must be"),
        ({"agent": ""}, "agent is missing"),
        ({"agent": "a" * 257}, "agent: .*256"),
        ({"type": "ping"}, "'ping' is not an event type"),
        ({"type": "action"}, "capability is missing"),
        ({"type": "llm_call", "input_tokens": "many"}, "input_tokens: expected int, got str"),
        ({"type": "llm_call", "output_tokens": -1}, "output_tokens: .*>= 0"),
        ({"type": "run_end", "score": 7}, "score: 7.0 is not from 0 to 1"),
        ({"status": "fine"}, "status: .*'fine'"),
        ({"params": json.loads('{"a":' * 40 + "1" + "}" * 40)}, "nested more than 32 deep"),
        ({"mine": json.loads("[" * 40 + "]" * 40)}, "nested more than 32 deep"),
        ({"detail": "x" * MAX_EVENT_BYTES}, "over the limit"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause(fields, reason):
    with pytest.raises(ValueError, match=reason):
        decoded(**fields)


def test_loose_spelling_is_read_and_names_stay_as_written():
    loose = {
        " TS ": NOON,
        "Agent": " Writer",
        "TYPE": " Tool_Call",
        "Status": "ERROR ",
        "error_class": "Auth",
        "run_id": 7,
    }
    event = decode_event(json.dumps(loose).encode())
    assert (event.agent, event.type, event.status, event.error_class, event.run_id) == (
        (" Writer", "tool_call", "error", "auth", "7")
    )


def test_an_agent_pulse_line_may_use_our_field_names_for_anything():
    event = decoded(type="action", capability="mail", status=200, score="high", arrived=1, colour={"x": 1})
    assert event.extra == {"status": "200", "score": "high", "arrived": "1", "colour": '{"x":1}'}
    assert (event.status, event.arrived) == (None, 0)


GOOD = json.dumps(STEP)
DEEP = '{"a":' * 5000 + "1" + "}" * 5000


@pytest.mark.parametrize(
    ("payload", "bad_lines"),
    [
        (f"{GOOD}\n{{cut\n\n{GOOD}", [2]),
        (f'{{"ts":\n{GOOD}\n{GOOD}\n', [1]),
        (f"[INFO] started\n{GOOD}\n{GOOD}", [1]),
        (f"[1,2]\n{GOOD}\n{GOOD}", [1]),
        (f"[{GOOD}, 17, {GOOD}]", [2]),
        (f"[null, {GOOD}, {GOOD}]", [1]),
        (f'[{GOOD}, {{"ts": oops}}, {GOOD}]', [2]),
        (f"[{GOOD}, {DEEP}, {GOOD}]", [2]),
        (f'[\n  {GOOD},\n  {{\n    "ts": oops\n  }},\n  {GOOD}\n]', [3]),
        (f'[{GOOD}, {GOOD}, {{"ts": 18', [3]),
        (json.dumps(STEP, indent=2) + "\n" + json.dumps(STEP, indent=2), []),
    ],
    ids=range(11),
)
def test_a_bad_value_costs_only_itself(payload, bad_lines):
    events, bad = decode_payload(payload.encode())
    assert (len(events), [each.line for each in bad]) == (2, bad_lines)


def test_a_payload_of_too_many_values_is_refused_whole():
    assert [each.reason for each in decode_payload(b"1\n" * (MAX_PAYLOAD_VALUES + 1))[1]] == [TOO_MANY_VALUES]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "depends_on", "x"]), inner),
    max_leaves=5,
)
FIELDS = st.dictionaries(st.sampled_from([*Event.__struct_fields__[3:], "other"]), VALUES, max_size=3)


@given(st.sampled_from(sorted(FIELDS_BY_TYPE)), FIELDS)
def test_the_fast_and_the_careful_decoder_agree_and_what_they_accept_can_be_stored(kind, fields):
    written = STEP | {"type": kind, "capability": "c"} | fields
    events, bad = decode_payload(json.dumps(written).encode())
    assert len(events) + len(bad) == 1
    for event in events:
        assert msgspec.to_builtins(event) == msgspec.to_builtins(normalize(written))
        assert msgspec.msgpack.decode(msgspec.msgpack.encode(event), type=Event).type == kind
        assert decode_event(encode_event(event)).ts == NOON


@given(st.lists(st.sampled_from([GOOD.encode(), *(bytes([each]) for each in b'[]{}",:\n\r\\ 1\xff\xfe\x00')])))
def test_no_payload_raises(pieces):
    events, bad = decode_payload(b"".join(pieces))
    assert len(events) <= pieces.count(GOOD.encode())
    assert all(each.reason and each.line > 0 for each in bad)
