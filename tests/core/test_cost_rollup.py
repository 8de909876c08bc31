"""The rollup gives what the events give, however they came and went."""

import time
from itertools import count
from unittest.mock import patch

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from headwater_pipeline.queries import costs
from headwater_pipeline.queries.erasure import delete_user
from headwater_pipeline.queries.upkeep import delete_project, delete_run
from headwater_pipeline.store import Store, StoreError, cost_rollup
from headwater_schemas.event import Event
from tests.support.clickhouse_stand_in import USER, stand_in
from tests.support.processes import free_port, wait_for

DAY = 86400
# Noon, and 100 s into a step, so that the edges of a range cut steps.
NOW = time.time() // DAY * DAY + DAY / 2 + 100
TABLES = ("cost_sources", "cost_calls", "cost_sums")
NAMES = st.sampled_from([None, "a", "b"])
EVENTS = st.builds(
    Event,
    ts=st.sampled_from([0, 60, 1000, 3550, 3600, 3601, 3650, 5000, 7200, 7201, 9 * DAY]).map(lambda ago: NOW - ago),
    arrived=st.sampled_from([NOW, NOW - DAY]),
    type=st.sampled_from(["llm_call", "llm_call", "step"]),
    event_id=st.sampled_from("123"),
    project=st.sampled_from(["one", "one", "two"]),
    agent=st.just("x"),
    status=st.sampled_from(["ok", "error"]),
    cost_usd=st.none() | st.integers(0, 4000).map(lambda number: number / 1024),
    **dict.fromkeys(("run_id", "model", "tenant", "user_id", "session_id"), NAMES),
)
QUESTIONS = [
    {"by": "model"},
    {"by": "tenant", "time_range": "1h", "only": {"model": "a"}},
    {"by": "user_id", "time_range": "1h", "only": {"project": "one"}},
    {"by": "session_id", "time_range": "7d", "limit": 1},
    {"by": "model", "time_range": "1h", "only": {"user_id": "a", "tenant": "b"}},
    {"by": "project", "time_range": "1m"},
]


def from_rollup(store, **question):
    with patch.object(costs, "_from_events", side_effect=AssertionError), patch.object(costs, "time") as clock:
        clock.time.return_value = NOW
        return costs.get_costs(store, **question)


def from_events(store, **question):
    with patch.object(cost_rollup, "_catch_up_for_reader", return_value=False), patch.object(costs, "time") as clock:
        clock.time.return_value = NOW
        return costs.get_costs(store, **question)


def spent(store, by="user_id"):
    return {row["name"]: row["cost_usd"] for row in from_rollup(store, by=by)["rows"]}


def event(event_id, cost=None, ago=1000, **fields):
    kind = "llm_call" if cost else "step"
    usual = {"ts": NOW - ago, "arrived": NOW, "agent": "x", "type": kind, "event_id": event_id, "cost_usd": cost}
    return Event(**usual | fields)


def kept(store):
    return str([store.query(f"SELECT * FROM {table}") for table in TABLES])


# Shrinking would take minutes.
@settings(max_examples=4, phases=[Phase.generate])
@given(batches=st.lists(st.lists(EVENTS, min_size=6, max_size=15), min_size=2, max_size=3))
def test_it_equals_the_events_after_repeats_and_late_labels(session_store, batches):
    session_store.command("TRUNCATE TABLE events_stored")
    numbers, labels = count(), {}
    for batch in batches:
        for each in batch:
            # A repeat may differ in time and cost. Had it other labels, a merge would change the events' own answer.
            each.event_id, each.arrived = each.type + each.event_id, each.arrived + next(numbers) * 37 % 101
            first = labels.setdefault((each.project, each.run_id, each.event_id), each)
            each.tenant, each.user_id, each.session_id = first.tenant, first.user_id, first.session_id
            if each.run_id and (each.tenant or each.user_id or each.session_id):
                each.ts = first.ts
        session_store.insert_outputs(batch)
        cost_rollup.update(session_store)
        session_store.insert_outputs(batch[::2])
        session_store.command("OPTIMIZE TABLE events_stored")
    for question in QUESTIONS:
        assert from_rollup(session_store, **question) == from_events(session_store, **question), question


def test_a_range_is_exact_at_its_edges(store):
    ages = (0, 3599, 3600, 3601, 5000, 7200, 7201)
    store.insert_outputs([event(str(ago), 2**number, ago) for number, ago in enumerate(ages)])
    total = from_rollup(store, time_range="1h")["total"]
    assert (total["cost_usd"], total["previous_cost_usd"]) == (1 + 2 + 4, 8 + 16 + 32)


def test_a_label_that_comes_late_moves_the_calls_that_were_summed(store):
    store.insert_outputs([event("1", 1, run_id="r", arrived=NOW - DAY)])
    assert spent(store) == {"": 1}
    store.insert_outputs([event("2", ago=10, run_id="r", user_id="later")])
    assert spent(store) == {"later": 1}
    store.insert_outputs([event("3", ago=5000, run_id="r", user_id="earlier")])
    assert spent(store) == {"earlier": 1}


def test_of_a_calls_copies_the_first_to_arrive_counts_though_it_is_stored_last(store):
    store.insert_outputs([event("1", 1)])
    assert spent(store) == {"": 1}
    store.insert_outputs([event("1", 2, ago=5000, arrived=NOW - 1), event("1", 4, ago=9000, arrived=NOW + 1)])
    assert spent(store) == {"": 2}


