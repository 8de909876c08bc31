"""Whatever a request or a response holds, the call is counted once, its run ends, and the server takes its events."""

import copy
import json
import random

import httpx
import pytest

import headwater
from headwater.integrations.models.observer import begin_exchange
from headwater_schemas.decoding import decode_payload
from tests.sdk.test_reviews import CONVERSATIONS, ROUTES, SEARCH
from tests.support.model_server import Answer, Call
from tests.support.model_shapes import BODIES, EVENTS

JUNK = [None, True, -1, 1.5, 10**18, "", "text", [], [None], ["text"], {}, {"type": []}]
TOOLS = {"tools": [{"type": "function", "function": {"name": "search"}}], "metadata": {"user_id": "ann"}}


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from places(item)


def damaged(value, chance):
    value = copy.deepcopy(value)
    holder, key = chance.choice(list(places(value)))
    holder[key] = copy.deepcopy(chance.choice(JUNK))
    return value


@pytest.mark.parametrize("api", ROUTES)
def test_one_odd_value_loses_no_call(events, caplog, api):
    headwater.init(file=events.path, content=True)
    chance, rounds = random.Random(api), 400
    body = {"model": "m", "stream_options": {"include_usage": True}, **TOOLS, **CONVERSATIONS[api]}
    call = Call(1, api, body, {}, Answer("One two.", SEARCH))
    for number in range(rounds):
        request = damaged(body, chance) if number % 3 == 0 else body
        exchange = begin_exchange(httpx.Request("POST", f"http://127.0.0.1{ROUTES[api]}", json=request))
        if number % 3 == 1:
            kind, data = (
                "text/event-stream",
                "".join(f"data: {json.dumps(each)}\n\n" for each in damaged(list(EVENTS[api](call)), chance)),
            )
        else:
            kind, data = "application/json", json.dumps(damaged(BODIES[api](call), chance))
        exchange.tell("on_response", chance.choice([200, 200, 200, 400]), {"content-type": kind})
        exchange.tell("on_chunk", data.encode())
        exchange.end(None)
    assert len(events("llm_call")) == len(events("run_start")) == len(events("run_end")) == rounds
    assert decode_payload(events.path.read_bytes())[1] == []
    caplog.clear()  # What could not be read was logged.
