import asyncio
import contextlib
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import openai
import pytest

import headwater
from tests.support.model_server import Answer

ran = []


@headwater.tool
def count(word):
    ran.append(word)
    return word, len(ran)


@pytest.fixture(autouse=True)
def _fresh():
    ran.clear()


def test_reordered_calls_get_their_own_results_and_order_breaks_ties(path):
    def as_agent(name, word):
        return headwater.agent(name)(count)(word)

    with headwater.record(path):
        as_agent("a", "x"), as_agent("b", "x"), count("y"), count("z"), count("y")
    with headwater.replay(path), ThreadPoolExecutor(2) as pool:
        assert [count("z"), count("y"), count("y")] == [("z", 4), ("y", 3), ("y", 5)]
        assert list(pool.map(as_agent, "ba", "xx")) == [("x", 2), ("x", 1)]
    assert len(ran) == 5


def test_a_changed_prompt_diverges_through_a_client_that_wraps_and_retries(ask, models, path):
    def stubborn(prompt):
        for _ in range(3):
            with contextlib.suppress(Exception):
                return ask(prompt)
        raise RuntimeError("gave up")

    with headwater.record(path):
        stubborn("Be brief.\nRefund order 7.")
    with headwater.replay(path), pytest.raises(headwater.Diverged) as caught:
        stubborn("Be brief.\nRefund order 8.")
    assert str(caught.value).splitlines()[0] == "the input of decision 1 (model 'm') changed"
    assert '-messages[0].content: "Refund order 7."\n+messages[0].content: "Refund order 8."' in str(caught.value)
    assert len(models.calls) == 1


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_divergence_lost_in_a_thread_is_raised_at_the_end(path):
    with headwater.record(path):
        count("a")
    with pytest.raises(headwater.Diverged), headwater.replay(path):
        thread = threading.Thread(target=count, args=("b",))
        thread.start()
        thread.join()
    with pytest.raises(headwater.Diverged), headwater.replay(path), ThreadPool(1) as pool:
        pool.map(count, ["b"])
    assert ran == ["a"]


def test_nothing_runs_live_in_old_threads_streams_or_child_processes(ask, models, path, events):
    with headwater.record(path):
        said = ask("hi", stream=True)
        count("a")
    go, heard = threading.Event(), []
    old = threading.Thread(target=lambda: go.wait() and heard.append(ask("hi", stream=True)))
    old.start()
    child = events.program("import headwater\nprint(headwater.tool('count')(lambda word: 'live')('a'))")
    before = len(events())
    with headwater.replay(path):
        go.set()
        old.join()
        with pytest.raises(headwater.Diverged):
            ask("hi", stream=True)
        assert subprocess.check_output([sys.executable, child], text=True) == "('a', 1)\n"
    assert heard == [said] and len(models.calls) == 1 and len(events()) == before


def test_a_with_block_runs_only_if_asked(path):
    def pay():
        with headwater.tool("pay", {"n": 1}):
            ran.append("paid")

    with headwater.record(path):
        pay()
    with pytest.raises(headwater.Diverged, match="cannot skip"), headwater.replay(path):
        pay()
    with headwater.replay(path, live=["pay"]) as session:
        pay()
    assert ran == ["paid"] * 2 and not session.unused


def test_unused_decisions_are_reported_but_not_those_inside_an_answered_tool(ask, path, caplog):
    delegate = headwater.tool("delegate")(ask)
    with headwater.record(path):
        delegate("hi"), count("a")
    with headwater.replay(path) as session:
        delegate("hi")
    assert [each.parent for each in session.decisions] == [None, 1, None]
    assert [each.number for each in session.unused] == [3] and "unused: decision 3" in caplog.text
    with headwater.replay(path) as session:
        session.cut(1, headwater.Live()).cut(2, headwater.FixedResponse("inner"))
        assert delegate("hi") == "inner"


def test_ignored_text_may_differ(path):
    with headwater.record(path):
        count("today is 2026-01-01")
    with headwater.replay(path, ignore=[re.compile(r"\d{4}-\d\d-\d\d")]):
        assert count("today is 2027-05-05")[1] == 1


def test_a_clients_own_retries_are_one_decision(ask, models, path):
    models.script = [Answer(status=500), Answer("ok"), Answer(status=429)]
    for manager in (lambda: headwater.record(path), lambda: headwater.replay(path)):
        with manager() as session:
            assert ask("a") == "ok"
            with pytest.raises(openai.RateLimitError):
                ask("b")
    assert [each.attempts for each in session.decisions] == [2, 3] and len(models.calls) == 5


def test_generators_and_timeouts_replay(path, models):
    models.script = [Answer("soon"), Answer("late", delay=60)]

    @headwater.tool
    async def pages(limit):
        ran.append(limit)
        for page in range(limit):
            yield page
        raise KeyError("end")

    @headwater.tool
    async def slow():
        await asyncio.sleep(60)

    async def app():
        seen = []
        async with openai.AsyncOpenAI(base_url=f"{models.url}/v1", api_key="k") as client:
            await client.chat.completions.create(model="warm", messages=[])  # The first call is slow to start.
            for work in (slow(), client.chat.completions.create(model="m", messages=[])):
                try:
                    await asyncio.wait_for(work, 1)
                except TimeoutError:
                    seen.append("timeout")
        try:
            async for page in pages(1200):
                seen.append(page)
        except KeyError:
            return seen

    with headwater.record(path):
        recorded = asyncio.run(app())
    with headwater.replay(path):
        assert asyncio.run(app()) == recorded == ["timeout", "timeout", *range(1200)]
    assert ran == [1200]


def test_concurrent_recordings_stay_apart_and_resume(tmp_path):
    async def handle(word):
        await asyncio.sleep(0)
        return count(word)

    agent = headwater.wrap(handle, tmp_path, metadata={"ticket": 4})

    async def serve():
        return await asyncio.gather(agent("a"), agent("b"))

    results = asyncio.run(serve())
    replayed = []
    for file in tmp_path.glob("*.json"):
        with headwater.replay(file) as session:
            replayed.append(session.resume())
        assert len(session.decisions) == 1 and session.recording.metadata == {"ticket": 4}
        assert session.recorded_result == replayed[-1]
        with pytest.raises(RuntimeError, match="inside the `with` block"):
            session.resume()
    assert sorted(replayed) == results and len(ran) == 2


def test_a_wrapped_object_keeps_its_attributes_and_records_only_failures_if_told(tmp_path):
    class Agent:
        name = "counter"

        def stream(self, word):
            yield count(word)
            assert word != "bad"

    agent = headwater.wrap(Agent(), tmp_path, failed_only=True)
    assert (agent.name, list(agent.stream("good"))) == ("counter", [("good", 1)])
    with pytest.raises(AssertionError):
        list(agent.stream("bad"))
    (file,) = tmp_path.glob("*.json")
    with pytest.raises(AssertionError), headwater.replay(file) as session:
        session.resume()
    assert len(ran) == 2


def test_a_paced_stream_takes_at_least_as_long_as_it_did(ask, models, path):
    models.script = [Answer("one two three", chunk_delay=0.05)]
    with headwater.record(path):
        ask("hi", stream=True)
    began = time.monotonic()
    with headwater.replay(path, paced=True) as session:
        assert ask("hi", stream=True) == "one two three"
    assert (time.monotonic() - began) * 1000 >= session.decisions[0].output["events"][-1]["at_ms"] > 200
