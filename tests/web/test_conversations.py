import json
import time
from html import unescape

import pytest
from msgspec.structs import replace

from headwater_schemas.event import Event
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Cause
from headwater_schemas.record import Rejected
from headwater_schemas.times import iso
from tests.support.pages import MARKUP, browse, chat, incident, links_of, outputs_of, with_markup

BEGAN = time.time() - 7200
TURNS = [("Where is my parcel?", "In Leeds."), ("yes", "Noted."), ("yes", "I cannot help with that.", "refusal")]


def score(event_id, ts=BEGAN + 3600, **fields):
    given = {"name": "thumbs", "score": 0.0, "source": "user"} | fields
    return Event(ts=ts, agent="-", type="score", project="shop", event_id=event_id, **given)


def finding(id, data):
    times = dict.fromkeys(("opened_at", "updated_at"), iso(BEGAN))
    return Finding(id=id, key=id, code="budget", severity="warn", project="shop", detail="Over.", data=data, **times)


def events():
    return [
        *chat("chat-ana", "ana", TURNS, BEGAN, tenant="acme", service="desk", environment="prod"),
        *chat("chat-bo", "bo", [("Hello", "Hi, Bo.")], BEGAN + 100, tenant="zenith", app_run_id="order-17"),
        score("late", run_id="chat-ana-2", detail="useless"),
        score("whole", session_id="chat-ana", name="solved", score=0.25),
        score("stray", run_id="never ran"),
    ]


@pytest.fixture
def client(store):
    store.insert_outputs(outputs_of(events(), {}))
    return browse(store)


def test_a_conversation_has_each_message_once_and_in_order(client):
    found = client.get("/api/conversations/chat-ana").json()
    parts = [part for run in found["runs"] for part in run["transcript"]["parts"] if not part.get("is_earlier")]
    assert [part["text"] for part in parts if part["role"] != "system"] == [text for turn in TURNS for text in turn[:2]]
    assert (parts[-1]["flags"], found["totals"]["user_id"], found["totals"]["cost_usd"]) == (["refusal"], "ana", 1.5)
    assert [[each["name"] for each in holder["scores"]] for holder in (found, found["runs"][2])] == [
        ["solved"],
        ["thumbs"],
    ]
    page = client.get("/conversation?id=chat-ana").text
    assert all(words in page for words in ("I cannot help", "⚑ refusal", "useless", "solved 0.25"))
    assert "Bo." not in page
    newest = client.get("/api/conversations/chat-ana?limit=1").json()
    assert ([run["run_id"] for run in newest["runs"]], newest["more"]) == (["chat-ana-2"], True)


def test_a_user_has_their_conversations_with_what_went_wrong(client):
    (row,) = client.get("/api/users/ana").json()["conversations"]
    assert (row["session_id"], row["runs"], row["flags"], row["lowest_score"]["score"]) == (
        "chat-ana",
        3,
        ["refusal"],
        0,
    )
    assert "/conversation?project=shop&id=chat-ana" in links_of(client.get("/user?id=ana").text)
    for path in ("/user?id=nobody", "/conversation?id=nothing", "/api/users/nobody", "/api/conversations/"):
        assert client.get(path).status_code == 404, path


def test_an_id_in_two_projects_needs_a_project(client, store):
    store.insert_outputs(outputs_of([replace(each, project="other") for each in events()], {}))
    assert "name one of other, shop" in client.get("/user?id=ana").text
    assert {"/user?project=other&id=ana", "/user?project=shop&id=ana"} <= set(
        links_of(client.get("/search?q=ana").text)
    )


@pytest.mark.parametrize(
    ("query", "target"),
    [
        ("q=+ana+", "/user?project=shop&id=ana"),
        ("q=chat-bo", "/conversation?project=shop&id=chat-bo"),
        ("q=chat-bo-0", "/run?project=shop&id=chat-bo-0"),
        ("q=order-17", "/run?project=shop&id=chat-bo-0"),
        ("q=acme", "/runs?project=shop&tenant=acme"),
        ("q=prod", "/runs?project=shop&environment=prod"),
        ("q=clerk", "/agent?project=shop&name=clerk"),
        ("q=outage", "/incidents/outage"),
        ("q=event-1&thorough=1", "/run?project=shop&id=chat-ana-0"),
    ],
)
def test_the_search_opens_a_single_match(client, store, query, target):
    store.insert_outputs([incident()])
    assert client.get(f"/search?{query}", follow_redirects=False).headers["location"] == target


def test_a_thorough_search_finds_part_of_a_label(client):
    assert "Nothing has exactly this" in client.get("/search?q=ZENI").text
    assert "/runs?project=shop&tenant=zenith" in links_of(client.get("/search?q=ZENI&thorough=1").text)
    assert client.get("/api/search?q=%25'\\&thorough=1").json() == {"matches": []}


def test_runs_are_filtered_by_each_label(client):
    def listed(query):
        return len(client.get(f"/api/runs?{query}").json()["runs"])

    for query in ("session_id=chat-ana", "user_id=ana", "tenant=acme", "service=desk", "environment=prod"):
        assert listed(query) == 3, query
        assert "chat-bo" not in client.get(f"/runs?{query}").text
    assert (listed("flag=Refusal+"), listed("search=order-17"), listed("user_id=an"), listed("")) == (1, 1, 0, 4)


