import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from headwater_pipeline.queries.costs import DIMENSIONS
from headwater_schemas.event import LABELS, Event
from tests.support.pages import browse, stored

NOW = time.time()
NAMES = st.sampled_from([None, None, "a", "b"])
EVENTS = st.builds(
    Event,
    ts=st.just(NOW),
    type=st.sampled_from(["llm_call", "llm_call", "step", "run_end"]),
    project=st.sampled_from(["one", "two"]),
    agent=st.sampled_from(["x", "y"]),
    cost_usd=st.none() | st.integers(0, 4000).map(lambda number: number / 1024),
    **dict.fromkeys(("run_id", "model", "provider", *LABELS), NAMES),
)


def call(cost, ago=60, **fields):
    return Event(ts=time.time() - ago, agent="a", type="llm_call", cost_usd=cost, **fields)


@settings(max_examples=5)
@given(events=st.lists(EVENTS, min_size=8, max_size=30))
def test_cost_by_each_label_sums_to_the_totals_under_the_runs_labels(session_store, events):
    events = stored([replace(event, ts=NOW - 100 + index) for index, event in enumerate(events)])
    session_store.command("TRUNCATE TABLE events_stored")
    session_store.insert_outputs(events)
    session_store.insert_outputs(events[::2])
    client = browse(session_store)
    totals = client.get("/api/totals").json()

    def name_of(event, by):
        run = [each for each in events if (each.project, each.run_id) == (event.project, event.run_id)]
        return next(
            filter(None, (getattr(each, by) for each in (run if event.run_id and by in LABELS else [event]))), ""
        )

    for by in DIMENSIONS:
        rows = client.get(f"/api/costs?by={by}").json()["rows"]
        for figure in ("cost_usd", "llm_calls", "unpriced_llm_calls"):
            assert sum(row[figure] for row in rows) == pytest.approx(totals[figure]), (by, figure)
        calls = Counter(name_of(event, by) for event in events if event.type == "llm_call")
        assert {row["name"]: row["llm_calls"] for row in rows} == calls, by
    viewed = session_store.query(f"SELECT {', '.join(DIMENSIONS)} FROM costs ORDER BY ts")
    assert viewed == [{by: name_of(each, by) for by in DIMENSIONS} for each in events if each.type == "llm_call"]


@pytest.fixture
def client(store):
    ended = Event(ts=NOW, agent="a", type="run_end", run_id="r", tenant="acme")
    graded = Event(ts=NOW - 99, agent="-", type="score", run_id="r", tenant="wrong", name="n", score=1)
    calls = [
        call(0.3, run_id="r", model="small"),
        call(40, model="large"),
        call(None, model="ours"),
        call(None, status="error"),
    ]
    store.insert_outputs(stored([*calls, ended, graded, call(10, ago=5000, model="large"), call(5, ago=9000)]))
    return browse(store)


def test_calls_outside_runs_count_and_a_sum_with_unpriced_calls_is_marked(client):
    page = client.get("/costs?range=1h").text
    assert all(words in page for words in ("at least $40.30", "1 call had no price", "$10.00", "+300%"))
    rows = client.get("/api/costs?by=tenant&range=1h").json()["rows"]
    assert [(row["name"], row["cost_usd"], row["previous_cost_usd"]) for row in rows] == [
        ("", 40, 10),
        ("acme", 0.3, 0),
    ]


def test_rows_past_the_limit_are_summed_and_a_label_narrows_the_calls(client):
    cut = client.get("/api/costs?limit=1").json()
    assert (cut["rows"][0]["cost_usd"], cut["rest"]["cost_usd"], cut["total"]["cost_usd"]) == (50, 5.3, 55.3)
    assert [row["name"] for row in client.get("/api/costs?tenant=acme").json()["rows"]] == ["small"]


def test_many_steps_crowd_out_neither_each_other_nor_the_rows(client, monkeypatch):
    whole = client.get("/api/costs?range=6h&limit=1").json()
    monkeypatch.setattr("headwater_pipeline.queries.costs._USUAL_STEPS", 1)
    assert (len(whole["steps"]) >= 3, client.get("/api/costs?range=6h&limit=1").json()) == (True, whole)


def test_a_mistake_is_named(client):
    for query, status, cause in (
        ("by=colour", 400, "tenant"),
        ("range=x", 400, "range"),
        ("project=x", 404, "default"),
    ):
        reply = client.get(f"/api/costs?{query}")
        assert (reply.status_code, cause in reply.json()["error"]) == (status, True)
