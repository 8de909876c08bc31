from itertools import permutations

import pytest

from tests.support.traces import Live, agent, chat, decoded, from_file, of_type, request, span, tool, totals, usage

CACHED = "gen_ai.usage.cache_read.input_tokens"


def calls(*bodies):
    return [
        (call.agent, call.input_tokens, call.output_tokens, call.cached_tokens)
        for call in of_type(from_file(*bodies), "llm_call")
    ]


def test_usage_repeated_on_the_agent_counts_once():
    turn = agent("writer", 0, 3, attributes=usage(9000, 900) | {"gen_ai.request.model": "gpt-4o"})
    assert calls(request(chat(0, 1, turn), chat(1, 2, turn), turn)) == [("writer", 100, 10, None)] * 2


@pytest.mark.parametrize("response", [{}, {"gen_ai.response.id": "chatcmpl-7"}])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_two_instrumentations_of_one_call_are_merged(order, response):
    turn = agent("writer", 0, 3)
    outer = chat(0, 2, turn, {CACHED: 64, "gen_ai.agent.name": "writer"} | response)
    spans = [chat(0.1, 1.9, outer, response), outer, turn]
    stage = Live()
    for index in order:
        stage.send(request(spans[index])).wait(1)
    (call,) = stage.wait(9).events("llm_call")
    assert (call.agent, call.input_tokens, call.cached_tokens) == ("writer", 100, 64)


def test_instrumentations_side_by_side_are_merged_but_parallel_calls_are_not():
    turn = agent("writer", 0, 3)
    twins = [request(chat(0, 2, turn), turn, scope="framework"), request(chat(0.1, 1.9, turn), scope="client")]
    assert len(calls(*twins)) == 1
    assert len(calls(request(chat(0, 2, turn), chat(0.1, 1.9, turn), turn))) == 2


def test_a_wrapper_without_usage_lends_nothing_and_one_with_usage_lends_it():
    turn = agent("writer", 0, 9)
    bare, full = chat(0, 2, turn, tokens=None), chat(3, 5, turn, tokens=(7, 3))
    body = request(chat(0.1, 1.9, bare), bare, chat(3.1, 4.9, full, tokens=None), full, turn)
    assert calls(body) == [("writer", 100, 10, None), ("writer", 7, 3, None)]


def test_a_retry_inside_a_call_keeps_its_failure():
    outer = chat(0, 5)
    refused = chat(0, 1, outer, {"error.type": "openai.RateLimitError"}, tokens=None, error="slow down")
    found = of_type(from_file(request(refused, chat(2, 4.9, outer), outer)), "llm_call")
    assert [(call.status, call.error_class, call.input_tokens) for call in found] == [
        ("error", "rate_limit", None),
        ("ok", None, 100),
    ]


def test_a_stream_without_usage_is_a_call_with_unknown_tokens():
    assert calls(request(chat(0, 1, tokens=None))) == [("shop", None, None, None)]


def test_a_zero_that_was_left_out_is_zero():
    assert calls(request(chat(0, 1, None, {"gen_ai.usage.input_tokens": 5}, tokens=None))) == [("shop", 5, 0, None)]


def test_aliases_are_never_added_up():
    aliases = {"gen_ai.usage.prompt_tokens": 100, CACHED: 64, "gen_ai.usage.cache_read_input_tokens": 64}
    assert calls(request(chat(0, 1, None, aliases))) == [("shop", 100, 10, 64)]


def test_an_unknown_kind_with_usage_is_a_call_unless_its_children_account_for_it():
    def mystery(start, end, parent, tokens):
        return span("think", start, end, parent, {"gen_ai.request.model": "gpt-4o", **usage(*tokens)})

    total = mystery(0, 9, None, (300, 30))
    delegate = tool("research", 3, 6, total)
    body = request(mystery(1, 2, total, (100, 10)), mystery(4, 5, delegate, (200, 20)), delegate, total)
    assert calls(body) == [("shop", 100, 10, None), ("shop", 200, 20, None)]
    assert totals(from_file(request(mystery(1, 2, total, (100, 10)), total)))["input_tokens"] == 300


def test_openllmetrys_older_attributes():
    crew = span("writer.agent", 0, 3, None, {"traceloop.span.kind": "agent", "traceloop.entity.name": "writer"})
    older = {
        "llm.request.type": "chat",
        "gen_ai.system": "OpenAI",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.prompt_tokens": 50,
        "gen_ai.usage.completion_tokens": 5,
        "gen_ai.usage.cache_read_input_tokens": 8,
        "gen_ai.prompt.0.role": "system",
        "gen_ai.prompt.0.content": "Write.",
        "llm.request.functions.0.name": "search",
    }
    search = span("search.tool", 1, 2, crew, {"traceloop.span.kind": "tool", "traceloop.entity.name": "search"})
    body = request(span("openai.chat", 0, 1, crew, older), search, crew)
    assert calls(body) == [("writer", 50, 5, 8)]
    events = from_file(body)
    (step,) = of_type(events, "step")
    assert step.tools == ["search"]
    assert step.prompt_version
    assert [call.tool for call in of_type(events, "tool_call")] == ["search"]


def test_the_prompt_version_moves_with_the_system_prompt_alone():
    def version(system, user="Hello"):
        messages = f'[{{"role": "system", "content": "{system}"}}, {{"role": "user", "content": "{user}"}}]'
        return decoded(request(chat(0, 1, None, {"gen_ai.input.messages": messages})))[0].prompt_version

    assert version("Be brief. Today is 2027-01-01.") == version("Be brief. Today is 2027-01-02.", "Goodbye")
    assert version("Be brief.") != version("Be thorough.")
