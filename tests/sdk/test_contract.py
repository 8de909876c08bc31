import re
from pathlib import Path

import httpx

import headwater
from headwater.delivery import encoding
from headwater_schemas import limits
from headwater_schemas.decoding import decode_payload
from tests.support.model_server import Answer

MANUAL = Path(__file__).parents[2] / "docs" / "sdk.md"


def assert_all_accepted(events):
    sent = events()
    accepted, rejected = decode_payload(events.path.read_bytes())
    assert rejected == [] and len(accepted) == len(sent) > 0


def test_the_manuals_examples_run_and_the_server_accepts_their_events(events):
    program = events.program("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)))
    assert events.python(program, HEADWATER_CONTENT=1).stderr == ""
    assert_all_accepted(events)


def test_the_server_accepts_model_calls_with_content(events, models):
    headwater.init(file=events.path, content=True)
    models.script = [Answer("Hi"), Answer(status=429)]
    with headwater.agent("a"):
        for _ in models.script:
            httpx.post(f"{models.url}/v1/messages", json={"model": "m", "messages": [], "stream": True}, verify=False)
    assert_all_accepted(events)


def test_the_server_accepts_what_was_cut_to_its_limits(events):
    assert (encoding.MAX_EVENT_BYTES, encoding.MAX_DEPTH) == (limits.MAX_EVENT_BYTES, limits.MAX_NESTING)
    nested = []
    for _ in range(40):
        nested = [nested]
        headwater.emit("step", nested=nested)
    headwater.emit("step", agent="a" * 999, version="v" * 999, summary="s" * 999_999)
    assert_all_accepted(events)
