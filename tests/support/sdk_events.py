"""Read what the SDK wrote to a file, in this process or in a program of the test's own."""

import contextlib
import io
import json
import os
import socket
import subprocess
import sys
import textwrap

import headwater
from headwater_pipeline.cli.main import main
from headwater_schemas.decoding import decode_payload

LIVE_TYPES = ("start", "tokens", "tool_start", "tool_end", "finish")
USERS_OWN_FIELDS = {"expected", "nested", "number", "other", "value"}


def clean_environment(**variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HEADWATER_")}
    return {**inherited, **{name: str(value) for name, value in variables.items()}}


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def assert_fields_are_declared(events):
    """The SDK and `Event` are in step: all that the server would keep in `extra` is what a test itself passed."""
    accepted, _ = decode_payload(json.dumps(events).encode())
    assert {name for event in accepted for name in event.extra or ()} <= USERS_OWN_FIELDS


def analyze(path, *options):
    """The report of `headwater analyze` on a file of events."""
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())) as output:
        main(["analyze", str(path), "--json", *map(str, options)])
    report = json.loads(output.buffer.getvalue())
    assert not report["rejected"]
    return report


class EventFile:
    def __init__(self, directory):
        self.path = directory / "events.jsonl"

    def __call__(self, *types):
        """The events so far, or those of the given types."""
        headwater.flush(30)
        return [event for event in self.written() if not types or event["type"] in types]

    def written(self):
        return [json.loads(line) for line in self.path.read_bytes().splitlines()] if self.path.is_file() else []

    def one(self, type):
        (event,) = self(type)
        return event

    def report(self, *options):
        headwater.flush(30)
        return analyze(self.path, *options)

    def live(self):
        return [event["type"] for event in self(*LIVE_TYPES)]

    def program(self, source, name="app.py"):
        path = self.path.with_name(name)
        path.write_text(textwrap.dedent(source))
        return path

    def python(self, *arguments, **variables):
        """Run Python beside this file, with the file as its destination."""
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=clean_environment(**{"HEADWATER_FILE": self.path, "HEADWATER_EXIT_TIMEOUT": 30, **variables}),
            cwd=self.path.parent,
            capture_output=True,
            text=True,
            timeout=120,
        )
