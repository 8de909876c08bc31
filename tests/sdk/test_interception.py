import asyncio
import itertools
import random
import ssl

import httpx2
import openai
import pytest

import headwater
from headwater.integrations.models.apis.framing import EventSplitter
from headwater.tracing import interception
from headwater.tracing.exchange import Reply
from headwater.tracing.interception import Answer, Interceptor
from tests.support import model_server

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
QUESTION = {"model": "m", "input": "Hi", "stream": True}


@pytest.fixture
def chain(monkeypatch):
    monkeypatch.setattr(interception, "interceptors", [])
    return interception.interceptors


class Tape(Interceptor):
    """Listens to the first model call, and answers later ones with what it heard."""

    def __init__(self):
        self.chunks = []

    def model_call(self, exchange):
        if self.chunks:
            return Reply(self.chunks, headers={"content-type": self.content_type})
        exchange.listeners.append(self)
        return None

    def on_response(self, status, headers):
        self.content_type = headers["content-type"]

    def on_chunk(self, data):
        self.chunks.append(data)

    def on_end(self, error):
        pass


def test_a_model_exchange_can_be_heard_and_then_answered_without_the_network(events, models, chain):
    models.script = [model_server.Answer("One two three.", gzip=True)]
    chain.append(Tape())
    settings = {"base_url": f"{models.url}/v1", "api_key": "test"}
    client = openai.OpenAI(**settings, http_client=httpx2.Client(verify=TLS))

    async def ask_async():
        async with openai.AsyncOpenAI(**settings, http_client=httpx2.AsyncClient(verify=TLS)) as client:
            return [event async for event in await client.responses.create(**QUESTION)]

    live = list(client.responses.create(**QUESTION))
    assert list(client.responses.create(**QUESTION)) == asyncio.run(ask_async()) == live
    assert len(models.calls) == 1 and [call["output_tokens"] for call in events("llm_call")] == [20] * 3


def test_tools_and_handoffs_can_be_watched_answered_and_failed(events, chain):
    seen = []

    class Watcher(Interceptor):
        def tool_call(self, call):
            call.on_close.append(lambda call: seen.append((call.args, call.error or call.result)))

    class Director(Interceptor):
        def tool_call(self, call):
            if call.args["number"] == 2:
                raise failure
            return Answer(None) if call.args["number"] == 1 else None

        def handoff(self, position, to_agent, payload):
            return "editor"

    @headwater.tool
    def double(number):
        return 2 * number

    failure = TimeoutError()
    chain += [Watcher(), Director()]
    assert (double(1), double(3)) == (None, 6)
    with pytest.raises(TimeoutError):
        double(2)
    assert seen == [({"number": 1}, None), ({"number": 3}, 6), ({"number": 2}, failure)]
    assert headwater.handoff("critic") == events.one("handoff")["to_agent"] == "editor"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_are_split_alike_wherever_chunks_end(newline):
    data = newline.join([b": ping", b"", b"event: x", 'data: "é"'.encode(), b"", b"data:[1,", b"data:2]", b"", b""])
    rng = random.Random(1)
    for _ in range(100):
        cuts = [0, *sorted(rng.sample(range(1, len(data)), rng.randrange(20))), len(data)]
        splitter = EventSplitter()
        found = [event for start, end in itertools.pairwise(cuts) for event in splitter.feed(data[start:end])]
        assert found == ['"é"'.encode(), b"[1,\n2]"]
