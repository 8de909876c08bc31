"""Silence that a provider has explained is no stall, and a quick tool is not worth a stream."""

import json
import time
from datetime import datetime

import httpx
import pytest

import headwater
from headwater.integrations.models.observer import begin_exchange
from headwater.tracing import streams
from tests.support.sdk_events import analyze

PING = {"type": "ping"}


def block(index, kind, **fields):
    return {"type": "content_block_start", "index": index, "content_block": {"type": kind, **fields}}


def item(stage, kind):
    return {"type": f"response.output_item.{stage}", "item": {"type": kind}}


def gemini(**part):
    return {"candidates": [{"content": {"parts": [part]}}]}


TEXT = {
    "/v1/messages": {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Let me see."}},
    "/v1/responses": {"type": "response.output_text.delta", "delta": "Let me see."},
    "/v1/chat/completions": {"choices": [{"delta": {"content": "Let me see."}}]},
    "/v1/models/m:streamGenerateContent": gemini(text="Let me see."),
}
ANTHROPIC, RESPONSES, CHAT, GEMINI = TEXT
SEARCH = [block(1, "server_tool_use", name="web_search"), {"type": "content_block_stop", "index": 1}]
CODE = [item("added", "code_interpreter_call"), {"type": "response.code_interpreter_call_code.delta", "delta": "1+1"}]


@pytest.mark.parametrize(
    ("path", "then", "patience"),
    [
        (ANTHROPIC, [], 10),
        (ANTHROPIC, [block(1, "thinking", thinking="")], 30),
        (ANTHROPIC, [block(1, "tool_use", name="write_file")], 30),
        (ANTHROPIC, SEARCH, 300),
        (ANTHROPIC, [*SEARCH, block(2, "web_search_tool_result"), block(3, "text", text="So")], 10),
        (ANTHROPIC, [block(1, "compaction")], 300),
        (RESPONSES, [{"type": "keepalive"}], 10),
        (RESPONSES, [item("added", "reasoning")], 30),
        (RESPONSES, CODE, 300),
        (RESPONSES, [*CODE, item("done", "code_interpreter_call")], 30),
        (CHAT, [{"choices": [{"delta": {}}]}], 10),
        (CHAT, [{"choices": [{"delta": {"reasoning_content": "Hm."}}]}], 30),
        (GEMINI, [gemini(text="Hm.", thought=True)], 30),
        (GEMINI, [gemini(executableCode={"code": "1+1"})], 300),
    ],
)
def test_a_stream_stalls_only_after_the_time_that_its_work_is_allowed(events, path, then, patience):
    body = {"model": "m", "messages": [], "contents": [], "stream": True}
    exchange = begin_exchange(httpx.Request("POST", f"http://127.0.0.1{path}", json=body))
    exchange.tell("on_response", 200, {"content-type": "text/event-stream"})
    for event in [TEXT[path], *then]:
        exchange.tell("on_chunk", f"data: {json.dumps(event)}\n\n".encode())
    sent = events()
    exchange.tell("on_chunk", f"data: {json.dumps(PING)}\n\n".encode())
    assert events() == sent
    last = datetime.fromisoformat(sent[-1]["ts"]).timestamp()
    (stall,) = [each for each in analyze(events.path, "--now", int(last) + 305)["findings"] if each["code"] == "stall"]
    assert stall["data"]["limit_s"] == patience
    exchange.end(None)
    assert events.live()[-1] == "finish"


def test_each_sign_of_thought_renews_the_patience(events):
    with headwater.stream() as stream:
        for _ in range(2):
            stream.think()
            headwater.flush()
        stream.think()
        stream.tokens()
        headwater.flush()
    assert events.live() == ["start", *["finish", "start"] * 2, "tokens", "finish"]


def test_a_quick_tool_sends_only_its_call(events, monkeypatch):
    monkeypatch.setattr(streams, "QUICK_SECONDS", 60)
    with headwater.tool("outer"), headwater.tool("inner"):
        pass
    assert [event["type"] for event in events()] == ["tool_call"] * 2


def test_a_hung_tool_opens_its_stream_unasked_and_stalls(events, monkeypatch):
    monkeypatch.setattr(streams, "QUICK_SECONDS", 0.01)
    with headwater.run(), headwater.tool("hung"):
        while not (events.path.exists() and "tool_start" in events.path.read_text()):
            time.sleep(0.02)
        findings = analyze(events.path, "--now", int(time.time()) + 305)["findings"]
    assert [each["data"]["tool"] for each in findings if each["code"] == "stall"] == ["hung"]
    assert events.live() == ["start", "tool_start", "tool_end", "finish"]


def test_output_that_joins_a_waiting_tool_opens_the_stream_with_both(events):
    with headwater.run(), headwater.tool("ask"), headwater.stream() as stream:
        stream.tokens()
    assert events.live() == ["start", "tool_start", "tokens", "tool_end", "finish"]
