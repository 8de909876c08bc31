import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import headwater
from headwater.replaying.format.redaction import Redactor
from tests.support.model_server import Answer

KEY = "sk-ant-api03-" + "Ab1" * 9


@pytest.mark.parametrize(
    "innocent",
    [
        "task-management-dashboard-v2",
        "risk-assessment-2024-Q1-final-report",
        "password: required, token=sha256(text)",
        "sk-learn-is-a-library",
        "the Bearer certificate is a token of trust",
        {"max_tokens": 4096, "next_page_token": "abcdefgh", "key": "colour", "author": "Ann"},
        {"properties": {"password": {"type": "string", "description": "Yours"}}, "required": ["password", "name"]},
    ],
)
def test_innocent_values_are_kept(innocent):
    assert Redactor().redact(innocent) == innocent


@pytest.mark.parametrize(
    "data",
    [
        {"password": "hunter22"},
        {"note": "it is hunter22.", "nested": [{"dbPassword": "hunter22"}]},
        {"headers": [["Authorization", "Basic hunter22"]]},
        '{"api_key": "hunter22"}',
        "postgres://app:hunter22@db/x",
        "https://x/y?access_token=hunter22&a=1",
        '{"body": "{\\"password\\": \\"hunter22\\"}"}',
        "my password: hunter22.",
        "export GITHUB_TOKEN=hunter22",
        "Authorization: Bearer hunter22",
        "line\\nsk-hunter22hunter22hunter22",
    ],
)
def test_secrets_get_stable_placeholders(data):
    redacted = Redactor().redact(data)
    assert "hunter22" not in str(redacted) and redacted == Redactor().redact(data) == Redactor().redact(redacted)


@given(st.lists(st.integers(0, 80)))
def test_a_secret_is_found_wherever_a_stream_splits_it(points):
    text = f"use {KEY} and then stop"
    edges = [0, *sorted(points), len(text)]
    pieces = Redactor().redact_pieces([text[a:b] for a, b in itertools.pairwise(edges)])
    assert "".join(pieces) == Redactor().redact(text) and len(pieces) == len(edges) - 1


def test_a_recording_holds_no_secret_and_still_matches(ask, models, path):
    models.script = [Answer("Done.", [("login", {"password": "open sesame now"})])]

    @headwater.tool
    def login(user, password):
        return {"session_token": "t0ps3cr3t-value", "echo": password}

    def app(key, password):
        ask(f"My key is {key} and my word is {password}. Log in.", stream=True)
        session = login("ann", password)
        return ask(f"Use {session['session_token']} on task-management-dashboard-v2"), session["echo"]

    with headwater.record(path):
        recorded = app(KEY, "open sesame now")
    text = path.read_text()
    assert not re.search("(?i)Ab1Ab1|sesame|t0ps3|Zq81|authorization", text) and "task-management-dashboard-v2" in text
    with headwater.replay(path):
        assert app(KEY, "open sesame now") == recorded
    with headwater.replay(path):
        app("dummy", "other")
    with pytest.raises(headwater.Diverged) as caught, headwater.replay(path):
        ask(f"My key is {KEY}. Log out.", stream=True)
    assert KEY not in str(caught.value)


def test_redaction_can_be_widened_or_turned_off(path):
    look_up = headwater.tool("look_up")(lambda ssn, password: "card 4111-1111")
    with headwater.record(path, redact=["ssn", re.compile(r"\d{4}-\d{4}")]):
        look_up("078051120", "hunter22")
    assert not re.search("078051120|4111-|hunter22", path.read_text())
    with headwater.record(path, redact=False):
        look_up("078051120", "hunter22")
    assert "hunter22" in path.read_text()