def test_a_late_score_is_stored_once_and_changes_nothing_else(client, store):
    repeat = score("late", run_id="chat-ana-2", score=1.0)
    repeat.arrived = repeat.ts + 60
    store.insert_outputs([repeat])
    run = client.get("/api/runs/chat-ana-2").json()
    assert [(each["name"], each["score"], each["source"]) for each in run["scores"]] == [("thumbs", 0, "user")]
    assert (run["summary"]["outcome"], run["summary"]["wall_ms"], len(run["events"])) == ("ok", 2000, 3)
    assert "useless" in client.get("/run?id=chat-ana-2").text
    assert "Score: thumbs" in client.get("/trends").text
    # Its run ran before this range, and the stray one counts at its own time.
    store.insert_outputs(outputs_of(chat("new", "cy", [("Hi", "Hi")], time.time() - 60), {}))
    assert "<strong>0.25</strong>" in client.get("/trends?range=118m").text


def test_scores_and_triage_are_not_agents_or_runs(store):
    acked = Event(ts=BEGAN, agent="-", type="triage", project="shop", id="outage", action="ack")
    store.insert_outputs(outputs_of([*events(), acked], {}))
    client = browse(store)
    assert [each["agent"] for each in client.get("/api/agents").json()["agents"]] == ["clerk"]
    assert (len(client.get("/api/runs").json()["runs"]), client.get("/api/totals").json()["runs"]) == (4, 4)
    assert client.get("/api/runs/never ran").status_code == 404
    assert "never ran" not in client.get("/api/export").text


def test_markup_in_what_was_said_stays_text(store):
    store.insert_outputs(outputs_of(with_markup(events()), {}))
    client = browse(store)
    for text in ("ana", "chat-ana", "chat-ana-2", "acme"):
        page = client.get("/search", params={"q": text + MARKUP})
        assert (page.status_code, MARKUP[:10] in page.text, text + MARKUP in unescape(page.text)) == (200, False, True)


def test_a_user_is_erased_and_nobody_else(client, store):
    def holding(text):
        tables = store.query(
            "SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE '%_stored'"
        )
        return [each["name"] for each in tables if text in str(store.query(f"SELECT * FROM {each['name']}"))]

    unnamed = chat("chat-ana", None, [("And?", "Nothing.")], BEGAN + 50)
    shared = [*chat("room", "ana", [("ana here", "Hi")], BEGAN), *chat("room", "bo", [("Me too", "Hi")] * 2, BEGAN)[3:]]
    more = [*(replace(each, run_id="unnamed") for each in unnamed), *shared]
    more.append(Event(ts=BEGAN, agent="clerk", type="llm_call", project="shop", user_id="ana"))
    bad = {"arrived": BEGAN, "source": "events", "line": 1, "reason": "cut", "size": 9, "project": "default"}
    blamed = dict.fromkeys(("cause", "latest_cause"), Cause("user", "ana"))
    store.insert_outputs(
        [
            *outputs_of([replace(each, event_id=f"more-{n}") for n, each in enumerate(more)], {}),
            Rejected(id="hers", raw='{"user_id": "ana", "ty', **bad),
            Rejected(id="other", raw='{"user_id": "ANABEL", "ty', **bad),
            incident("hers", **blamed),
            incident("spent", findings=["budget"]),
            finding("budget", {"labels": {"user_id": "ana"}}),
            finding("signal", {"cause": {"kind": "user", "name": "ana"}}),
            incident(),
        ]
    )
    assert {"events_stored", "runs_stored", "scores_stored", "rejected_stored"} <= set(holding("ana"))
    for query in ("project=shop&user=ana", "project=shop&user_id=", "user_id=ana&run_id=r"):
        assert client.delete(f"/api/data?{query}").status_code == 400
    assert client.delete("/api/data?user_id=ana").json()["runs"] == 5
    assert holding("ana") == holding("unnamed") == holding("Leeds") == holding("spent") == []
    assert [run["run_id"] for run in client.get("/api/runs").json()["runs"]] == ["chat-bo-0", "room-1"]
    assert (holding("ANABEL"), holding("outage")) == (["rejected_stored"], ["incidents_stored"])
    assert client.delete("/api/data?user_id=ana").status_code == 404


@pytest.mark.parametrize("user", [MARKUP, "zoë (a+b) \\ x", "42"])
def test_a_user_with_any_id_is_erased(store, user):
    raw = json.dumps({"user_id": int(user) if user.isdigit() else user})
    bad = Rejected(project="shop", id="r", arrived=BEGAN, source="events", line=1, reason="no ts", raw=raw, size=9)
    store.insert_outputs([*outputs_of(chat("c", user, TURNS, BEGAN), {}), bad])
    tables = browse(store).delete("/api/data", params={"user_id": user}).json()["tables"]
    assert {"events_stored", "rejected_stored", "runs_stored"} <= set(tables)
