"""A scripted stand-in for model providers: OpenAI chat and Responses, and Anthropic, streamed or not.

    with ModelServer([Answer(tool_calls=[("search", {"q": "x"})]), Answer("Done.")]) as server:
        subprocess.run(command, env={**os.environ, **server.environment})
    server.totals()

A script is a list, whose last answer repeats, or a function from a Call to an Answer.
"""

import contextlib
import itertools
import json
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.model_shapes import BODIES, EVENTS

_API_BY_LAST_SEGMENT = {"completions": "chat", "responses": "responses", "messages": "anthropic"}


@dataclass
class Answer:
    text: str = ""
    tool_calls: list = field(default_factory=list)  # Pairs of a name and a dict of arguments.
    items: list = field(default_factory=list)  # Other output items of the Responses API, such as a `shell_call`.
    input_tokens: int = 100  # Includes the next two, whatever the API's own convention.
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 20
    reasoning_tokens: int = 0
    model: str | None = None  # The requested one, unless given.
    status: int = 200
    error: dict | None = None  # Sent with `status`. With status 200, it follows `cut_after` events of a stream.
    cut_after: int | None = None  # End a stream after this many events.
    delay: float = 0
    chunk_delay: float = 0
    gzip: bool = False


@dataclass
class Call:
    number: int
    api: str
    body: dict
    headers: dict
    answer: Answer | None = None

    @property
    def model(self):
        return self.answer.model or self.body.get("model")

    @property
    def messages(self):
        given = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def system(self):
        """The system prompt's text, wherever this API keeps it."""
        parts = [self.body.get("system"), self.body.get("instructions")]
        parts += [message["content"] for message in self.messages if message.get("role") in ("system", "developer")]
        return "\n".join(
            part if isinstance(part, str) else "".join(block["text"] for block in part) for part in parts if part
        )

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools") or []]


class ModelServer:
    def __init__(self, script=None):
        self.script = script or [Answer("Hello there, friend.")]
        self.calls = []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.take_call = self._take_call
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": "test",
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": "test",
        }

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def totals(self):
        """What the server itself counted. Failed calls use no tokens."""
        answers = [call.answer for call in self.calls if call.answer.status == 200]
        names = ("input_tokens", "output_tokens", "cached_tokens")
        return {"llm_calls": len(self.calls), **{name: sum(getattr(each, name) for each in answers) for name in names}}

    def _take_call(self, api, body, headers):
        with self._lock:
            call = Call(len(self.calls) + 1, api, body, headers)
            self.calls.append(call)
        script = self.script
        call.answer = script(call) if callable(script) else script[min(call.number, len(script)) - 1]
        return call


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # Clients hang up on purpose.
            super().handle()

    def do_POST(self):
        data = self.rfile.read(int(self.headers["Content-Length"]))
        api = _API_BY_LAST_SEGMENT.get(self.path.partition("?")[0].rpartition("/")[2])
        if api is None:
            self._send(Answer(status=404), "application/json", ['{"error": {"message": "no such route"}}'])
            return
        call = self.server.take_call(api, json.loads(data), {key.lower(): value for key, value in self.headers.items()})
        answer = call.answer
        time.sleep(answer.delay)
        failure = {"type": "error", "error": answer.error or {"type": "error", "message": "scripted failure"}}
        if answer.status != 200:
            self._send(answer, "application/json", [json.dumps(failure)])
        elif call.body.get("stream"):
            events = [*itertools.islice(EVENTS[api](call), answer.cut_after), *([failure] if answer.error else [])]
            self._send(answer, "text/event-stream", [_frame(api, event) for event in events])
        else:
            self._send(answer, "application/json", [json.dumps(BODIES[api](call))])

    def _send(self, answer, content_type, texts):
        self.send_response(answer.status)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Connection", "close")  # So that a stopped server answers nobody.
        if answer.gzip:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        chunks = (text.encode() for text in texts)
        for chunk in _compressed(chunks) if answer.gzip else chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            time.sleep(answer.chunk_delay)
        self.wfile.write(b"0\r\n\r\n")


def _frame(api, event):
    name = "" if api == "chat" else f"event: {event['type']}\n"
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"


def _compressed(chunks):
    compressor = zlib.compressobj(wbits=31)
    for chunk in chunks:
        yield compressor.compress(chunk) + compressor.flush(zlib.Z_SYNC_FLUSH)
    yield compressor.flush()