def test_a_run_that_goes_on_has_only_its_new_calls_written(store):
    store.command("SYSTEM STOP MERGES cost_calls")
    try:
        for number in range(3):
            store.insert_outputs([event(str(number), 1, ago=1000 - number, run_id="r", user_id="ana")])
            cost_rollup.update(store)
        assert store.query("SELECT count() AS n FROM cost_calls") == [{"n": 3}]
    finally:
        store.command("SYSTEM START MERGES cost_calls")


def test_a_large_backlog_is_taken_in_pieces(store, monkeypatch):
    monkeypatch.setattr(cost_rollup, "_ROWS_A_STATEMENT", 4)
    store.insert_outputs([event(str(n), 2**n, ago=400 * n, run_id=str(n % 7), user_id=str(n % 7)) for n in range(14)])
    assert spent(store) == {str(n): 2**n + 2 ** (n + 7) for n in range(7)}


@pytest.mark.parametrize("table", [*TABLES, "cost_progress"])
def test_an_update_that_dies_after_any_statement_is_finished_by_the_next(store, table):
    store.insert_outputs([event("1", 1, run_id="r")])
    cost_rollup.update(store)
    store.insert_outputs([event("2", 2, ago=10, run_id="r", user_id="ana", arrived=NOW - DAY), event("3", 4)])
    command = store.command

    def dying(sql, params=None):
        command(sql, params)
        if f"INTO {table}" in sql:
            raise StoreError("killed")

    with patch.object(store, "command", dying), pytest.raises(StoreError):
        cost_rollup.update(store)
    assert spent(store) == {"ana": 3, "": 4}


def test_cost_is_read_from_the_events_while_the_rollup_cannot_be_updated_or_is_far_behind(store, monkeypatch):
    store.insert_outputs([event("1", 1), event("2", 2)])
    with patch.object(store, "command", side_effect=StoreError("the disk is full")):
        assert costs.get_costs(store)["total"]["cost_usd"] == 3
    monkeypatch.setattr(cost_rollup, "TOO_MANY_FOR_A_READER", 1)
    assert (costs.get_costs(store)["total"]["cost_usd"], kept(store)) == (3, "[[], [], []]")


def test_it_is_filled_in_the_background_and_a_few_events_are_left_for_later(store, monkeypatch):
    monkeypatch.setattr(cost_rollup, "CHECK_SECONDS", 0.01)
    store.insert_outputs([event("1", 1, user_id="ana")])
    with cost_rollup.kept_up(store):
        wait_for(lambda: store.query("SELECT 1 FROM cost_sums"))
    store.insert_outputs([event("2", 1, user_id="bob")])
    cost_rollup.update(store, at_least=2)
    assert ("ana" in kept(store), "bob" in kept(store)) == (True, False)


@pytest.fixture
def summed(store):
    ours = {"project": "shop", "user_id": "ana", "arrived": NOW - DAY}
    store.insert_outputs([event("1", 1, run_id="r", **ours), event("2", 2, run_id="s", user_id="bob")])
    assert spent(store) == {"ana": 1, "bob": 2}
    return store


@pytest.mark.parametrize(
    "delete",
    [
        lambda store: delete_user(store, None, "ana"),
        lambda store: delete_run(store, "shop", "r"),
        lambda store: delete_project(store, "shop"),
    ],
    ids=["user", "run", "project"],
)
def test_what_is_deleted_leaves_the_rollup_at_once(summed, delete):
    delete(summed)
    assert "ana" not in kept(summed)
    assert spent(summed) == {"bob": 2}


@pytest.mark.parametrize("statement", ["ALTER TABLE events_stored DELETE", "DELETE FROM events_stored"])
def test_a_deletion_in_sql_is_noticed(summed, statement):
    summed.command(f"{statement} WHERE user_id = 'bob' SETTINGS mutations_sync = 2")
    assert spent(summed) == {"ana": 1}


def test_a_user_that_another_server_erases_during_an_update_does_not_come_back(summed):
    summed.insert_outputs([event("3", 4, user_id="ana")])
    command = summed.command

    def overtaken(sql, params=None):
        if "INTO cost_sums" in sql:
            with patch.object(summed, "command", command):
                command("ALTER TABLE events_stored DELETE WHERE user_id = 'ana' SETTINGS mutations_sync = 2")
                cost_rollup._save(summed, *[cost_rollup._revision_after(summed, 0)] * 2, None)
        command(sql, params)

    with patch.object(summed, "command", overtaken):
        cost_rollup.update(summed)
    assert "ana" not in kept(summed)
    assert spent(summed) == {"bob": 2}


def test_calls_and_labels_expire_with_their_events_and_the_rest_is_not_made_again(summed):
    summed.insert_outputs([event("3", 4, ago=10, run_id="r", project="shop")])
    assert spent(summed) == {"ana": 5, "bob": 2}
    generation = cost_rollup._saved(summed)[0]
    # This is what retention does.
    summed.command(f"ALTER TABLE events_stored DROP PARTITION '{time.strftime('%F', time.gmtime(NOW - DAY))}'")
    cost_rollup.update(summed, at_least=10)
    assert "ana" not in kept(summed)
    assert (spent(summed), cost_rollup._saved(summed)[0]) == ({"": 4, "bob": 2}, generation)


def test_on_a_server_it_goes_on_after_a_restart(tmp_path):
    call = event("1", 1, run_id="r")
    for events, expected in (([call], {"": 1}), ([call, replace(call, event_id="2", user_id="ana")], {"ana": 2})):
        port = free_port()
        with stand_in(port, tmp_path, "secret"):
            store = Store.at_url(f"http://{USER}:secret@127.0.0.1:{port}/mine")
            store.insert_outputs(events)
            assert spent(store) == expected
