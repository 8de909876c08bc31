"""The TypeScript SDK, installed from its packed tarball, in programs that use the real frameworks."""

import hashlib
import json
import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer, ThreadingHTTPServer
from pathlib import Path
from typing import get_args

import jsonschema
import pytest

from headwater_schemas.decoding import decode_payload
from headwater_schemas.event import CONTROL_TYPES, Event, EventType
from tests.support.model_server import Answer, ModelServer
from tests.support.processes import free_port, running, serving, wait_for

ROOT = Path(__file__).parents[2]
PACKAGE, APP = ROOT / "sdk" / "typescript", Path(__file__).parent / "app"
SCHEMA = jsonschema.Draft202012Validator(
    json.loads((ROOT / "schemas" / "headwater_schemas" / "json" / "event.schema.json").read_text())
)
QUIET = {"LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1", "npm_config_update_notifier": "false"}
USED = {"input_tokens": 1000, "cached_tokens": 300, "output_tokens": 50}


def command(*words, cwd, env=None):
    env = os.environ | QUIET | (env or {})
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A folder with the programs, compiled against the installed package. The frameworks are in its parent."""
    if not (shutil.which("npm") and all((each / "node_modules").exists() for each in (PACKAGE, APP))):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("this needs Node.js, and `npm ci` in sdk/typescript and in tests/typescript/app")
    top = tmp_path_factory.mktemp("node")
    source, folder = top / "source", top / "app"
    shutil.copytree(PACKAGE, source, ignore=shutil.ignore_patterns("node_modules", "dist"))
    shutil.copytree(APP, folder, ignore=shutil.ignore_patterns("node_modules", "package*.json"))
    (source / "node_modules").symlink_to(PACKAGE / "node_modules")
    (top / "node_modules").symlink_to(APP / "node_modules")
    (folder / "package.json").write_text('{"type": "module"}')
    tarball = source / command("npm", "pack", "--silent", cwd=source).strip()
    command("npm", "install", "--offline", "--no-audit", tarball, cwd=folder)
    assert [path.name for path in (folder / "node_modules").glob("[!.]*")] == ["headwater-sdk"]
    command(PACKAGE / "node_modules" / ".bin" / "tsc", cwd=folder)
    return folder


@pytest.fixture
def node(app, tmp_path):
    def run(*words, env=None):
        """What it printed, and its events, each of which fits the schema."""
        path = tmp_path / "events.jsonl"
        printed = command("node", *words, cwd=app, env={"HEADWATER_FILE": str(path), **(env or {})})
        events = [json.loads(line) for line in path.read_text().splitlines()]
        for event in events:
            SCHEMA.validate(event)
        return printed.splitlines(), events

    return run


def values(events, kind, *names):
    return [tuple(event.get(name) for name in names) for event in events if event["type"] == kind]


def test_its_types_and_fields_are_the_schemas():
    source = (PACKAGE / "src" / "events.ts").read_text()
    types = re.findall(r'"(\w+)"', source.partition("EventType =")[2].partition(";")[0])
    assert set(types) == set(get_args(EventType)) - CONTROL_TYPES
    assert {"agent", "count"} <= set(re.findall(r"^  (\w+)\?:", source, re.M)) <= set(Event.__struct_fields__)


@pytest.mark.parametrize("version", [5, 6, 7])
def test_the_vercel_ai_sdk(node, version):
    refused = Answer(status=429, error={"message": "Slow down"})
    with ModelServer([Answer("High tide at noon.", **USED), Answer("Low at six.", **USED), refused]) as server:
        printed, events = node("vercel.js", "work", version, env=server.environment)
    assert printed == ["High tide at noon.", "Low at six.", "429"]
    assert values(events, "llm_call", "agent", "provider", *USED, "reason", "error_class") == [
        *[("writer", "openai", 1000, 300, 50, "stop", None)] * 2,
        ("writer", "openai", None, None, None, None, "rate_limit"),
    ]
    kinds = [event["type"] for event in events if event["type"] != "tokens"]
    assert kinds == ["run_start", "start", "finish", *["llm_call"] * 3, "score", "run_end"]
    assert len({(event["run_id"], event["user_id"], event["session_id"]) for event in events}) == 1
    assert "tide" not in json.dumps(events).lower()


def test_a_reader_who_leaves_is_no_stall(node):
    with ModelServer([Answer("word " * 100, chunk_delay=0.002)]) as server:
        _, events = node("vercel.js", "leave", 6, env=server.environment)
    assert [event["type"] for event in events[-3:]] == ["finish", "llm_call", "run_end"]
    assert events[-1]["status"] == "ok"


def test_langchain(node):
    calls = [Answer(tool_calls=[(name, {"item": "rope"})], **USED) for name in ("search", "reserve")]
    with ModelServer([*calls, Answer("None left.", **USED)]) as server:
        printed, events = node("langchain.js", "work", env=server.environment)
    assert printed == ["None left."]
    assert values(events, "llm_call", "agent", "model", *USED) == [("clerk", "gpt-4o", 1000, 300, 50)] * 3
    assert values(events, "tool_call", "tool", "error_class") == [("search", None), ("reserve", "RangeError")]
    assert len(values(events, "start")) == len(values(events, "finish")) == 3
    assert values(events, "run_end", "status") == [("ok",)]
    assert {(event["run_id"], event["user_id"], event["session_id"]) for event in events} == {
        (events[0]["run_id"], "u-1", "s-1")
    }


def test_a_stream_that_hangs_raises_a_stall(app, tmp_path):
    class Hanging(BaseHTTPRequestHandler):
        def do_POST(self):
            delta = {"id": "1", "choices": [{"index": 0, "delta": {"role": "assistant", "content": "High tide"}}]}
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write(f"data: {json.dumps(delta)}\n\n".encode())
            released.wait()

    released, programs = threading.Event(), {"writer": ("vercel.js", "hang", 6), "langchain": ("langchain.js", "hang")}
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Hanging) as model,
        serving(tmp_path, env={"HEADWATER_WRITE_TOKEN": "secret"}) as server,
        ExitStack() as stack,
    ):
        threading.Thread(target=model.serve_forever, args=(0.01,)).start()
        stack.callback(model.shutdown)
        stack.callback(released.set)
        env = QUIET | {"HEADWATER_URL": server.url, "HEADWATER_WRITE_TOKEN": "secret", "OPENAI_API_KEY": "test"}
        env["OPENAI_BASE_URL"] = f"http://127.0.0.1:{model.server_port}/v1"
        for words in programs.values():
            stack.enter_context(running(["node", *words], env, cwd=app))

        def both_stalled():
            found = server.get("/api/findings").json()["findings"]
            states = {each["agent"]: each["data"]["state"] for each in found if each["code"] == "stall"}
            return len(states) == len(programs) and states

        assert wait_for(both_stalled) == dict.fromkeys(programs, "active")


def test_thought_and_a_providers_tool_are_waits_and_an_error_loses_no_part(node):
    (printed,), events = node("host.js", "hidden")
    assert json.loads(printed) == [
        "text-delta",
        "reasoning-start",
        "tool-call",
        "tool-result",
        "text-delta",
        "terminated",
    ]
    kinds = [event["type"] for event in events if event["type"] != "tokens"]
    assert kinds == ["run_start", "start", "finish", "start", "tool_start", "tool_end", "finish", "llm_call", "run_end"]
    assert values(events, "llm_call", "error_class") == [("connection",)]


def test_beside_spans_a_tap_sends_only_live_events(node):
    _, events = node("host.js", "streamsOnly")
    assert [(event["type"], event["run_id"]) for event in events] == [
        (kind, "trace") for kind in ("start", "tokens", "finish")
    ]


def test_any_value_is_sent_once_through_a_server_that_is_busy_at_first(app):
    bodies = []

    class Busy(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(202 if len(bodies) > 1 else 503)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        env = {"HEADWATER_URL": f"127.0.0.1:{server.server_port}", "HEADWATER_HASH_USER_IDS": "1"}
        printed = json.loads(command("node", "host.js", "values", cwd=app, env=env))
        server.shutdown()
    events, bad = decode_payload(b"".join(bodies[1:]))
    assert printed == {"same": True, "delivered": True, "sent": 11, "rejected": 0, "dropped": 0, "queued": 0}
    # The one event that was given no capability.
    assert (len({event.event_id for event in events}), len(bad)) == (10, 1)
    assert (len(events[0].agent), len(events[0].detail), events[0].extra["big"]) == (256, 4096, "10")
    steps = [event for event in events if event.type == "step"]
    users = [hashlib.sha256(name).hexdigest() for name in (b"a", b"b")]
    assert [(step.user_id, step.tenant) for step in steps] == [(user, "acme") for user in users]
    assert [event.run_id for event in events if event.type == "score"] == [steps[0].run_id] != [steps[1].run_id]
    assert (events[-1].status, events[-1].error_class, events[-1].detail) == ("error", "TypeError", "refused ***")


@pytest.mark.parametrize("listening", [False, True])
def test_a_server_that_is_away_or_never_answers_costs_bounded_memory_and_lets_the_host_exit(app, listening):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        env = {"HEADWATER_URL": f"http://127.0.0.1:{silent.getsockname()[1] if listening else free_port()}"}
        printed = json.loads(command("node", "host.js", "flood", cwd=app, env=env))
    assert (printed["delivered"], printed["sent"], printed["queued"] + printed["dropped"]) == (False, 0, 5000)
    assert 0 < printed["queued"] < 1000
