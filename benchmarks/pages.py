"""How much longer each page takes with 10 million events stored than with 100,000. Exits 1 past 3 times.

The larger store has a hundred times the traffic over the same 38 hours, so every default range covers a hundred times
the runs. Copies get random run ids, which scatters them through the sort order. Hourly totals and baselines are not
copied, since their number does not depend on traffic.

The cost rollup is made from the events by the code that `serve` runs. A cost page first adds the events that are new,
so those pages are timed again: "live" after another minute of that store's traffic, and "after a pause" with as much
of an hour's as `serve` would leave waiting.

`/api/totals` is no page. It reads every event, and is shown for comparison.
"""

import argparse
import sys
import tempfile
import time
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from headwater_pipeline.demo import PROJECT, history
from headwater_pipeline.store import Store, cost_rollup
from headwater_schemas.event import NO_AGENT, Event
from headwater_schemas.finding import Finding
from headwater_schemas.run import RunSummary
from headwater_schemas.times import iso
from tests.support.pages import browse, incident, outputs_of

LIMIT = 3.0
HOURS = 38
COPIES_AN_INSERT = 10
NEW_ID = "if({0} = '', '', lower(hex(cityHash64({0}, copy))))"
# Each table that grows with traffic, and the columns that make a copy a new row.
GROWING = {
    "events_stored": ("run_id", "event_id", "session_id", "user_id"),
    "runs_stored": ("run_id", "session_id", "user_id"),
    "drift_points_stored": ("run_id",),
    "findings_stored": ("id", "run_id"),
}


def labelled(events: list[Event]) -> list[Event]:
    """Three runs make a conversation, and twelve a user. One run in ten has a score."""
    numbers: dict[str, int] = {}
    scores = []
    for event in events:
        if event.run_id:
            number = numbers.setdefault(event.run_id, len(numbers))
            event.session_id, event.user_id = f"chat-{number // 3}", f"user-{number // 12}"
            event.tenant, event.service = f"tenant-{number // 12 % 7}", "desk"
            if event.type == "run_end" and number % 10 == 0:
                own = {"ts": event.ts, "project": event.project, "run_id": event.run_id}
                scores.append(Event(type="score", agent=NO_AGENT, name="thumbs", score=number % 3 / 2, **own))
    return events + scores


def seed(store: Store) -> dict[str, str]:
    """Fill the store, and return the pages to time."""
    now = time.time()
    events = history(now, HOURS)
    events += [Event(ts=now, agent="mailer", type="failed", capability="newsletter", project=PROJECT) for _ in range(3)]
    outputs = outputs_of(labelled(events))
    runs = [each for each in outputs if isinstance(each, RunSummary) and not each.block]
    found = {each.code: each for each in outputs if isinstance(each, Finding)}
    # One run in fifty has had a finding of its own.
    of_runs = [
        Finding(
            id=f"loop-{run.run_id}",
            key=f"run/{run.run_id}/retry_loop",
            code="retry_loop",
            severity="alert",
            project=PROJECT,
            agent="researcher",
            run_id=run.run_id,
            opened_at=iso(run.started_at),
            resolved_at=iso(run.ended_at),
            updated_at=iso(run.ended_at),
            detail="researcher called fetch_page with the same arguments 3 times, and each failed.",
        )
        for run in runs[::50]
    ]
    outage = incident(project=PROJECT, findings=[each.id for each in of_runs[:20]])
    outage.evidence.example_runs = [run.run_id for run in runs[-3:]]
    store.insert_outputs([*outputs, *of_runs, outage])
    store.command("CREATE TABLE history ENGINE = Memory AS SELECT * FROM events_stored")
    store.command("CREATE TABLE last_hour ENGINE = Memory AS SELECT * FROM history WHERE ts > now() - 3600")
    return {
        "overview": "/",
        "incidents": "/incidents",
        "incident": f"/incidents/{outage.id}",
        "findings": "/findings?state=all",
        "drift finding": f"/findings/{found['agent_drift'].id}",
        "liveness finding": f"/findings/{found['failure_streak'].id}",
        "run finding": f"/findings/{of_runs[-1].id}",
        "runs": "/runs",
        "runs, filtered": "/runs?outcome=error&agent=writer",
        "runs, no match": "/runs?code=handoff_loop",
        "runs, by id": f"/runs?search={runs[len(runs) // 2].run_id}",
        "run": f"/run?id={runs[len(runs) // 2].run_id}",
        "runs, last hour": "/runs?range=1h",
        "conversation": "/conversation?id=chat-100",
        "user": "/user?id=user-100",
        "search": "/search?q=user-100",
        "search, no match": "/search?q=nobody",
        "totals": "/api/totals",
        "cost": "/costs",
        "cost, last hour": "/costs?range=1h",
        "cost, by tenant": "/costs?by=tenant",
        "cost, by user": "/costs?by=user_id",
        "cost, by conversation": "/costs?by=session_id",
        "cost, of one user": "/costs?user_id=user-100",
        "agent": "/agent?name=researcher",
        "live": "/live",
        "explorer": "/explore",
        "explorer, ratio": "/explore?series=briefing/route/cost_usd&per=briefing/route/success",
        "trends": "/trends",
        "versions": "/compare",
        "changes": "/changes",
        "rejected": "/rejected",
    }


