"""`serve` under floods of input, and in the surroundings that operators give it."""

import argparse
import asyncio
import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from headwater_pipeline.cli import serve, worker
from headwater_pipeline.web import throttle
from headwater_pipeline.web.bodies import read_body
from headwater_schemas.limits import MAX_LISTED_REJECTS
from tests.support.prerequisites import slow
from tests.support.processes import headwater, serving, wait_for

pytestmark = pytest.mark.servers


def peak_megabytes(process):
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


@slow
def test_eight_small_bodies_that_inflate_take_little_more_memory_than_one(tmp_path):
    line = json.dumps({"ts": time.time(), "agent": "a", "type": "checkpoint", "detail": "x" * 1500}).encode() + b"\n"
    count = 30_000_000 // len(line)
    body = gzip.compress(line * count)
    with serving(tmp_path) as api, ThreadPoolExecutor(8) as pool:

        def post(_):
            wait_for(lambda: httpx.post(f"{api.url}/v1/events", content=body, timeout=90).status_code == 202)

        post(0)
        wait_for(lambda: api.get("/api/totals").json()["events"] == count)
        for_one = peak_megabytes(api.process)
        list(pool.map(post, range(8)))
        wait_for(lambda: api.get("/api/totals").json()["events"] == 9 * count)
        assert peak_megabytes(api.process) < 2 * for_one


def test_large_bodies_are_handled_one_at_a_time_and_small_ones_pass_them(monkeypatch):
    monkeypatch.setattr(throttle, "_TURN_SECONDS", 0.2)

    async def scenario():
        held, finish = asyncio.Event(), asyncio.Event()

        async def take(request):
            if len(await read_body(request)) > throttle.LARGE_BODY_BYTES:
                held.set()
                await finish.wait()
            return Response()

        app = throttle.Throttle(Starlette(routes=[Route("/", take, methods=["POST"])]), 10**9)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://serve")
        large = gzip.compress(b" " * 2_000_000)
        first = asyncio.create_task(client.post("/", content=large))
        await held.wait()
        replies = [await client.post("/", content=body) for body in (large, b" " * 2_000_000, b"small")]
        finish.set()
        return [each.status_code for each in (*replies, await first, await client.post("/", content=large))]

    assert asyncio.run(scenario()) == [429, 429, 200, 200, 200]


def test_a_body_of_bad_lines_gets_a_short_reply(tmp_path):
    with serving(tmp_path) as api:
        reply = api.post("/v1/events", content=b"junk\n" * 20_000)
        assert (reply.json()["rejected_total"], len(reply.json()["rejected"])) == (20_000, MAX_LISTED_REJECTS)
        assert len(reply.content) < 200_000


def test_the_variables_that_kubernetes_sets_for_services_are_not_settings(monkeypatch):
    monkeypatch.setenv("HEADWATER_PORT", "tcp://10.0.0.7:8470")
    monkeypatch.setenv("HEADWATER_METRICS_PORT", "tcp://10.0.0.8:8471")
    for command, name, default in ((serve, "port", 8470), (worker, "metrics_port", None)):
        command.configure(parser := argparse.ArgumentParser())
        assert getattr(parser.parse_args([]), name) == default


def test_a_damaged_checkpoint_is_recovered_from_as_its_message_says(tmp_path):
    with serving(tmp_path) as api:
        api.post("/v1/events", json={"ts": time.time(), "agent": "a", "type": "step"})
    checkpoint = tmp_path / "checkpoint"
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    refused = headwater("serve", "--port", 0, "--home", tmp_path)
    assert (refused.returncode, f"move {checkpoint} away" in refused.stderr) == (2, True)
    checkpoint.unlink()
    with serving(tmp_path) as api:
        assert api.get("/api/totals").json()["events"] == 1
