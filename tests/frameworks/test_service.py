"""An unmodified service with several workers, under `headwater run`."""

import contextlib
import itertools
import os
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.frameworks.environments import python_of
from tests.frameworks.harness import APPS, NO_TELEMETRY, Scenario
from tests.support.model_server import Answer, ModelServer
from tests.support.sdk_events import EventFile, assert_fields_are_declared, clean_environment, unused_port

ROUTES = ("threaded", "awaited", "streamed")


def answer(call):
    # The input count tells whose call it was.
    number = int(call.messages[0]["content"])
    tools = [("find_order", {"number": number})] if len(call.messages) == 1 else []
    return Answer("" if tools else "It has shipped.", tools, input_tokens=number, delay=0.02)


@contextlib.contextmanager
def service(events, models):
    python, port = python_of("agents"), unused_port()
    launcher = [python, "-m", "headwater", "run", "--file", events.path, "--environment", "production"]
    uvicorn = ["service:app", "--app-dir", APPS, "--port", str(port), "--workers", "2", "--timeout-keep-alive", "300"]
    process = subprocess.Popen(
        [*launcher, python, "-m", "uvicorn", *uvicorn, "--timeout-worker-healthcheck", "120"],
        env=clean_environment(
            **models.environment, **NO_TELEMETRY, OTEL_SERVICE_NAME="support", HEADWATER_EXIT_TIMEOUT=30
        ),
        start_new_session=True,
    )
    try:
        yield f"http://127.0.0.1:{port}", process
        process.terminate()
        process.wait(60)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def connections_to_both_workers(url, process, stack):
    """Three to each. A connection stays with the worker that accepted it."""
    by_worker = {}
    while len(by_worker) < 2 or min(map(len, by_worker.values())) < len(ROUTES):
        assert process.poll() is None
        http = httpx.Client(base_url=url, verify=False, timeout=120, limits=httpx.Limits(keepalive_expiry=300))
        with contextlib.suppress(httpx.ConnectError):
            kept = by_worker.setdefault(http.get("/worker").json(), [])
            if len(kept) < len(ROUTES):
                kept.append(stack.enter_context(contextlib.closing(http)))
                continue
        http.close()
        time.sleep(0.05)
    return list(itertools.chain(*by_worker.values()))


def test_each_request_is_one_run_with_its_own_labels(tmp_path):
    events, expected = EventFile(tmp_path), {}

    def converse(index, http):
        for turn, route in enumerate(ROUTES[index % 3 :] + ROUTES[: index % 3]):
            number, request = 100 + 10 * index + turn, str(uuid.uuid4())
            who = {"chat": f"chat-{index}", "user": f"user-{index}", "tenant": f"shop-{index % 2}"}
            reply = http.post(f"/{route}", json={"text": str(number), "request": request, **who})
            assert "It has shipped." in reply.text
            expected[number] = dict(
                zip(("session_id", "user_id", "tenant"), who.values(), strict=True), app_run_id=request
            )

    with ModelServer(answer) as models, service(events, models) as (url, process), contextlib.ExitStack() as stack:
        connections = connections_to_both_workers(url, process, stack)
        with ThreadPoolExecutor(len(connections)) as pool:
            list(pool.map(converse, itertools.count(), connections))

    sent = events.written()
    assert_fields_are_declared(sent)
    assert len({event["event_id"].partition("-")[0] for event in sent}) == 2
    runs = Scenario(sent, [], {}, tmp_path).runs()
    assert len(runs) == len(expected) == 18
    for run in runs:
        (number,) = {call["input_tokens"] for call in run.of("llm_call")}
        run.assert_labels(service="support", environment="production", **expected.pop(number))
        run.assert_shape("clerk", "", "clerk:find_order")
        assert run.ending == ("ok", "completed")
