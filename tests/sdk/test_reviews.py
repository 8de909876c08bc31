"""The SDK applies the rules of `headwater.flags` where the text is, and sends only their words."""

import json
import re

import httpx
import pytest
from mcp.types import CallToolResult, TextContent

import headwater
from headwater.tracing.content import MAX_CONTENT_BYTES
from tests.support.model_server import Answer

ROUTES = {
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "anthropic": "/v1/messages",
    "gemini": "/v1/models/m:generateContent",
    "converse": "/model/m/converse",
}
STREAMS = {"gemini": "/v1/models/m:streamGenerateContent", "converse": "/model/m/converse-stream"}
SEARCH = [("search", {"q": "rope"})]


@pytest.fixture
def post(models):
    def post(api, answer, stream=False, **body):
        models.script = [answer]
        path = STREAMS.get(api, ROUTES[api]) if stream else ROUTES[api]
        empty = {"contents" if api == "gemini" else "input" if api == "responses" else "messages": []}
        http.post(path, json={"model": "m", "stream": stream, **empty, **body})

    with httpx.Client(base_url=models.url, verify=False) as http:
        yield post


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ROUTES)
def test_answers_are_flagged_alike_on_every_api(events, post, api, stream):
    post(api, Answer("There are three."), stream)
    post(api, Answer(tool_calls=SEARCH), stream)
    post(api, Answer("I'm sorry, but I can't help with that."), stream)
    post(api, Answer("There are", cut_off=True), stream)
    post(api, Answer(""), stream)
    post(api, Answer("", cut_off=True, output_tokens=512), stream)
    expected = [None, None, ["refusal"], ["truncated"], ["empty"], ["truncated", "empty"]]
    assert [call.get("flags") for call in events("llm_call")] == expected
    assert [end["status"] for end in events("run_end")] == ["ok"] * 5 + ["error"]
    assert not re.search("three|sorry|rope", events.path.read_text())


def test_broken_json_is_malformed(events, post):
    post("chat", Answer(tool_calls=[("search", '{"q": ')]), stream=True)
    post("chat", Answer("{'a': 1"), response_format={"type": "json_object"})
    assert [call["flags"] for call in events("llm_call")] == [["malformed"]] * 2


def test_a_run_fails_only_if_its_last_answer_was_lost(events, post):
    lost = Answer("", cut_off=True, output_tokens=512)
    for answers in ([lost], [lost, Answer("Three.")], [Answer("", cut_off=True, output_tokens=1)]):
        with headwater.run():
            for answer in answers:
                post("chat", answer)
    assert [end.get("reason") for end in events("run_end")] == ["token_limit", None, None]


def test_frustration_counts_once_in_a_run(events, post):
    talk = [
        {"role": role, "content": text}
        for role, text in [("user", "Rope?"), ("assistant", "Tar."), ("user", "That's not what I asked")]
    ]
    with headwater.run():
        post("chat", Answer("Rope."), messages=[*talk, {"role": "tool", "content": "3"}])
        post("chat", Answer("Rope."), messages=talk)
        post("chat", Answer("Rope."), messages=talk)
    assert [call.get("flags") for call in events("llm_call")] == [None, ["frustration"], None]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ({"stock": 3}, ("ok", None)),
        ([], ("ok", ["empty"])),
        ("Error: private words", ("ok", ["tool_error"])),
        (CallToolResult(content=[TextContent(type="text", text="private words")], is_error=True), ("error", None)),
    ],
)
def test_a_result_says_how_its_call_went(events, result, expected):
    headwater.tool("t")(lambda: result)()
    call = events.one("tool_call")
    assert (call["status"], call.get("flags")) == expected and "private" not in str(call)


def test_users_add_flags_of_their_own(events, post, monkeypatch):
    monkeypatch.setattr("headwater.tracing.feedback.rules", {})
    headwater.flag_answers("competitor", re.compile(r"\bAcme\b").search)
    with headwater.run(), headwater.agent("a", flags=["given"]):
        headwater.flag("escalated")
        with headwater.tool("t") as call:
            headwater.flag("stale")
            call.result = ""
        post("chat", Answer("Try Acme."))
    found = [event["flags"] for event in events("tool_call", "llm_call", "step")]
    assert found == [["stale", "empty"], ["competitor"], ["given", "escalated"]]


CALL = {"id": "c1", "type": "function", "function": {"name": "search", "arguments": '{"q":"rope"}'}}
TRANSCRIPT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Rope?"},
    {"role": "assistant", "content": "Looking.", "tool_calls": [CALL]},
    {"role": "tool", "content": '{"n":3}', "tool_call_id": "c1"},
]
CONVERSATIONS = {
    "chat": {"messages": TRANSCRIPT},
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Rope?"}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            {"type": "function_call", "call_id": "c1", **CALL["function"]},
            {"type": "function_call_output", "call_id": "c1", "output": '{"n":3}'},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            TRANSCRIPT[1],
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "c1", "name": "search", "input": {"q": "rope"}},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": '{"n":3}'}]},
        ],
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "contents": [
            {"role": "user", "parts": [{"text": "Rope?"}]},
            {
                "role": "model",
                "parts": [
                    {"text": "Looking."},
                    {"functionCall": {"id": "c1", "name": "search", "args": {"q": "rope"}}},
                ],
            },
            {"role": "user", "parts": [{"functionResponse": {"id": "c1", "response": {"n": 3}}}]},
        ],
    },
    "converse": {
        "system": [{"text": "Be brief."}, {"cachePoint": {}}],
        "messages": [
            {"role": "user", "content": [{"text": "Rope?"}]},
            {
                "role": "assistant",
                "content": [
                    {"text": "Looking."},
                    {"toolUse": {"toolUseId": "c1", "name": "search", "input": {"q": "rope"}}},
                ],
            },
            {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"json": {"n": 3}}]}}]},
        ],
    },
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", ROUTES)
def test_content_is_one_transcript_on_every_api(events, post, api, stream):
    headwater.init(file=events.path, content=True)
    post(api, Answer("Once more.", SEARCH * 2), stream, **CONVERSATIONS[api])
    post(api, Answer("There are three."), stream)
    first, second = events("llm_call")
    assert json.loads(first["prompt_text"]) == {"messages": TRANSCRIPT}
    answer = json.loads(first["response_text"])
    assert [
        (each["function"]["name"], json.loads(each["function"]["arguments"])) for each in answer["tool_calls"]
    ] == SEARCH * 2
    assert (answer["content"], second["response_text"]) == ("Once more.", "There are three.")


@pytest.mark.parametrize("text", ['"\n' * 3000, "é" * 200_000], ids=["many", "huge"])
def test_a_long_conversation_keeps_its_system_prompt_and_its_end(events, post, text):
    headwater.init(file=events.path, content=True)
    image = {"type": "image_url", "image_url": {"url": "data:" + "A" * 99_999}}
    messages = [TRANSCRIPT[0], *[{"role": "user", "content": text}] * 30]
    post("chat", Answer("Hi"), messages=messages)
    post("chat", Answer("Hi"), messages=[{"role": "user", "content": [image]}])
    long, pictured = (call["prompt_text"] for call in events("llm_call"))
    prompt = json.loads(long)
    assert len(long.encode()) <= MAX_CONTENT_BYTES and prompt["omitted"] + len(prompt["messages"]) == 31
    assert prompt["messages"][0] == TRANSCRIPT[0] and prompt["messages"][-1]["content"][:6000] == text[:6000]
    assert json.loads(pictured)["messages"] == [{"role": "user", "content": "[image]"}]