def insert_copies(store: Store, table: str, source: str, copies: range) -> None:
    changed = ", ".join(f"{NEW_ID.format(name)} AS {name}" for name in GROWING[table])
    numbers = f"range({copies.start}, {copies.stop})"
    store.command(f"INSERT INTO {table} SELECT * REPLACE ({changed}) FROM {source} ARRAY JOIN {numbers} AS copy")


def grow(store: Store, times: int) -> None:
    for table in GROWING:
        only = "WHERE run_id != '' AND resolved_at IS NOT NULL" if table == "findings_stored" else ""
        store.command(f"CREATE TABLE seed ENGINE = Memory AS SELECT * FROM {table} FINAL {only}")
        for first in range(1, times, COPIES_AN_INSERT):
            insert_copies(store, table, "seed", range(first, min(times, first + COPIES_AN_INSERT)))
        store.command("DROP TABLE seed")


def measure(store: Store, pages: dict[str, str], repeats: int, times: int) -> dict[str, float]:
    """The least CPU time of each page in ms, ClickHouse's threads included, once its merges are over."""
    client = browse(store)

    def request(path: str) -> float:
        while store.query("SELECT 1 FROM system.merges"):
            time.sleep(1)
        began = time.process_time()
        client.get(path).raise_for_status()
        return (time.process_time() - began) * 1000

    cost_rollup.update(store)
    taken = {name: min(request(path) for _ in range(repeats)) for name, path in pages.items()}
    print(f"{store.query('SELECT count() AS n FROM events_stored')[0]['n']:,} events measured", file=sys.stderr)
    # Equal shares of the hour, in order, so that no minute is empty and a run goes on from one to the next.
    size = store.query("SELECT intDiv(count(), 60) AS n FROM last_hour")[0]["n"]
    minutes = (f"(SELECT * FROM last_hour ORDER BY ts, event_id LIMIT {size} OFFSET {n % 60 * size})" for n in count())
    for name in [name for name in pages if name.startswith("cost")]:
        live = []
        for minute in islice(minutes, repeats):
            insert_copies(store, "events_stored", minute, range(1000 * times, 1001 * times))
            live.append(request(pages[name]))
        taken[f"{name}, live"] = min(live)
    waiting, paused = min(60, cost_rollup.WORTH_AN_UPDATE // (size * times) + 1), []
    for number in range(2, 2 + repeats):
        traffic = f"(SELECT * FROM last_hour ORDER BY ts, event_id LIMIT {size * waiting})"
        insert_copies(store, "events_stored", traffic, range(1000 * number * times, (1000 * number + 1) * times))
        paused.append(request(pages["cost"]))
    taken["cost, after a pause"] = min(paused)
    return taken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=100, help="how many times larger the second store is")
    parser.add_argument("--repeats", type=int, default=4)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, closing(Store.embedded(Path(directory))) as store:
        pages = seed(store)
        small = measure(store, pages, args.repeats, 1)
        # The traffic that was added for the cost pages is no part of the history.
        store.command("TRUNCATE TABLE events_stored")
        store.command("INSERT INTO events_stored SELECT * FROM history")
        grow(store, args.times)
        large = measure(store, pages, args.repeats, args.times)
    print(f"{'page':28}{'small ms':>10}{'large ms':>10}{'ratio':>7}")
    for name in small:
        print(f"{name:28}{small[name]:10.0f}{large[name]:10.0f}{large[name] / small[name]:7.1f}")
    slow = [name for name in small if name != "totals" and large[name] > LIMIT * small[name]]
    if slow:
        print(f"Over {LIMIT:g} times: {'; '.join(slow)}")
    return int(bool(slow))


if __name__ == "__main__":
    sys.exit(main())
