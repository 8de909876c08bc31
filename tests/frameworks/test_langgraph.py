import sys

import pytest

from tests.frameworks.harness import capture


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return capture(sys.executable, "graphs.py", tmp_path_factory.mktemp("langgraph"))


@pytest.mark.parametrize(
    ("name", "runs"), [("plain_nodes", 1), ("streamed", 1), ("streamed_async", 1), ("many_at_once", 6)]
)
def test_nodes_that_call_a_model_are_agents_and_own_their_tools(app, name, runs):
    app[name].assert_healthy(runs)
    for run in app[name].runs():
        assert run.turns == ["researcher", "researcher", "writer"]
        assert run.tools == ["researcher:search"] * 2
        assert run.handoffs == ["researcher>writer"]
        assert run.ending == ("ok", "completed")
        assert {event["task_type"] for event in run.events} == {"newsroom"}


def test_the_application_gets_its_own_results(app):
    assert app["plain_nodes"].result == app["streamed"].result == "A draft."
    assert app["streamed"].of("tokens")
    assert app["chain"].result == ["Short.", "Short."]


@pytest.mark.parametrize(
    ("name", "turns", "handoffs", "tools"),
    [
        ("inside_a_run", "researcher researcher writer critic", "researcher>writer", "researcher:search " * 2),
        (
            "subgraphs",
            "researcher writer editor critic",
            "researcher>writer writer>editor editor>critic",
            "researcher:search",
        ),
        ("command_handoffs", "triage billing", "triage>billing", "triage:search"),
        ("agent_in_a_tool", "expert lead", "lead>expert", ""),
        ("fan_out", "planner worker worker worker writer", "planner>worker " * 3 + "worker>writer", ""),
        ("functional", "draft review", "draft>review", ""),
        ("at_a_breakpoint", "researcher writer", "researcher>writer", ""),
        ("tool_refused", "triage clerk clerk", "triage>clerk", ""),
        ("rerouted", "triage legal", "triage>legal", ""),
    ],
)
def test_a_healthy_graph_is_one_run(app, name, turns, handoffs, tools):
    app[name].assert_healthy()
    assert (app[name].turns, app[name].handoffs, app[name].tools) == (turns.split(), handoffs.split(), tools.split())


def test_sends_are_parallel_branches(app):
    assert app["fan_out"].ran_side_by_side("worker")


def test_a_chain_is_a_run(app):
    app["chain"].assert_healthy(runs=2)
    assert app["chain"].turns == ["summarizer"] * 2


def test_a_pause_waits_for_a_person(app):
    assert app["paused"].of("run_end") == []
    assert app["paused"].alarms() == ["approval_overdue"]


def test_a_resumed_run_is_the_same_run(app):
    app["resumed_twice_on_one_thread"].assert_healthy(runs=2)
    for run in app["resumed_twice_on_one_thread"].runs():
        assert run.handoffs == ["researcher>writer"]
        assert [event["decision"] for event in run.of("approval")] == ["requested", "granted"]
    app["resumed_by_another_process"].assert_healthy()
    assert [event["decision"] for event in app["tool_refused"].of("approval")] == ["requested", "denied"]


@pytest.mark.parametrize(
    ("name", "raised", "reason"),
    [
        ("ping_pong", "GraphRecursionError", "recursion_limit"),
        ("call_limit", None, "call_limit"),
        ("out_of_steps", None, "recursion_limit"),
        ("node_fails", "ZeroDivisionError", "ZeroDivisionError"),
    ],
)
def test_a_limit_or_an_exception_is_not_success(app, name, raised, reason):
    app[name].assert_same_calls_as_server()
    assert app[name].outcome.get("raised") == raised
    assert app[name].ending == ("error", reason)


def test_a_failure_is_put_down_to_its_node(app):
    assert [(step["agent"], step["status"]) for step in app["model_fails"].of("step")] == [("writer", "error")]
    assert [step["agent"] for step in app["node_fails"].of("step") if step["status"] == "error"] == ["publish"]


def test_a_loop_that_makes_progress_raises_nothing(app):
    app["same_answers_for_each_item"].assert_healthy()


def test_quiet_failures_are_found(app):
    assert app["ping_pong"].alarms() == ["handoff_loop"]
    assert app["tool_fails"].tools == ["reader:fetch!ToolException"]
    assert app["tool_fails"].alarms() == ["hidden_tool_failure"]


def test_an_interceptor_sees_and_answers_each_tool_once(app):
    ran, asked, seen, told = app["intercepted"].result
    assert (ran, asked, seen) == (["real"], ["lookup", "search", "fetch"], ["tuple", "dict", "ToolException"])
    assert told == ['{"found": "canned"}', "injected"]
    assert [event.get("tool_version") for event in app["intercepted"].of("tool_call")] == ["2", None, None]


def test_the_example_runs(app):
    assert app["example"].ending == ("ok", "completed")
    assert app["example"].handoffs == ["researcher>writer"]
