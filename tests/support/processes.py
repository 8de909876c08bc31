"""Start real processes on loopback, and wait for what they do."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

import httpx

HEADWATER = (sys.executable, "-m", "headwater_pipeline")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout=90, what=None):
    """Poll until `condition()` is truthy, and return that. A connection error counts as not yet."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := condition():
                return result
        except (httpx.TransportError, ConnectionError) as error:
            result = error
        if time.monotonic() > deadline:
            raise AssertionError(f"{what or condition.__name__} did not happen in {timeout} s; last: {result!r}")
        time.sleep(0.2)


def headwater(*arguments, **options):
    """Run one command to its end."""
    return subprocess.run([*HEADWATER, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options)


@contextmanager
def running(command, env=None, **options):
    """A process, stopped on exit. `process.output()` is what it has printed, which a failing test shows."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=os.environ | (env or {}), **options
        )
        process.output = lambda: os.pread(log.fileno(), 10**8, 0).decode(errors="replace")
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            print(f"--- {' '.join(map(str, command))}\n{process.output()[-6000:]}")


@contextmanager
def serving(home, *flags, env=None, port=None, command="serve"):
    """A real `headwater serve`. Gives an httpx client for it, with `.url` and `.process`."""
    port = port or free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        running([*HEADWATER, command, "--port", port, "--home", home, *flags], env) as process,
        httpx.Client(base_url=url, timeout=60) as client,
    ):

        def ready():
            assert process.poll() is None, f"{command} exited with {process.returncode}"
            return client.get("/readyz").status_code == 200

        wait_for(ready)
        client.url, client.process = url, process
        yield client
