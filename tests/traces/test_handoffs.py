import json

import pytest

from tests.support.traces import Live, agent, chat, from_file, of_type, request, span, tool, totals


def worked(name, start, end, parent):
    turn = agent(name, start, end, parent)
    return [chat(start, start + 0.5, turn), turn]


def handoffs(*spans):
    return totals(from_file(request(*spans)))["handoffs"]


def test_a_transfer_tool_takes_the_agents_own_spelling():
    root = span("app", 0, 9)
    call, triage = worked("Triage", 0, 2, root)
    spans = [
        call,
        tool("transfer_to_billing_agent", 1, 1.5, triage),
        triage,
        *worked("Billing Agent", 3, 5, root),
        root,
    ]
    assert handoffs(*spans) == [["Triage", "Billing Agent", 1]]


@pytest.mark.parametrize("arguments", [{}, {"gen_ai.tool.call.arguments": '{"amount": 5}'}])
def test_a_tool_that_only_sounds_like_a_handoff_is_a_tool(arguments):
    call, teller = worked("teller", 0, 5, None)
    found = totals(
        from_file(request(call, tool("transfer_to_savings", 1, 2, teller, arguments), chat(3, 4, teller), teller))
    )
    assert (found["tool_calls"], found["handoffs"]) == (1, [])


def test_a_transfer_that_ends_the_run_is_a_handoff():
    call, triage = worked("triage", 0, 2, None)
    assert handoffs(call, tool("transfer_to_user", 1, 1.5, triage), triage) == [["triage", "user", 1]]


def test_a_transfer_that_failed_is_a_tool_error():
    call, triage = worked("triage", 0, 2, None)
    refused = tool(
        "handoff_to_agent", 1, 1.5, triage, {"gen_ai.tool.call.arguments": '{"agent_name": "x"}'}, error="no"
    )
    found = totals(from_file(request(call, refused, triage)))
    assert (found["tool_errors"], found["handoffs"]) == (1, [])


def test_a_tool_that_calls_a_model_without_an_agent_is_a_tool():
    call, turn = worked("writer", 0, 5, None)
    summarize = tool("summarize", 1, 3, turn)
    found = totals(from_file(request(call, chat(1, 2, summarize), summarize, turn)))
    assert (found["llm_calls_by_agent"], found["tool_calls"], found["handoffs"]) == ({"writer": 2}, 1, [])


def test_parallel_branches_fan_out_and_in():
    root = span("app", 0, 9)
    turns = [("plan", 0, 1), ("left", 2, 4), ("right", 2, 5), ("join", 6, 7)]
    assert handoffs(*(each for turn in turns for each in worked(*turn, root)), root) == [
        ["left", "join", 1],
        ["plan", "left", 1],
        ["plan", "right", 1],
        ["right", "join", 1],
    ]


def test_a_return_to_the_supervisor_is_no_handoff():
    root = span("app", 0, 9)
    call, boss = worked("boss", 0, 2, root)
    spans = [call, tool("transfer_to_worker", 1, 1.5, boss), boss, *worked("worker", 3, 4, root)]
    assert handoffs(*spans, *worked("boss", 5, 6, root), root) == [["boss", "worker", 1]]


def test_a_stated_handoff_that_comes_very_late_is_not_counted_again():
    root = span("app", 0, 9)
    call, first = worked("first", 0, 2, root)
    stage = Live().send(request(call, first, *worked("second", 3, 4, root), root)).wait(30)
    stage.send(request(tool("transfer_to_second", 1, 1.5, first))).wait(10)
    assert totals(stage.events())["handoffs"] == [["first", "second", 1]]


def test_a_turn_that_comes_after_its_run_ended_still_hands_off():
    root = span("app", 0, 9)
    call, first = worked("first", 0, 2, root)
    stage = Live().send(request(first, *worked("second", 3, 4, root), root)).wait(30)
    stage.send(request(call)).wait(10)
    assert totals(stage.events())["handoffs"] == [["first", "second", 1]]


def test_the_same_arguments_hash_alike_inside_changing_envelopes():
    def search(number, query):
        arguments = {"input_str": query, "inputs": {"query": query}, "metadata": {"langgraph_step": number}}
        result = {"output": {"kwargs": {"content": "None.", "tool_call_id": f"call_{number}"}}, "kwargs": {}}
        content = {"gen_ai.tool.call.arguments": json.dumps(arguments), "gen_ai.tool.call.result": json.dumps(result)}
        return tool("search", number, number + 1, turn, content)

    turn = agent("researcher", 0, 9)
    one, two, other = of_type(from_file(request(search(1, "a"), search(2, "a"), search(3, "b"), turn)), "tool_call")
    assert (one.args_hash, one.result_hash) == (two.args_hash, two.result_hash)
    assert None not in (one.args_hash, one.result_hash)
    assert other.args_hash != one.args_hash


def test_a_tool_reported_twice_counts_once():
    outer = tool("search", 0, 2)
    assert totals(from_file(request(tool("search", 0.1, 1.9, outer), outer)))["tool_calls"] == 1
