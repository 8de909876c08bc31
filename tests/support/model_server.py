"""A scripted stand-in for model providers: OpenAI, Anthropic, Gemini and Bedrock, streamed or not.

    with ModelServer([Answer(tool_calls=[("search", {"q": "x"})]), Answer("Done.")]) as server:
        subprocess.run(command, env={**os.environ, **server.environment})
    server.totals()

A script is a list, whose last answer repeats, or a function from a Call to an Answer.
"""

import contextlib
import itertools
import json
import re
import threading
import time
import zlib
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from tests.support.model_shapes import BODIES, EVENTS, aws_frame

_API_BY_LAST_SEGMENT = {
    "completions": "chat",
    "responses": "responses",
    "messages": "anthropic",
    "generateContent": "gemini",
    "streamGenerateContent": "gemini",
    "converse": "converse",
    "converse-stream": "converse",
    "invoke": "invoke",
    "invoke-with-response-stream": "invoke",
    "embeddings": "embeddings",
    "embedContent": "embeddings",
    "batchEmbedContents": "embeddings",
}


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
    cut_off: bool = False  # It ends for lack of tokens.
    headers: dict = field(default_factory=dict)
    body: dict | None = None  # Sent as it is, in place of all the above.
    events: list | None = None  # Likewise for a stream. A number is a pause, in seconds.


@dataclass
class Call:
    number: int
    api: str
    body: dict
    headers: dict
    answer: Answer | None = None
    path: str = ""

    @property
    def model(self):
        in_path = re.search(r"/models?/([^/:]+)", self.path)
        return self.answer.model or self.body.get("model") or (in_path and unquote(in_path[1]))

    @property
    def streamed(self):
        return bool(self.body.get("stream")) or "stream" in self.path.lower()

    @property
    def messages(self):
        given = self.body.get("messages") or self.body.get("contents") or self.body.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def system(self):
        """The system prompt's text, wherever this API keeps it."""
        google = self.body.get("systemInstruction") or self.body.get("system_instruction") or {}
        parts = [
            self.body.get("system"),
            self.body.get("instructions"),
            google.get("parts"),
        ]
        messages = [each for each in self.messages if isinstance(each, dict)]
        parts += [message["content"] for message in messages if message.get("role") in ("system", "developer")]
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
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GOOGLE_API_KEY": "test",
            "NO_GCE_CHECK": "true",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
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

    def _take_call(self, api, body, headers, path):
        with self._lock:
            call = Call(len(self.calls) + 1, api, body, headers, path=path)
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
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = self.path.partition("?")[0]
        api = "responses" if "/responses/" in path else _API_BY_LAST_SEGMENT.get(re.split("[/:]", path)[-1])
        if api is None:
            self._send(Answer(status=404), "application/json", ['{"error": {"message": "no such route"}}'])
            return
        headers = {key.lower(): value for key, value in self.headers.items()}
        call = self.server.take_call("embeddings" if "embed" in path else api, json.loads(data or "{}"), headers, path)
        api, answer, is_aws = call.api, call.answer, path.startswith("/model/")
        time.sleep(answer.delay)
        failure = {"type": "error", "error": answer.error or {"type": "error", "message": "scripted failure"}}
        if answer.status != 200:
            self._send(answer, "application/json", [json.dumps(answer.body or failure)])
        elif answer.events or (call.streamed and not answer.body):
            events = answer.events or [
                *itertools.islice(EVENTS[api](call), answer.cut_after),
                *([failure] if answer.error else []),
            ]
            kind = "application/vnd.amazon.eventstream" if is_aws else "text/event-stream"
            self._send(answer, kind, _frames(api, events, is_aws))
        else:
            self._send(answer, "application/json", [json.dumps(answer.body or BODIES[api](call))])

    do_GET = do_POST

    def _send(self, answer, content_type, texts):
        self.send_response(answer.status)
        self.send_header("Content-Type", content_type)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Connection", "close")  # So that a stopped server answers nobody.
        for name, value in answer.headers.items():
            self.send_header(name, value)
        if answer.gzip:
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        chunks = (text if isinstance(text, bytes) else text.encode() for text in texts)
        for chunk in _compressed(chunks) if answer.gzip else chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            time.sleep(answer.chunk_delay)
        self.wfile.write(b"0\r\n\r\n")


def _frames(api, events, is_aws):
    for event in events:
        if isinstance(event, int | float):
            time.sleep(event)
        else:
            yield aws_frame(event) if is_aws else _frame(api, event)


def _frame(api, event):
    name = "" if api in ("chat", "gemini") else f"event: {event['type']}\n"
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n"


def _compressed(chunks):
    compressor = zlib.compressobj(wbits=31)
    for chunk in chunks:
        yield compressor.compress(chunk) + compressor.flush(zlib.Z_SYNC_FLUSH)
    yield compressor.flush()
