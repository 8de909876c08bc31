import signal

import pytest


def agents(events):
    return sorted(event["agent"] for event in events("step"))


@pytest.mark.parametrize(("ending", "code"), [("pass", 0), ("sys.exit(3)", 3), ("1 / 0", 1), ("os._exit(4)", 4)])
def test_the_queue_is_flushed_at_exit(events, ending, code):
    done = events.python("-c", f"import os, sys, headwater; headwater.emit('step'); {ending}")
    assert (done.returncode, agents(events)) == (code, ["python"])


def test_an_exit_handler_that_runs_after_ours_is_still_heard(events):
    program = events.program("""
        import atexit, headwater
        atexit.register(lambda: headwater.emit("step", agent="late"))
        headwater.emit("step")
    """)
    events.python(program)
    assert agents(events) == ["app", "late"]


def test_sigterm_ends_open_work_and_then_the_process(events):
    program = events.program("""
        import os, signal, time, headwater
        with headwater.run(), headwater.tool("slow"):
            headwater.flush()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(100)
    """)
    assert events.python(program).returncode == -signal.SIGTERM
    assert events.live() == ["start", "tool_start", "tool_end", "finish"]
    assert events.one("run_end")["error_class"] == "terminated"


@pytest.mark.parametrize("first", ["host", "headwater"])
def test_the_hosts_sigterm_handler_still_runs_and_decides(events, first):
    program = events.program(f"""
        import os, signal, headwater
        def handler(number, frame):
            if callable(previous):
                previous(number, frame)
            headwater.emit("step", agent="handler")
        if {first == "headwater"}:
            headwater.init()
        previous = signal.signal(signal.SIGTERM, handler)
        with headwater.run():
            os.kill(os.getpid(), signal.SIGTERM)
            headwater.emit("step", agent="survivor")
    """)
    assert events.python(program).returncode == 0
    assert agents(events) == ["handler", "survivor"] and events.one("run_end")["status"] == "ok"


def test_an_event_loops_sigterm_handler_still_runs(events):
    program = events.program("""
        import asyncio, os, signal, headwater
        async def main():
            stop = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
            headwater.emit("step")
            os.kill(os.getpid(), signal.SIGTERM)
            await stop.wait()
        asyncio.run(main())
    """)
    assert (events.python(program).returncode, agents(events)) == (0, ["app"])


def test_a_forked_child_repeats_nothing_of_its_parents(events):
    program = events.program("""
        import os, sys, headwater
        with headwater.run(), headwater.tool("fork"):
            headwater.emit("step", agent="parent")
            headwater.flush()
            headwater.emit("plan")
            if os.fork() == 0:
                headwater.emit("step", agent="child")
                sys.exit()
            os.wait()
    """)
    assert events.python(program).stderr == ""
    assert agents(events) == ["child", "parent"]
    assert len({event["event_id"] for event in events()}) == len(events())
    assert len(events("run_end", "tool_call", "finish", "plan")) == 4


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_pool_workers_send_under_the_run_of_each_task(events, method):
    program = events.program(f"""
        import multiprocessing, headwater
        from concurrent.futures import ProcessPoolExecutor
        def work(name):
            headwater.emit("step", expected=name)
        if __name__ == "__main__":
            headwater.init(file="events.jsonl")
            context = multiprocessing.get_context({method!r})
            with ProcessPoolExecutor(1, context) as executor, context.Pool(1) as pool:
                for name in ("first", "second"):
                    with headwater.run(run_id=name):
                        executor.submit(work, name).result()
                        pool.map(work, [name])
                executor.submit(work, None).result()
    """)
    assert events.python(program, HEADWATER_FILE="").stderr == ""
    steps = events("step")
    assert len(steps) == 5 and all(step.get("run_id") == step.get("expected") for step in steps)
