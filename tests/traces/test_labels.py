import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.frameworks.environments import python_of
from tests.support.model_server import Answer, ModelServer
from tests.support.processes import headwater, serving, wait_for
from tests.support.traces import Live, agent, chat, decoded, from_file, of_type, request, span, tool

LABELS = {
    "service": "shop",
    "environment": "prod",
    "session_id": "chat-3",
    "user_id": "u-17",
    "tenant": "acme",
    "app_run_id": "job-7",
}


@pytest.mark.parametrize(
    ("attributes", "labels"),
    [
        ({"session.id": "s", "enduser.id": 42, "tenant.id": "t"}, {"session_id": "s", "user_id": "42", "tenant": "t"}),
        ({"user.id": "a", "headwater.user_id": "b"}, {"user_id": "b"}),
        ({"ai.telemetry.metadata.userId": "u", "baggage.tenant_id": "t"}, {"user_id": "u", "tenant": "t"}),
        ({"metadata": {"user_id": "u", "run_id": "job-7"}}, {"user_id": "u", "app_run_id": "job-7"}),
        ({"input.value": {"metadata": {"user_id": "u"}}}, {"user_id": "u"}),
        ({"user.id": "", "tenant": True}, None),
    ],
)
def test_labels_under_their_usual_names(attributes, labels):
    assert decoded(request(chat(0, 1, None, attributes)))[0].labels == labels


def a_run(start):
    """Only the request's span knows the user, and the framework names a conversation of its own."""
    root = span("POST /chat", start, start + 9, None, {"user.id": "u", "session.id": "s"})
    turn = agent("clerk", start, start + 8, root, {"gen_ai.conversation.id": "made up"})
    spans = [chat(start, start + 1, turn, {"gen_ai.agent.name": "clerk"}), tool("search", start + 1, start + 2, turn)]
    resource = {"deployment.environment.name": "prod", "service.version": "v2"}
    return request(*spans, turn, resource=resource), request(root, resource=resource)


def labels_of(events):
    return {(each.service, each.environment, each.version, each.session_id, each.user_id) for each in events}


def test_every_event_of_a_run_has_the_labels_of_its_outermost_span():
    events = from_file(*a_run(0))
    assert [event.type for event in events] == ["run_start", "llm_call", "tool_call", "step", "run_end"]
    assert labels_of(events) == {("shop", "prod", "v2", "s", "u")}


def test_calls_wait_for_labels_only_in_a_project_whose_labels_have_come_late():
    stage, (work, root) = Live(restarting=True), a_run(0)
    assert [call.user_id for call in stage.send(work).wait(9).events("llm_call")] == [None]
    assert [end.user_id for end in stage.send(root).wait(9).events("run_end")] == ["u"]
    stage.outputs.clear()
    work, root = a_run(20)
    assert labels_of(stage.send(work).wait(9).send(root).wait(9).events()) == {("shop", "prod", "v2", "s", "u")}
    stage.outputs.clear()
    assert len(stage.send(a_run(40)[0]).wait(25).events("llm_call")) == 1


def test_a_frameworks_conversation_is_the_session_if_nothing_else_is():
    events = from_file(request(chat(0, 1, None, {"gen_ai.conversation.id": "c"})))
    assert {event.session_id for event in events} == {"c"}


def test_a_call_keeps_its_own_service():
    turn = agent("clerk", 0, 9)
    bodies = request(chat(0, 1, turn), turn), request(chat(2, 3, turn), resource={"service.name": "search"})
    assert [call.service for call in of_type(from_file(*bodies), "llm_call")] == ["shop", "search"]


def test_a_pydantic_ai_program(tmp_path):
    script = [
        Answer(tool_calls=[("stock", {"item": "rope"})]),
        Answer(tool_calls=[("gone", {})]),
        Answer("I can't help with that."),
    ]
    with ModelServer(script) as model, serving(tmp_path) as server:
        env = {
            **model.environment,
            "OTEL_EXPORTER_OTLP_ENDPOINT": server.url,
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=shop,deployment.environment.name=prod",
            "DO_NOT_TRACK": "1",
        }
        program = Path(__file__).with_name("pydantic_ai_app.py")
        subprocess.run([python_of("agents"), program], env=os.environ | env, check=True, timeout=120)
        query = f"SELECT type, tool, status, flags, {', '.join(LABELS)} FROM events ORDER BY ts"

        def stored():
            rows = json.loads(headwater("sql", "--json", "--url", server.url, query).stdout)["rows"]
            return any(row["type"] == "run_end" for row in rows) and rows

        rows = wait_for(stored)
    assert [{name: row[name] for name in LABELS} for row in rows] == [LABELS] * 8
    assert [(row["tool"], row["status"]) for row in rows if row["tool"]] == [("stock", "ok"), ("gone", "error")]
    assert [row["flags"] for row in rows if row["type"] == "llm_call"] == [[], [], ["refusal"]]
