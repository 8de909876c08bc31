import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import headwater
from tests.support.sdk_events import unused_port


class ScriptedIngest(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn, over connections that stay open, and then accepts what fits."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append((time.monotonic(), self.path, self.headers["Authorization"]))
        status, headers, reply = server.replies.pop(0) if server.replies else (202, {}, b"{}")
        if len(body) > server.max_bytes:
            status = 413
        if status == 202:
            server.numbers += [json.loads(line)["number"] for line in body.splitlines()]
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(reply)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(events):
    servers = []

    def start(*replies, port=0, max_bytes=2**20):
        server = ThreadingHTTPServer(("127.0.0.1", port), ScriptedIngest)
        server.replies, server.max_bytes, server.requests, server.numbers = list(replies), max_bytes, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def send(count):
    for number in range(count):
        headwater.emit("step", number=number)


@pytest.mark.parametrize("suffix", ["", "/", "/v1/events"])
def test_batches_go_to_the_route_with_the_token(serve, monkeypatch, suffix):
    server = serve()
    monkeypatch.setenv("HEADWATER_WRITE_TOKEN", "secret")
    headwater.init(url=server.url + suffix)
    send(5000)
    assert headwater.flush(30)
    assert server.numbers == list(range(5000)) and len(server.requests) < 500
    assert {request[1:] for request in server.requests} == {("/v1/events", "Bearer secret")}


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_honoured_even_during_a_flush(serve, status):
    server = serve((status, {"Retry-After": "0.4"}, b""))
    headwater.init(url=server.url)
    send(3)
    assert headwater.flush(30)
    assert server.numbers == [0, 1, 2]
    assert server.requests[1][0] - server.requests[0][0] >= 0.4


def test_other_failures_are_retried_and_redirects_not_followed(serve):
    server = serve((500, {}, b""), (401, {}, b""), (307, {"Location": "/moved"}, b""), (503, {"Retry-After": "?"}, b""))
    headwater.init(url=server.url)
    send(3)
    assert headwater.flush(30)
    assert server.numbers == [0, 1, 2] and {request[1] for request in server.requests} == {"/v1/events"}


def test_a_batch_that_is_too_large_is_split_in_order(serve):
    server = serve(max_bytes=2000)
    headwater.init(url=server.url)
    headwater.emit("step", number=-1, detail="x" * 3000)
    send(100)
    assert not headwater.flush(30)
    assert server.numbers == list(range(100)) and headwater.stats()["rejected"] == 1


@pytest.mark.parametrize("status", [202, 400])
def test_rejections_are_counted_with_their_reason_and_not_sent_again(serve, caplog, status):
    server = serve((status, {}, b'{"rejected": [{"line": 1, "reason": "capability is missing"}]}'))
    headwater.init(url=server.url)
    send(1)
    assert not headwater.flush(30)
    assert headwater.stats()["rejected"] == len(server.requests) == 1
    assert "capability is missing" in caplog.text


@pytest.mark.parametrize("limit", [{"max_queue_events": 100}, {"max_queue_bytes": 12_000}])
def test_an_outage_fills_a_bounded_queue_which_is_delivered_afterwards(serve, caplog, limit):
    port = unused_port()
    headwater.init(url=f"127.0.0.1:{port}", **limit)
    send(1000)
    assert not headwater.flush(0.1)
    counts = headwater.stats()
    assert 50 < counts["queued"] <= 110 and counts["queued"] + counts["dropped"] == 1000
    assert caplog.text.count("the queue is full") == 1
    server = serve(port=port)
    assert headwater.flush(30)
    assert server.numbers == list(range(counts["queued"]))
