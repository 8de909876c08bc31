"""A framework whose internals differ loses detail, and nothing else."""

import asyncio
import importlib
import inspect
from types import ModuleType

import pytest

from headwater.integrations import frameworks
from headwater.integrations.frameworks.common.patching import Watch, watch_methods
from tests.support.sdk_events import EventFile


def broken(*_, **__):
    raise AttributeError("this release has no such thing")


@pytest.mark.parametrize("begin", [broken, lambda: None, lambda *_: Watch(ended=broken, amend=broken)])
def test_a_hook_that_fails_leaves_the_call_as_it_was(begin):
    class Host:
        def plain(self, value):
            return 1 / value

        async def coroutine(self, value):
            return value

        def generator(self, value):
            yield value

        async def stream(self, value):
            yield value

        @staticmethod
        def static(value):
            return value

    async def drain():
        return [item async for item in Host().stream(2)]

    watch_methods(Host, "plain coroutine generator stream static missing", begin)
    host = Host()
    assert [host.plain(2), asyncio.run(host.coroutine(2)), host.static(2)] == [0.5, 2, 2]
    assert list(host.generator(2)) == asyncio.run(drain()) == [2]
    assert inspect.isasyncgenfunction(Host.stream)
    assert list(inspect.signature(Host.plain).parameters) == ["self", "value"]
    with pytest.raises(ZeroDivisionError):
        host.plain(0)


def test_a_method_is_watched_once():
    class Host:
        def work(self):
            pass

    calls = []
    for _ in range(2):
        watch_methods(Host, "work", calls.append)
    Host().work()
    assert len(calls) == 1


def test_an_applications_own_agents_package_is_left_alone(caplog):
    ours, _, function = frameworks.HOOKS["agents.run"].partition(":")
    getattr(importlib.import_module(ours), function)(ModuleType("agents.run"))
    assert caplog.records == []


def test_modules_that_only_share_a_frameworks_name_raise_nothing(tmp_path):
    events = EventFile(tmp_path)
    source = f"""
        import sys, types, headwater
        for name in {list(frameworks.HOOKS)}:
            sys.modules[name] = types.ModuleType(name)
        headwater.instrument()
        print("alive")
    """
    process = events.python(events.program(source))
    assert (process.returncode, process.stdout) == (0, "alive\n")


def test_a_framework_can_be_imported_first(tmp_path):
    events = EventFile(tmp_path)
    source = """
        from langchain_core.language_models import FakeListChatModel
        from langgraph.graph import MessagesState, StateGraph
        import headwater

        model = FakeListChatModel(responses=["Hello."])
        graph = StateGraph(MessagesState).add_node("greeter", lambda _: {"messages": [model.invoke("Hi.")]})
        graph = graph.set_entry_point("greeter").compile()
        headwater.instrument()
        graph.invoke({"messages": []})
    """
    process = events.python(events.program(source), HEADWATER_TASK_TYPE="welcome", LANGSMITH_TRACING="false")
    assert process.returncode == 0, process.stderr
    assert [event["type"] for event in events()] == ["run_start", "step", "run_end"]
    assert {(event["agent"], event["task_type"]) for event in events()} == {("greeter", "welcome")}
