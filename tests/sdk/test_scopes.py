import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

import headwater
from headwater.core.position import activate
from headwater.tracing.spans import Run, ToolCall, Turn


@headwater.tool
def search(query, limit=3):
    headwater.emit("memory", key=query)
    return [query] * limit


def test_spans_form_a_tree(events):
    with headwater.run(task_type="report", version="v2") as run:
        with headwater.agent("writer", task="draft"):
            search("cats")
            assert headwater.handoff("critic", payload="x" * 398) == "critic"
        run.set(score=0.9)
    headwater.emit("change")
    start, end, step, call, handoff = map(events.one, ("run_start", "run_end", "step", "tool_call", "handoff"))
    assert start["span_id"] == end["span_id"] == step["parent_id"] and "parent_id" not in end
    assert step["span_id"] == call["parent_id"] == handoff["parent_id"]
    assert events.one("memory")["parent_id"] == call["span_id"]
    assert {event.get("run_id") for event in events()[:-1]} == {run.run_id} and "run_id" not in events.one("change")
    assert (end["status"], end["score"], end["task_type"], end["version"]) == ("ok", 0.9, "report", "v2")
    assert (step["agent"], step["task"], call["agent"], call["tool"]) == ("writer", "draft", "writer", "search")
    assert (handoff["agent"], handoff["to_agent"], handoff["payload_tokens"]) == ("writer", "critic", 100)
    assert end["duration_ms"] >= step["duration_ms"] >= call["duration_ms"]


def test_equal_arguments_hash_alike_however_they_are_passed(events):
    class Query:
        def __init__(self, text):
            self.text = text

    search("a"), search(limit=3, query="a"), search("b"), search(Query("a")), search(Query("a")), search(Query("b"))
    hashes = [call["args_hash"] for call in events("tool_call")]
    assert [hashes.index(each) for each in hashes] == [0, 0, 2, 3, 3, 5]


@pytest.mark.parametrize("content", [False, True])
def test_content_is_sent_only_when_turned_on(events, content):
    headwater.init(file=events.path, content=content)

    @headwater.tool
    def look_up(card):
        raise KeyError(f"no such card {card} at https://me:hunter2@bank.test")

    with pytest.raises(KeyError), headwater.run():
        with headwater.tool("block", args={"pin": "private-args"}) as call:
            call.result = "private-result"
        headwater.handoff("critic", "private-payload")
        look_up("private-card")
    assert "no such card" in events.one("run_end")["detail"]
    text = events.path.read_text()
    assert [f"private-{part}" in text for part in ("args", "result", "payload", "card")] == [content] * 4
    assert "hunter2" not in text


@headwater.control_flow
class Transfer(Exception):
    pass


@pytest.mark.parametrize(
    ("error", "inner", "outer"),
    [
        (TimeoutError("slow"), ("error", "TimeoutError"), ("error", "TimeoutError")),
        (ExceptionGroup("", [Transfer(), KeyError()]), ("error", "KeyError"), ("error", "KeyError")),
        (SystemExit(1), ("error", "SystemExit"), ("error", "SystemExit")),
        (SystemExit(0), ("ok", None), ("ok", None)),
        (Transfer(), ("ok", None), ("ok", None)),
        (asyncio.CancelledError(), (None, None), ("error", "cancelled")),
    ],
)
def test_how_an_exception_ends_each_span(events, error, inner, outer):
    with pytest.raises(type(error)) as raised, headwater.run(), headwater.agent("a"), headwater.tool("t"):
        headwater.flush()  # Or so quick a tool would open no stream.
        raise error
    assert raised.value is error
    endings = [(event.get("status"), event.get("error_class")) for event in events("tool_call", "step", "run_end")]
    assert endings == [inner, inner, outer]
    assert events.live() == ["start", "tool_start", "tool_end", "finish"]


def test_langgraphs_pause_and_handoff_are_no_error_and_no_stall(events):
    from langgraph.errors import GraphInterrupt, ParentCommand
    from langgraph.types import Command

    for error in (GraphInterrupt(), ParentCommand(Command(goto="critic"))):
        with pytest.raises(type(error)), headwater.agent("a"), headwater.tool("t", args=1):
            headwater.flush()
            raise error
    assert [(call["status"], call["reason"]) for call in events("tool_call")] == [("ok", "paused"), ("ok", "handoff")]
    assert not any("args_hash" in event or event.get("status") == "error" for event in events())
    assert events.live() == ["start", "tool_start", "tool_end", "finish"] * 2


