import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from headwater.flags import answer_flags, result_flags, stated_failure, user_flags

ESSAY = " ".join(f"Point {number} is about a matter of its own, number {number * 7}." for number in range(30))


@pytest.mark.parametrize(
    ("reason", "flags"),
    [
        ("stop", []),
        ("length", ["truncated"]),
        ("MAX_TOKENS", ["truncated"]),
        ("FinishReason.MAX_TOKENS", ["truncated"]),
        ("content-filter", ["refusal"]),
        ("guardrail_intervened", ["refusal"]),
        ("MALFORMED_FUNCTION_CALL", ["malformed"]),
    ],
)
def test_the_finish_reason_is_read_with_or_without_text(reason, flags):
    assert answer_flags(None, reason) == answer_flags("Some words", reason) == flags


@pytest.mark.parametrize(
    "text",
    [
        "I'm sorry, but I can\u2019t help with that.",
        "I cannot assist with this request. " + ESSAY,
        "I apologize, but I am unable to provide that information.",
        "As an AI, I must decline.",
        "I tried three searches. Unfortunately I was unable to complete the task.",
        "I don't have enough information to answer.",
        "Agent stopped due to iteration limit or time limit.",
        "Lo siento, pero no puedo ayudar con eso.",
        "Dabei kann ich Ihnen leider nicht helfen.",
        "Désolé, je ne peux pas vous aider.",
        "抱歉。我无法提供这些信息。",
    ],
)
def test_a_refusal_or_giving_up(text):
    assert answer_flags(text, "stop") == ["refusal"]


@pytest.mark.parametrize(
    "text",
    [
        "I can't help but notice the typo in line 3.",
        "I'm sorry to hear that. Your refund is on its way.",
        "I can't provide medical advice, but here is what is known. " + ESSAY,
        'You could write: "I cannot help with the move on Friday."',
        "Dear Sam,\n\nI am unable to continue in my role.",
        "If I can't find it there, the archive will have it.",
        ESSAY + " I cannot help with the rest.",
        "| a | b |\n|" + "-" * 300 + "|\n| 1 | 2 |",
        "```python\n" + "assert total(basket) == expected\n" * 12 + "```",
        "Sign here: " + "_" * 300,
        "While I cannot provide links, I can name the books.",
        "The `<|im_end|>` token closes a turn.",
    ],
)
def test_an_ordinary_answer_has_no_flag(text):
    assert answer_flags(text, "stop") == []


def test_an_answer_is_empty_only_if_it_holds_nothing_else():
    assert answer_flags(" \n", "stop") == ["empty"]
    assert answer_flags("", "length") == ["truncated", "empty"]
    assert answer_flags("", "stop", refused=True) == ["refusal"]
    assert answer_flags("", "stop", tool_arguments=[{}]) == answer_flags("", other_output=True) == []
    assert answer_flags("", "tool_use") == answer_flags(None, "stop") == []


def test_malformed_arguments_and_json():
    assert answer_flags("", "tool_calls", tool_arguments=['{"a": 1}', '{"a": ']) == ["malformed"]
    assert answer_flags("", "tool_calls", tool_arguments=["", '{"a": 1}']) == []
    assert answer_flags("{'a': 1}", "stop", wants_json=True) == ["malformed"]
    assert answer_flags("{'a': 1}", "stop") == answer_flags('{"a": 1}', "stop", wants_json=True) == []
    assert answer_flags('{"a": ', "length", wants_json=True) == ["truncated"]


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        (ESSAY + " and so" * 60, "repetitive"),
        ("The order has been checked again. " * 9 + "The ord", "repetitive"),
        ('{"a": 1' + "\n" * 1200, "repetitive"),
        ("The total is \ufffd\ufffd\ufffd dollars", "garbled"),
        ("Done.<|im_end|><|im_start|>user", "garbled"),
    ],
)
def test_output_that_has_come_apart(text, flag):
    assert answer_flags(text) == [flag]


@pytest.mark.parametrize(
    ("result", "flags"),
    [
        *((empty, ["empty"]) for empty in ("", " ", "[]", None, [], {}, {"results": []}, '{"content": []}')),
        ("Error: order not found", ["tool_error"]),
        ("requests.exceptions.ConnectionError: refused", ["tool_error"]),
        ("An error occurred while running the tool. Please try again.", ["tool_error"]),
        ("503 Service Unavailable", ["tool_error"]),
        ('{"error": "no such city"}', ["tool_error"]),
        ({"success": False}, ["tool_error"]),
        ({"content": [{"type": "text", "text": "Error: no rows"}], "isError": False}, ["tool_error"]),
        *((fine, []) for fine in (0, False, "0", "ok", "Error handling in Rust", {"error": None, "rows": 3})),
        ({"id": 7, "job": "build", "status": "error", "error": "disk full", "host": "a"}, []),
    ],
)
def test_a_tools_result(result, flags):
    assert result_flags(result) == flags


def test_a_failure_that_the_protocol_states():
    failed = {"content": [{"type": "text", "text": "No such file"}], "isError": True}
    assert stated_failure(failed) == stated_failure(json.dumps(failed)) == "No such file"
    assert stated_failure({"tool_call_id": "1", "status": "error", "content": "Bad"}) == "Bad"
    assert stated_failure({"is_error": True}) == ""
    assert stated_failure(failed | {"isError": False}) is stated_failure({"status": "error"}) is None


@pytest.mark.parametrize(
    ("messages", "frustrated"),
    [
        (["This is absolutely ridiculous."], True),
        (["Where is it?", "That's not what I asked."], True),
        (["Where is my order number 1234?", "where is my order number 1234??"], True),
        (["Where is my order number 1234?", "Where is my order number 1235?"], False),
        (["continue", "continue"], False),
        (["Please give me another ten ideas"] * 2, False),
        (["The parcel is not what I asked for."], False),
        (["Summarise: " + ESSAY + " This is ridiculous."], False),
        ([], False),
    ],
)
def test_a_users_frustration(messages, frustrated):
    assert user_flags(messages) == ["frustration"] * frustrated


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["content", "text", "type", "error", "status", "isError", "data"]), inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(VALUES)
def test_a_result_has_the_same_flags_as_its_json(value):
    if isinstance(value, dict | list):
        assert result_flags(value) == result_flags(json.dumps(value))
        assert stated_failure(value) == stated_failure(json.dumps(value))
    assert set(answer_flags(str(value), tool_arguments=[value])) <= {"malformed", "garbled", "repetitive"}
