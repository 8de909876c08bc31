"""GenAI events and evaluations, which come beside the spans."""

import pytest

from headwater_pipeline.ingest.inputs import SpanSurvey, read_inputs
from headwater_pipeline.ingest.otlp import decode_request
from tests.support.traces import (
    Live,
    agent,
    chat,
    decoded,
    from_file,
    log,
    log_request,
    of_type,
    pairs,
    request,
    span,
    usage,
)

DETAILS, RESULT = "gen_ai.client.inference.operation.details", "gen_ai.evaluation.result"
CALL = {"gen_ai.request.model": "gpt-4o", **usage(100, 10)}
REFUSAL = {"finish_reason": "stop", "message": {"content": "I cannot help with that."}}


def graded(value=None, label=None, **more):
    given = {"gen_ai.evaluation.score.value": value, "gen_ai.evaluation.score.label": label}
    return {
        "gen_ai.evaluation.name": "helpful",
        **{key: each for key, each in given.items() if each is not None},
        **more,
    }


def test_a_call_waits_for_its_answer_in_a_project_that_logs_answers():
    stage, first, second = Live(restarting=True), chat(0, 1), chat(20, 21)
    stage.send(log_request(log("gen_ai.choice", 1, first, body=REFUSAL))).wait(4).send(request(first)).wait(15)
    stage.send(request(second)).wait(4).send(log_request(log("gen_ai.choice", 21, second, body=REFUSAL))).wait(9)
    assert [call.flags for call in stage.events("llm_call")] == [["refusal"]] * 2


@pytest.mark.parametrize("delay", [0, 20, 100])
def test_a_call_that_both_a_span_and_a_record_report_counts_once(delay):
    call = chat(0, 1)
    record = log_request(log(DETAILS, 1, call, CALL))
    stage = Live().send(request(call)).wait(delay).send(record, record).wait(60)
    assert [event.type for event in stage.events()] == ["run_start", "llm_call", "run_end"]


@pytest.mark.parametrize("about", [None, chat(0, 1)])
def test_a_call_that_only_a_record_reports_is_an_event_outside_any_run(about):
    record = log_request(log(DETAILS, 1, about, CALL | {"user.id": "u"}))
    (call,) = Live(restarting=True).send(record, record).wait(60).events()
    assert (call.type, call.agent, call.run_id, call.input_tokens, call.user_id) == ("llm_call", "shop", None, 100, "u")


def test_claude_codes_events_count_unless_its_spans_do():
    used = {"session.id": "s", "model": "claude-sonnet-4-6", "input_tokens": 5, "cache_read_tokens": 90}
    ran = {"session.id": "s", "tool_name": "Bash", "success": "false", "duration_ms": "40"}
    records = log_request(
        log("", 1, None, used | {"cost_usd": 0.5}, "claude_code.api_request"),
        log("", 2, None, ran, "claude_code.tool_result"),
        log("", 3, None, {}, "Anything else"),
    )
    call, tool = from_file(records)
    assert (call.input_tokens, call.cost_usd, call.session_id) == (95, 0.5, "s")
    assert (tool.tool, tool.status, tool.duration_ms) == ("Bash", "error", 40)
    events = from_file(records, request(span("claude_code.llm_request", 0, 1.5, None, used)))
    assert [event.type for event in events] == ["run_start", "llm_call", "run_end"]


@pytest.mark.parametrize(
    ("attributes", "scores"),
    [
        (graded(0.8, "pass"), [0.8]),
        (graded(label="Not_Relevant"), [0]),
        (graded(1, "fail"), [0]),
        (graded(4, **{"headwater.score.max": 5}), [0.8]),
        (graded(**{"error.type": "timeout"}), []),
    ],
)
def test_an_evaluation_is_a_score_from_0_to_1(attributes, scores):
    call = chat(0, 1, events=[{"name": RESULT, "attributes": pairs(attributes)}])
    found = of_type(from_file(request(call)), "score")
    assert [(each.name, each.score, each.run_id) for each in found] == [
        ("helpful", each, call["traceId"]) for each in scores
    ]


def test_a_score_without_a_scale_is_rejected_with_the_remedy():
    spans, (bad,) = decode_request(log_request(log(RESULT, 1, None, graded(4.0))), "application/json")
    assert not spans
    assert "headwater.score.max" in bad.reason


@pytest.mark.parametrize(("late", "by_response"), [(0, False), (30, False), (3600, False), (0, True), (600, True)])
def test_a_late_score_finds_its_run_once_and_changes_nothing_else(late, by_response):
    response = {"gen_ai.response.id": "chatcmpl-7"}
    turn = agent("clerk", 0, 2)
    call = chat(0, 1, turn, response)
    # An evaluator that knows only the response works in a trace of its own.
    record = (
        log(RESULT, 2 + late, span("judge", 0, 1), graded(0.5, **response))
        if by_response
        else log(RESULT, 2 + late, call, graded(0.5))
    )
    stage = Live().send(request(call, turn)).wait(late, step=5).send(*[log_request(record)] * 2).wait(60, step=1)
    assert [(score.run_id, score.score) for score in stage.events("score")] == [(turn["traceId"], 0.5)]
    assert [(end.status, end.duration_ms) for end in stage.events("run_end")] == [("ok", 2000)]


def test_a_score_of_a_conversation():
    (score,) = from_file(log_request(log(RESULT, 1, None, graded(1.0, **{"session.id": "s"}))))
    assert (score.run_id, score.session_id) == (None, "s")


def test_input_of_which_nothing_is_understood_says_so(tmp_path):
    survey = SpanSurvey()
    assert survey.complaint() is None
    survey.add(decoded(request(span("think", 0, 1), span("think", 1, 2), scope="new")))
    assert "of 2 spans, none was understood" in survey.complaint()
    assert "'think' from 'new' (2)" in survey.complaint()
    survey.add(decoded(request(chat(0, 1))))
    assert survey.complaint() is None
    (tmp_path / "logs.jsonl").write_bytes(log_request(log("", 1, body="Started")))
    reasons = [item.reason for *_, bad in read_inputs(str(tmp_path / "logs.jsonl")) for item in bad]
    assert reasons == ["none of these log records is a GenAI event"]
