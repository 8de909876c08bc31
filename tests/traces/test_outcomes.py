"""How a call went: its error's class, its flags, and failures that raise nothing."""

import random
import re

import msgspec
import pytest

from headwater_pipeline.ingest.otlp.wire.from_json import read_json
from headwater_schemas.decoding import decode_event
from tests.support.traces import (
    CAPTURE_DIRECTORY,
    agent,
    capture,
    chat,
    decoded,
    from_file,
    of_type,
    request,
    span,
    tool,
)

ARGUMENTS, RESULT = "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
FIELD_NAMES = """content parts type text role message messages choices output usage input input_tokens total cost
tool_calls function name generations kwargs data iterations status tools metadata response_metadata tool_call_id user"""
NO = "I'm sorry, but I can't help with that."


def read(made):
    return decoded(request(made))[0]


def says(*parts, reason="stop"):
    return {"gen_ai.output.messages": [{"role": "assistant", "parts": list(parts), "finish_reason": reason}]}


def asks_for(name, arguments="{}"):
    return says({"type": "tool_call", "name": name, "arguments": arguments}, reason="tool_call")


@pytest.mark.parametrize(
    ("attributes", "message", "wanted"),
    [
        ({"error.type": "429"}, "", "rate_limit"),
        ({"error.type": "RateLimitError"}, "Error code: 429 - insufficient_quota", "quota"),
        ({"error.type": "BadRequestError"}, "You have reached your specified API usage limits.", "quota"),
        ({"error.type": "BadRequestError"}, "prompt is too long", "context_length"),
        ({"http.response.status_code": 529}, "", "overloaded"),
        ({"error.type": "APITimeoutError"}, "", "timeout"),
        ({"error.type": "my.OwnError"}, "", "OwnError"),
    ],
)
def test_a_model_calls_error_has_the_class_that_the_sdk_gives(attributes, message, wanted):
    assert read(chat(0, 1, None, attributes, error=message)).error_class == wanted


@pytest.mark.parametrize(
    ("attributes", "flags"),
    [
        ({"gen_ai.response.finish_reasons": ["length"]}, ["truncated"]),
        ({"gen_ai.response.finish_reason": "FinishReason.CONTENT_FILTER"}, ["refusal"]),
        (
            {"llm.finish_reason": "stop", "output.value": {"incomplete_details": {"reason": "max_output_tokens"}}},
            ["truncated"],
        ),
        (says({"type": "text", "content": NO}), ["refusal"]),
        (says({"type": "reasoning", "content": NO}, {"type": "text", "content": "Yes."}), []),
        (says({"type": "reasoning", "content": "Hm."}), ["empty"]),
        (says({"type": "blob", "modality": "image"}), []),
        (asks_for("search", '{"q": '), ["malformed"]),
        (says({"type": "text", "content": "Here: {}"}) | {"gen_ai.output.type": "json"}, ["malformed"]),
        ({"ai.response.text": NO}, ["refusal"]),
        ({"ai.response.text": "", "ai.response.toolCalls": [{"toolName": "a", "input": {}}]}, []),
        ({"gen_ai.completion.0.content": NO}, ["refusal"]),
        ({"output.value": {"choices": [{"message": {"content": None, "refusal": "No."}}]}}, ["refusal"]),
        ({"output.value": {"candidates": [{"content": {"parts": [{"text": NO}]}}]}}, ["refusal"]),
        ({"output.value": {"output": {"message": {"content": [{"text": NO}]}}}}, ["refusal"]),
        # Content that was withheld is not an empty answer.
        (says({"type": "text"}), None),
        (says({"type": "text", "content": "redacted-by-litellm"}), None),
        ({"llm.output_messages.0.message.role": "assistant", "output.value": "__REDACTED__"}, None),
        ({"gcp.vertex.agent.llm_response": "{}"}, None),
    ],
)
def test_an_answers_flags(attributes, flags):
    assert read(chat(0, 1, None, attributes)).flags == flags


def test_a_user_who_repeats_a_question_is_flagged_once():
    asked = {"role": "user", "content": "Where is my order number 1234?"}
    prompt = [asked, {"role": "assistant", "content": "Hello!"}, asked]
    after_a_tool = [*prompt, {"role": "tool", "content": "In transit"}]
    found = [read(chat(0, 1, None, {"gen_ai.input.messages": messages})).flags for messages in (prompt, after_a_tool)]
    assert found == [["frustration"], None]


@pytest.mark.parametrize(("tokens", "ending"), [(512, ("error", "token_limit")), (1, ("ok", "completed"))])
def test_a_run_that_ends_out_of_tokens_with_no_answer_has_failed(tokens, ending):
    (end,) = of_type(from_file(request(chat(0, 1, None, says(reason="length"), tokens=(9, tokens)))), "run_end")
    assert (end.status, end.reason) == ending


@pytest.mark.parametrize(
    "attributes",
    [
        {RESULT: {"content": [], "isError": True}},
        {RESULT: {"result": {"content": [], "is_error": True}}},
        {RESULT: "meta=None content=[TextContent(text='down')] structuredContent=None isError=True"},
        {RESULT: {"kwargs": {"content": "down", "tool_call_id": "1", "status": "error"}}},
        {"error.type": "tool_error"},
    ],
)
def test_a_tool_that_fails_without_raising(attributes):
    call = read(tool("stock", 0, 1, None, attributes))
    assert (call.failed, call.error_class, call.flags) == (True, "ToolError", None)


