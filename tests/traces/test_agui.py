import json
import random

import pytest

from headwater_pipeline.analysis import analyze
from headwater_pipeline.ingest.agui.bodies import split_body
from headwater_pipeline.ingest.agui.translator import Sender, Translator
from headwater_schemas.decoding import decode_event
from headwater_schemas.encoding import encode_event

NOW = 1_800_000_000.0
RUN = [
    {"type": "RUN_STARTED", "threadId": "t", "runId": "r"},
    {"type": "STEP_STARTED", "stepName": "research"},
    {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "search"},
    {"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": '{"query":'},
    {"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": '"tides"}'},
    {"type": "TOOL_CALL_END", "toolCallId": "c"},
    {"type": "TOOL_CALL_RESULT", "toolCallId": "c", "messageId": "m", "content": "The moon."},
    {"type": "STEP_FINISHED", "stepName": "research"},
    {"type": "SUBAGENT_STARTED", "subagentRunId": "s", "name": "writer"},
    {"type": "TEXT_MESSAGE_CONTENT", "subagentRunId": "s", "messageId": "m", "delta": "Tides follow it."},
    {"type": "SUBAGENT_FINISHED", "subagentRunId": "s"},
    {"type": "STATE_SNAPSHOT", "snapshot": {}},
    {"type": "RUN_FINISHED", "threadId": "t", "runId": "r", "usage": [{"model": "gpt-4o", "inputTokens": 9}]},
]


def lines(messages):
    return "\n".join(map(json.dumps, messages))


def translate(*bodies, translator=None, **sender):
    translator, events = translator or Translator(), []
    for number, body in enumerate(bodies):
        result = translator.translate(split_body(body.encode()), Sender(agent="chat", **sender), NOW + number)
        translator.commit(result)
        assert not result.bad
        events += result.events
    return events


def test_a_run_becomes_live_events():
    events = translate(lines(RUN))
    assert [f"{event.agent} {event.type}" for event in events] == [
        "chat run_start", "chat start", "chat tokens", "chat tool_start", "chat tool_end", "chat tool_call",
        "chat step", "chat handoff", "writer start", "writer tokens", "writer step", "writer finish",
        "chat llm_call", "chat finish", "chat run_end",
    ]  # fmt: skip
    assert {event.run_id for event in events} == {"r"}
    assert "tides" not in repr(events).lower()


@pytest.mark.parametrize(
    "body",
    [
        json.dumps(RUN),
        json.dumps(RUN, indent=2),
        ": hello\r\n\r\n" + "".join(f"event: message\r\ndata: {json.dumps(message)}\r\n\r\n" for message in RUN),
        lines(RUN).replace("toolCallId", "tool_call_id").replace("runId", "run_id"),
    ],
)
def test_every_kind_of_body_gives_the_same(body):
    assert translate(body) == translate(lines(RUN))


def test_a_run_may_come_one_event_a_request():
    def calls(events):
        return [(event.event_id, event.tool, event.args_hash) for event in events if event.type == "tool_call"]

    assert calls(translate(*map(json.dumps, RUN))) == calls(translate(lines(RUN))) != []


def test_chunks_are_the_same_call_as_start_args_and_end():
    chunks = [
        {"type": "TOOL_CALL_CHUNK", "toolCallId": "c", "toolCallName": "search", "delta": '{"query'},
        {"type": "TOOL_CALL_CHUNK", "delta": '":"tides"}'},
    ]
    ways = [translate(lines(messages)) for messages in (RUN, [*RUN[:2], *chunks, *RUN[6:]])]
    one, other = ([(event.type, event.tool, event.args_hash) for event in events] for events in ways)
    assert one == other


def test_runs_at_once_are_told_apart_by_run_id():
    translator = Translator()
    for run_id in "ab":
        translate(lines([RUN[0] | {"runId": run_id, "threadId": run_id}, *RUN[1:6]]), translator=translator)
    events = translate(lines(RUN[6:7]), translator=translator, run_id="a")
    assert [(event.type, event.run_id, event.tool) for event in events][-1] == ("tool_call", "a", "search")


def test_a_request_that_was_not_stored_can_be_sent_again():
    translator = Translator()
    translate(lines(RUN[:6]), translator=translator)
    first, again = (translator.translate(split_body(lines(RUN[6:]).encode()), Sender(agent="chat"), NOW) for _ in "12")
    assert first.events == again.events


def test_a_stream_that_stops_is_a_stall():
    events = translate(lines(RUN[:4]))
    assert "stall" in [finding.code for finding in analyze(events, now=NOW + 120).findings]


def test_an_interrupt_waits_for_a_person_and_the_next_run_carries_on():
    outcome = {"type": "interrupt", "interrupts": [{"id": "i", "reason": "tool_call", "toolCallId": "c"}]}
    paused = lines([*RUN[:6], {"type": "RUN_FINISHED", "runId": "r", "outcome": outcome}])
    assert analyze(translate(paused), now=NOW + 1800).findings == []
    answer = {"resume": [{"interruptId": "i", "status": "cancelled"}]}
    events = translate(paused, lines([RUN[0] | {"runId": "r2", "input": answer}, RUN[6], RUN[-1] | {"runId": "r2"}]))
    assert {event.run_id for event in events} == {"r"}
    assert [event.decision for event in events if event.type == "approval"] == ["requested", "denied"]
    assert [event.type for event in events if event.type.startswith("run_")] == ["run_start", "run_end"]


def test_an_error_fails_the_run():
    end = translate(lines([RUN[0], {"type": "RUN_ERROR", "message": "No credit.", "code": "quota"}]))[-1]
    assert (end.type, end.status, end.error_class, end.detail) == ("run_end", "error", "quota", "No credit.")


def test_bad_events_are_named_by_line():
    result = Translator().translate(split_body(f"{lines(RUN[1:2])}\nnope\n{lines(RUN)}\n{{}}".encode()), Sender(), NOW)
    assert [(bad.line, bad.reason[:8]) for bad in result.bad] == [(1, "its run "), (2, "not JSON"), (16, "type mus")]
    assert result.accepted == len(RUN)


def test_odd_values_in_any_field_give_only_valid_events():
    chance, translator = random.Random(0), Translator()
    odd = [None, True, -1, 2**63, 1e300, "", "x" * 5000, "interrupt", [], [None], [{}], {}, {"type": "interrupt"}]
    fields = sorted({key for message in RUN for key in message} | {"timestamp", "outcome", "input", "message"})
    for _ in range(300):
        messages = [message | {chance.choice(fields): chance.choice(odd)} for message in chance.choices(RUN, k=12)]
        result = translator.translate(split_body(lines(messages).encode()), Sender(), NOW)
        translator.commit(result)
        assert result.accepted + len(result.bad) == len(messages)
        assert all(decode_event(encode_event(event)).type == event.type for event in result.events)


def test_every_event_has_the_senders_labels_and_the_thread_as_its_session():
    events = translate(lines(RUN), labels={"user_id": "u"})
    assert {(event.session_id, event.user_id) for event in events} == {("t", "u")}
