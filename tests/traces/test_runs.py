"""When events come out, which traces make a run, and what stays in memory."""

import json

import pytest

from headwater_pipeline.analysis import analyze
from headwater_processors.traces import processor
from headwater_schemas.finding import Finding
from headwater_schemas.span import SpanCount
from tests.support.traces import T0, Live, agent, capture, chat, from_file, of_type, request, span, tool, totals

NAMED = {"gen_ai.agent.name": "researcher"}


def test_a_loop_shows_while_the_root_is_still_running():
    root, stage = agent("researcher", 0, 900), Live()
    for second in range(12):
        attempt = NAMED | {"gen_ai.tool.call.arguments": '{"page": 1}'}
        stage.send(request(tool("fetch", second, second + 0.5, root, attempt, error="404"))).wait(1.75)
    assert len(stage.events("tool_call")) == 12
    assert not stage.events("run_end")
    assert "retry_loop" in [finding.code for finding in analyze(stage.events(), only=["runs"]).findings]


def test_a_call_waits_for_the_agent_that_is_still_running():
    turn = agent("writer", 0, 30)
    stage = Live().send(request(chat(0, 1, turn))).wait(30)
    assert not stage.events()
    assert [call.agent for call in stage.send(request(turn)).wait(1).events("llm_call")] == ["writer"]


def test_a_parent_that_never_comes_still_gives_the_run():
    lost = agent("writer", 0, 30)
    assert totals(from_file(request(chat(0, 1, lost))))["llm_calls_by_agent"] == {"shop": 1}
    stage = Live().send(request(chat(0, 1, lost))).wait(46)
    assert [event.type for event in stage.events()] == ["run_start", "llm_call"]


def test_a_known_prompt_names_an_agent_that_is_still_running():
    prompt = {"gen_ai.system_instructions": "You write."}
    earlier, later = agent("writer", 0, 2), agent("writer", 10, 900)
    stage = Live().send(request(chat(0, 1, earlier, prompt), earlier)).wait(10)
    stage.send(request(chat(10, 11, later, prompt))).wait(8)
    assert [call.agent for call in stage.events("llm_call")] == ["writer", "writer"]


def test_a_slow_agent_in_a_file_keeps_its_calls():
    turn = agent("writer", 0, 1800)
    body = request(chat(0, 1, turn), chat(1700, 1701, turn), turn)
    assert totals(from_file(body))["llm_calls_by_agent"] == {"writer": 2}


def test_a_run_called_by_an_untraced_service_ends_once_idle():
    turn = agent("writer", 0, 2, span("caller", 0, 3), flags=0x301)
    stage = Live().send(request(chat(0, 1, turn), turn)).wait(200, step=5)
    assert not stage.events("run_end")
    assert [end.status for end in stage.wait(130, step=5).events("run_end")] == ["ok"]


@pytest.mark.parametrize(
    ("exception", "status", "reason"),
    [
        ("ValueError", "error", "error"),
        ("GraphRecursionError", "error", "max_turns"),
        ("ParentCommand", "ok", "completed"),
    ],
)
def test_how_a_run_ended(exception, status, reason):
    root = span("app", 0, 3)
    turn = agent("writer", 0, 2, root, error="it stopped", exception=exception)
    (end,) = of_type(from_file(request(chat(0, 1, turn), turn, root)), "run_end")
    assert (end.status, end.reason) == (status, reason)


def graph_trace(start, step, node, **ending):
    def metadata(**fields):
        return {"metadata": json.dumps({"thread_id": "t", **fields})}

    root = span("graph", start, start + 3, None, metadata() | {"openinference.span.kind": "CHAIN"})
    inside = metadata(langgraph_step=step, langgraph_checkpoint_ns=f"{node}:{start}")
    task = span(node, start, start + 2, root, inside | {"openinference.span.kind": "CHAIN"}, **ending)
    return request(chat(start, start + 1, task, inside), task, root)


