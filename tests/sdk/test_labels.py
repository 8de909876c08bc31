import hashlib
import hmac
import threading

import pytest
from opentelemetry import baggage, context

import headwater
from headwater.core.labels import RUN_LABELS
from tests.sdk.test_model_clients import ask
from tests.support.model_server import Answer


def labels(event):
    return {name: event[name] for name in RUN_LABELS if name in event}


def test_a_label_that_is_learned_late_reaches_every_span_still_open(events):
    with headwater.run(session_id=7), headwater.agent("a"), headwater.tool("t"):
        headwater.label(user_id="ann")
    with headwater.run():
        pass
    first, *later, start, end = map(labels, events())
    assert (first, later) == ({"session_id": "7"}, [{"session_id": "7", "user_id": "ann"}] * 3)
    assert start == end == {}


def test_a_block_labels_the_runs_inside_it_in_any_thread_or_process(events, caplog):
    def work():
        with headwater.run(app_run_id="job"), headwater.run():
            contexts.append(headwater.context())

    contexts = []
    with headwater.label(tenant="acme"):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    with headwater.attach(contexts[0]):
        headwater.emit("step")
        headwater.emit("plan", run_id="another")
    assert [labels(event) for event in events("run_start")] == [
        {"tenant": "acme", "app_run_id": "job"},
        {"tenant": "acme"},
    ]
    assert (labels(events.one("step")), labels(events.one("plan"))) == ({"tenant": "acme"}, {})
    headwater.label(user_id="nobody")
    assert "label() did nothing" in caplog.text


@pytest.mark.parametrize(
    ("api", "options", "expected"),
    [
        ("chat", {"user": "ann"}, {"user_id": "ann"}),
        ("chat", {"metadata": {"tenant_id": "acme", "topic": "rope"}}, {"tenant": "acme"}),
        ("responses", {"safety_identifier": "ann", "conversation": "c1"}, {"user_id": "ann", "session_id": "c1"}),
        ("anthropic", {"metadata": {"user_id": "ann"}}, {"user_id": "ann"}),
    ],
)
def test_a_model_request_labels_its_run(events, models, api, options, expected):
    ask(models.url, api, extra_body=options)
    assert [labels(event) for event in events()] == [expected] * 3
    with headwater.run():
        ask(models.url, api, extra_body=options)
    with headwater.run(user_id="bob"):
        ask(models.url, api, extra_body=options)
    assert [labels(event) for event in events("run_end")[1:]] == [expected, {**expected, "user_id": "bob"}]


def test_variables_and_baggage_give_labels(events, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=help%20desk, deployment.environment.name=test")
    monkeypatch.setenv("HEADWATER_ENVIRONMENT", "production")
    monkeypatch.setenv("HEADWATER_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("HEADWATER_PORT", "tcp://127.0.0.1:8470")
    headwater.init(file=events.path)
    token = context.attach(baggage.set_baggage("session.id", "chat-1"))
    with headwater.run():
        context.detach(token)
    assert labels(events.one("run_end")) == {
        "service": "help desk",
        "environment": "production",
        "session_id": "chat-1",
    }


@pytest.mark.parametrize(
    ("key", "expected"),
    [(True, hashlib.sha256(b"ann").hexdigest()), ("pepper", hmac.new(b"pepper", b"ann", "sha256").hexdigest())],
)
def test_user_ids_are_hashed_once_wherever_they_come_from(events, models, key, expected):
    headwater.init(file=events.path, hash_user_ids=key)
    ask(models.url, "chat", user="Hi", safety_identifier="ann")
    with headwater.run(user_id="ann"), headwater.attach(headwater.context()):
        headwater.emit("step")
    headwater.emit("step", user_id="ann")
    assert {event["user_id"] for event in events()} == {expected}


def test_the_launcher_sets_labels(events):
    program = events.program("import headwater; headwater.emit('step', user_id='ann')")
    events.python("-m", "headwater", "run", "--hash-user-ids", "--record", "--service", "desk", program)
    assert labels(events.one("step")) == {"service": "desk", "user_id": hashlib.sha256(b"ann").hexdigest()}


def test_a_score_carries_nothing_of_whoever_gives_it(events, caplog):
    headwater.init(file=events.path, project="shop", service="grader", version="v9")
    with headwater.run(user_id="ann"):
        kept = headwater.current_run_id()
        headwater.score("grounded", 0.5)
        headwater.score("thumbs", False, run_id="earlier", source="user")
        headwater.score("solved", True, session_id="chat-1")
    headwater.score("lost", 1)
    assert [{name: each[name] for name in each.keys() - {"ts", "type", "event_id"}} for each in events("score")] == [
        {"project": "shop", "name": "grounded", "score": 0.5, "run_id": kept},
        {"project": "shop", "name": "thumbs", "score": 0, "run_id": "earlier", "source": "user"},
        {"project": "shop", "name": "solved", "score": 1, "session_id": "chat-1"},
    ]
    assert headwater.current_run_id() is None and "needs run_id" in caplog.text
    assert events.report()["totals"]["runs"] == 1


def test_a_lone_calls_retries_are_one_run(events, models):
    models.script = [Answer(status=429), Answer("Hi"), Answer(status=500)]
    ask(models.url, "chat", retries=1)
    with pytest.raises(Exception, match="500"):
        ask(models.url, "chat", retries=1)
    assert [(end["status"], end.get("error_class")) for end in events("run_end")] == [
        ("ok", None),
        ("error", "server_error"),
    ]
    assert [call["run_id"] for call in events("llm_call")] == [end["run_id"] for end in events("run_end") for _ in "ab"]
