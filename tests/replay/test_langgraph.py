import asyncio

import pytest

import headwater
from tests.replay.apps import support_graph
from tests.support.model_server import Answer, ModelServer

QUESTION = "Where are orders 7, 8 and 9?"


def script(call):
    results = [message["content"] for message in call.messages if message["role"] == "tool"]
    if call.system == "research" and not results:
        return Answer(tool_calls=[("order_status", {"order": order}) for order in (7, 8, 9)])
    return Answer(f"{call.system} says {call.number} about {' '.join(results)}")


def digest(events):
    tokens, state = {}, None
    for mode, item in events:
        if mode == "values":
            state = item
        elif item[0].type != "tool":
            tokens.setdefault(item[1]["langgraph_node"], []).append(item[0].text)
    return [message.text for message in state["messages"]], state["audit"], tokens


def streamed(graph, question=QUESTION):
    return digest(graph.stream({"messages": [question]}, stream_mode=["values", "messages"]))


async def streamed_async(graph):
    return digest([each async for each in graph.astream({"messages": [QUESTION]}, stream_mode=["values", "messages"])])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "run.json"
    with ModelServer(script) as server, headwater.record(path):
        graph = support_graph.build(server.url)
        result = streamed(graph)
    support_graph.ran.clear()
    return graph, path, result


def test_it_replays_to_the_same_result_twenty_times_with_the_server_stopped(recorded, events):
    graph, path, result = recorded
    assert len(result[2]["writer"]) > 5
    for attempt in range(20):
        with headwater.replay(path) as session:
            assert (asyncio.run(streamed_async(graph)) if attempt % 4 == 3 else streamed(graph)) == result
        assert (session.unused, session.divergences) == ([], [])
    assert {each.agent for each in session.decisions} == {"triage", "researcher", "auditor", "writer"}
    assert [each.kind for each in session.decisions].count("tool") == 3
    assert support_graph.ran == [] and events() == []


def test_a_changed_question_diverges(recorded):
    with pytest.raises(headwater.Diverged, match="order 11"), headwater.replay(recorded[1]):
        streamed(recorded[0], "Where is order 11?")


def test_a_frameworks_tool_can_be_cut(recorded):
    with headwater.replay(recorded[1]) as session:
        session.cut(using=headwater.ToolResult("order_status", {"status": "on the moon"}))
        messages, _, _ = streamed(recorded[0])
    assert any("on the moon" in text for text in messages)
    assert "on the moon" in session.divergences[0].diff


def test_an_edge_can_be_cut(recorded):
    with headwater.replay(recorded[1]) as session:
        last = [each for each in session.decisions if each.agent == "researcher"][-1]
        session.cut(at_decision=last.number, using=headwater.RoutingDecision(next_node="human"))
        assert streamed(recorded[0])[1] == "a person took over"
    assert [each.agent for each in session.unused] == ["writer"]
