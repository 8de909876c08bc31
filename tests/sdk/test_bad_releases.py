"""With content off, a release that spoils the answers is one incident, and no text leaves the process."""

import json
import re
from datetime import datetime, timedelta

import openai
import pytest

import headwater
from tests.support.model_server import Answer
from tests.support.sdk_events import analyze

HEALTHY_RUNS, RUNS, SECONDS_APART = 120, 180, 10
CUSTOMERS = ["Ann Lee", "Bob", "Cy van Dam", "Dee Ray", "Eli"]
GOOD = Answer("Your rope has shipped.")


@pytest.mark.parametrize(
    ("released", "word"),
    [
        (Answer("I'm sorry, but I can't help with your rope."), "refus"),
        (Answer("Your rope has", cut_off=True), "cut off"),
        (GOOD, None),
    ],
    ids=["refusing", "cut", "harmless"],
)
def test_a_release_pages_once_if_it_does_harm(events, models, tmp_path, released, word):
    models.script = lambda call: released if "cautious" in call.system else GOOD
    with openai.OpenAI(base_url=f"{models.url}/v1", api_key="test") as client:
        for number in range(RUNS):
            version, manner = ("v1", "brief") if number < HEALTHY_RUNS else ("v2", "cautious")
            messages = [
                {"role": "system", "content": f"You are helping {CUSTOMERS[number % 5]} in a chandlery. Be {manner}."},
                {"role": "user", "content": f"Where is my rope, order {number}?"},
            ]
            with headwater.run("support", version=version, run_id=str(number)), headwater.agent("clerk"):
                client.chat.completions.create(model="gpt-4o", messages=messages, user=f"user-{number % 5}")

    sent = events()
    assert not re.search("rope|chandlery|sorry|Ann Lee", json.dumps(sent))
    for event in sent:  # The same events, at the pace of a real service and free of this machine's hiccups.
        event["ts"] = str(datetime.fromisoformat(event["ts"]) + timedelta(seconds=SECONDS_APART * int(event["run_id"])))
        if "duration_ms" in event:
            event["duration_ms"] = 1
    paced = tmp_path / "paced.json"
    paced.write_text(json.dumps(sent))
    incidents = analyze(paced)["incidents"]
    assert [incident["cause"] for incident in incidents] == ([{"kind": "agent", "name": "clerk"}] if word else [])
    assert all(word in incident["text"] for incident in incidents)