def test_concurrent_runs_keep_their_own_calls_in_tasks_and_threads(events):
    shared_scope = headwater.agent("worker")

    @headwater.tool("fetch")
    async def fetch(name):
        await asyncio.sleep(0)
        search(name)

    async def one_run(name, executor):
        async with headwater.run(run_id=name), shared_scope:
            in_pool = asyncio.get_running_loop().run_in_executor(executor, search, name)
            await asyncio.gather(fetch(name), asyncio.to_thread(search, name), in_pool)

    async def main():
        with ThreadPoolExecutor(3) as executor:
            await asyncio.gather(*(one_run(f"run{n}", executor) for n in range(30)))

    asyncio.run(main())
    assert len(events("memory")) == 90
    assert all((event["run_id"], event["agent"]) == (event["key"], "worker") for event in events("memory"))
    ends = {event["run_id"]: event["span_id"] for event in events("run_end")}
    assert {step["run_id"]: step["parent_id"] for step in events("step")} == ends


def test_a_worker_thread_does_not_keep_the_run_that_started_it(events):
    first_done, run_over = threading.Event(), threading.Event()

    def serve():
        search("r")
        first_done.set()
        run_over.wait()
        search("none")

    with ThreadPoolExecutor(1) as executor, ThreadPool(1) as pool:
        with headwater.run(run_id="r"):
            (thread := threading.Thread(target=serve)).start()
            executor.submit(search, "r").result()
            pool.map(search, ["r"])
            first_done.wait()
        executor.submit(search, "none").result()
        run_over.set()
        thread.join()
    assert [event.get("run_id", "none") for event in events("memory")] == ["r"] * 3 + ["none"] * 2


def test_context_passes_to_another_process(events, caplog):
    with headwater.run(project="shop") as run, headwater.agent("boss") as boss:
        context = headwater.context()
    events.python("-c", "import headwater\nwith headwater.agent('child'): pass", HEADWATER_CONTEXT=context)
    with headwater.attach(context), headwater.agent("attached"):
        pass
    with headwater.attach("nonsense"), headwater.agent("lost"):
        pass
    steps = {step["agent"]: [step.get(name) for name in ("run_id", "parent_id", "project")] for step in events("step")}
    assert steps["child"] == steps["attached"] == [run.run_id, boss.span_id, "shop"]
    assert steps["lost"] == [None] * 3 and "ignored a context" in caplog.text


def test_a_generator_is_current_only_while_it_runs(events):
    @headwater.agent
    def writer():
        with headwater.tool("pen") as pen:
            try:
                sent = yield pen.span_id
                yield sent
            except KeyError:
                headwater.emit("recovery")
        return "done"

    assert inspect.isgeneratorfunction(writer)
    with headwater.agent("reader"):
        generator = writer()
        pen = next(generator)
        headwater.emit("checkpoint")
        assert generator.send(5) == 5
        with pytest.raises(StopIteration, match="done"):
            generator.throw(KeyError())
    assert events.one("checkpoint")["agent"] == "reader"
    assert (events.one("recovery")["agent"], events.one("recovery")["parent_id"]) == ("writer", pen)


def test_generators_closed_early_still_end(events, caplog):
    @headwater.tool
    def pages():
        yield from range(5)

    @headwater.tool
    async def rows():
        try:
            for row in range(5):
                yield row
        finally:
            await asyncio.sleep(0)

    left_for_the_loop = rows()

    async def main():
        assert [row async for row in rows()] == list(pages()) == [0, 1, 2, 3, 4]
        for_closing = rows()
        await anext(for_closing)
        await for_closing.aclose()
        await anext(left_for_the_loop)

    asyncio.run(main())
    next(pages())
    assert not caplog.records
    calls = events("tool_call")
    assert [call.get("reason") for call in calls] == [None, None, "closed", "closed", "closed"]
    assert calls[0]["result_hash"] == calls[1]["result_hash"]
    assert events.live().count("start") == events.live().count("finish")


def test_decorated_methods_keep_their_signature(events):
    class Shop:
        @headwater.tool(impact="high")
        def refund(self, order: int) -> int:
            """Refund an order."""
            return order

    assert Shop().refund(7) == 7
    assert str(inspect.signature(Shop().refund)) == "(order: int) -> int" and Shop.refund.__doc__
    with pytest.raises(TypeError, match="order"):
        Shop().refund()
    assert [(call["impact"], call["status"]) for call in events("tool_call")] == [("high", "ok"), ("high", "error")]


def test_spans_can_be_opened_and_closed_from_callbacks(events):
    run = Run("triage")
    turn = Turn("router", parent=run)
    call = ToolCall("search", {"q": 1}, parent=turn)
    previous = activate(turn)
    headwater.emit("plan")
    headwater.flush()
    activate(previous)
    call.close(KeyError("q"))
    turn.close()
    run.close(status="error", reason="max_turns")
    run.close()
    Run().suspend()
    assert events.one("plan")["parent_id"] == events.one("tool_call")["parent_id"] == turn.span_id
    assert (events.one("run_end")["status"], events.one("run_end")["reason"]) == ("error", "max_turns")
    assert events.live() == ["start", "tool_start", "tool_end", "finish"]