def test_a_pause_for_a_person_is_no_error_and_resumes_days_later():
    stage = Live().send(graph_trace(0, 1, "researcher", error="ok?", exception="langgraph.errors.GraphInterrupt"))
    stage.wait(10).wait(3 * 86400, step=600)
    assert [event.decision for event in stage.events("approval")] == ["requested"]
    assert not stage.events("run_end")
    assert [finding.code for finding in analyze(stage.events(), now=T0 + 1800).findings] == []
    stage.send(graph_trace(3 * 86400, 2, "writer")).wait(20)
    assert totals(stage.events())["runs"] == 1
    assert [event.decision for event in stage.events("approval")] == ["requested", "granted"]
    assert {event.status for event in stage.events("step", "run_end")} == {"ok"}


def test_two_turns_of_one_thread_are_two_runs():
    assert totals(from_file(graph_trace(0, 1, "writer"), graph_trace(10, 4, "writer")))["runs"] == 2


def autogen_spans():
    groups = (group for body in capture("autogen") for group in json.loads(body)["resourceSpans"])
    spans = [each for group in groups for part in group["scopeSpans"] for each in part["spans"]]
    return sorted(spans, key=lambda each: int(each["endTimeUnixNano"]))


def test_a_team_on_a_bus_is_not_ended_while_an_agent_thinks():
    stage = Live()
    for each in autogen_spans():
        if each["name"].startswith("chat"):
            stage.wait(120, step=1)
        stage.send(request(each))
    events = stage.wait(10).events()
    assert totals(events) == totals(from_file(*capture("autogen")))
    assert [event.type for event in events if event.run_id == events[0].run_id][-1] == "run_end"


def test_a_team_without_its_bus_is_joined_by_its_id():
    spans = [each for each in autogen_spans() if not each["name"].startswith("autogen")]
    for each in spans:
        if each["name"].startswith("invoke_agent"):
            del each["parentSpanId"]
    assert totals(from_file(request(*spans))) == totals(from_file(*capture("autogen")))


def test_a_team_that_runs_twice_gives_two_runs():
    text = json.dumps(autogen_spans())
    teams = {each["name"][-39:-3] for each in autogen_spans() if "create SwarmGroupChatManager" in each["name"]}
    assert len(teams) == 2
    assert totals(from_file(request(*json.loads(text.replace(*teams)))))["runs"] == 2


def test_the_application_can_name_its_run_and_task():
    labels = {"headwater.run_id": "order-7", "headwater.task_type": "refund"}
    body = request(chat(0, 1, None, labels), chat(2, 3, None, labels), resource={"service.version": "v2"})
    (start,) = of_type(from_file(body), "run_start")
    assert (start.run_id, start.task_type, start.version) == ("order-7", "refund", "v2")


def test_projects_do_not_share_traces():
    call = chat(0, 1)
    events = from_file(request(call), request(call, resource={"headwater.project": "other"}))
    assert sorted(call.project for call in of_type(events, "llm_call")) == ["default", "other"]


def test_spans_that_are_not_understood_are_counted_and_make_no_run():
    stage = Live().send(request(span("GET /", 0, 1), span("GET /", 1, 2), scope="http")).wait(10)
    assert not stage.events()
    assert [(row.scope, row.kind, row.name, row.spans) for row in stage.outputs if isinstance(row, SpanCount)] == [
        ("http", "unknown", "GET /", 2)
    ]


def test_a_repeat_is_dropped_after_the_spans_were_let_go_and_all_is_forgotten_in_the_end():
    stage = Live().send(*capture("autogen")).wait(600, step=1)
    before = stage.events()
    assert stage.send(*capture("autogen")).wait(60, step=1).events() == before
    assert len(stage.wait(3 * 3600, step=60).processor.snapshot()) < 300


@pytest.mark.parametrize("cap", ["MAX_SPANS", "MAX_TRACES"])
def test_past_a_cap_calls_are_still_counted_and_a_finding_says_so(monkeypatch, cap):
    monkeypatch.setattr(processor, cap, 50)
    stage = Live().send(request(*(chat(0, 1, agent("lost", 0, 2)) for _ in range(500))))
    assert stage.processor.snapshot().count(b"gpt-4o") <= 50
    assert len(stage.wait(50, step=1).events("llm_call")) == 500
    opened, resolved = [output for output in stage.wait(1000, step=50).outputs if isinstance(output, Finding)]
    assert (opened.code, bool(resolved.resolved_at)) == ("cap_reached", True)