def test_a_tools_error_keeps_its_name_unless_its_credential_was_refused():
    calls = [read(tool("stock", 0, 1, None, {"error.type": name}, error="")) for name in ("NotFoundError", "401")]
    assert [call.error_class for call in calls] == ["NotFoundError", "auth"]


def test_an_error_in_a_tools_own_words_is_only_a_flag():
    call = read(tool("stock", 0, 1, None, {RESULT: "Error: no such item"}))
    assert (call.failed, call.flags) == (False, ["tool_error"])


@pytest.mark.parametrize(
    "hidden", ["{}", "[]", "[REDACTED]", "<redacted>", "__REDACTED__", "***", "[omitted]", '{"q": "[Filtered]"}']
)
def test_a_placeholder_has_no_hash_and_no_flag(hidden):
    call = read(tool("stock", 0, 1, None, {ARGUMENTS: hidden, RESULT: hidden}))
    assert (call.args_hash, call.result_hash, call.flags) == (None, None, None)


def test_a_tool_that_takes_nothing_still_has_a_hash():
    assert read(tool("time", 0, 1, None, {ARGUMENTS: "{}", RESULT: "Noon"})).args_hash
    assert read(tool("search", 0, 1, None, {ARGUMENTS: '{"q": "hidden"}', RESULT: "{}"})).flags == ["empty"]


def test_a_call_of_a_tool_that_was_not_offered_fails_unless_it_runs():
    turn, offered = agent("clerk", 0, 9), {"gen_ai.tool.definitions": [{"name": "search"}]}
    calls = [chat(at, at + 1, turn, offered | asks_for(name)) for at, name in ((0, "gone"), (2, "late"), (6, "gone"))]
    found = of_type(from_file(request(*calls, tool("late", 4, 5, turn), turn)), "tool_call")
    assert [(call.tool, call.error_class) for call in found] == [
        ("gone", "unknown_tool"),
        ("late", None),
        ("gone", "unknown_tool"),
    ]


def test_a_tool_that_the_provider_ran_is_not_unknown():
    answer = says({"type": "tool_call", "name": "web_search", "builtin": True})
    assert read(chat(0, 1, None, {"gen_ai.tool.definitions": [{"name": "search"}]} | answer)).unknown_tools is None


def test_claude_codes_failures_and_subagents():
    def made(name, start, end, parent=None, **attributes):
        return span(f"claude_code.{name}", start, end, parent, attributes)

    turn, used = made("interaction", 0, 9), {"model": "claude-sonnet-4-6", "input_tokens": 5, "output_tokens": 5}
    read_file, task = made("tool", 1, 2, turn, tool_name="Read"), made("tool", 3, 7, turn, tool_name="Agent")
    events = from_file(
        request(
            made("llm_request", 0, 1, turn, **used, query_source="repl_main_thread"),
            made("tool.execution", 1, 2, read_file, success=False, error="No such file", error_class="Error_ENOENT"),
            made("llm_request", 4, 5, task, **used, agent_id="a1", query_source="agent.builtin.Explore"),
            made("tool", 5, 6, task, tool_name="Grep", agent_id="a1"),
            made("llm_request", 7, 8, turn, model="claude-sonnet-4-6", success=False, status_code=429),
            *(read_file, task, turn),
        )
    )
    calls = [event for event in events if event.type in ("llm_call", "tool_call", "handoff")]
    assert [(event.agent, event.tool or event.to_agent, event.error_class) for event in calls] == [
        ("shop", None, None),
        ("shop", "Read", "Error_ENOENT"),
        ("Explore", None, None),
        ("Explore", "Grep", None),
        ("shop", "Explore", None),
        ("shop", None, "rate_limit"),
    ]


def test_no_value_in_any_dialects_attribute_raises():
    """Real spans, each with some attributes swapped for values of any shape."""
    chance = random.Random(7)
    names = [str(path.relative_to(CAPTURE_DIRECTORY))[:-9] for path in sorted(CAPTURE_DIRECTORY.glob("*/*.gz"))]
    bodies = [body for name in names for body in capture(name) if b"resourceSpans" in body]
    spans = [each for body in bodies for batch in read_json(body) for each in batch.items]
    words = re.findall(r"\w+", FIELD_NAMES)

    def anything(depth):
        if depth == 0 or chance.random() < 0.25:
            return chance.choice([None, True, -1, 10**15, 0.5, "", "[", *chance.sample(words, 5)])
        if chance.random() < 0.4:
            return [anything(depth - 1) for _ in range(chance.randrange(3))]
        return {word: anything(depth - 1) for word in chance.sample(words, 6)}

    for raw in chance.choices(spans, k=1500):
        swapped = {key: anything(3) if chance.random() < 0.3 else value for key, value in raw.attributes.items()}
        for event in from_file(request(span(raw.name, 0, 1, None, swapped))):
            assert msgspec.json.encode(decode_event(line := msgspec.json.encode(event))) == line
