"""Random monitors give what SQL gives over the same events."""

import random
import time

import pytest
from msgspec.structs import replace

from headwater_schemas.times import parse_time
from tests.support.monitors import Monitors
from tests.support.runs import START, event

BURSTS, GAP, WINDOW = 14, 10, 45
IN_SQL = {
    "count": ("count()", 4),
    "sum": ("sum(value)", 4000),
    "mean": ("avg(value)", 1000),
    "min": ("min(value)", 200),
    "max": ("max(value)", 3000),
    "rate": ("avg(status = 'error')", 0.3),
    "p50": ("arraySort(groupArray(value))[toUInt32(ceil(count() * 50 / 100))]", 1000),
    "p95": ("arraySort(groupArray(value))[toUInt32(ceil(count() * 95 / 100))]", 1000),
}


def traffic(rng, project):
    """Bursts of calls, some of them late. Only a run's first event names its tenant."""
    events = []
    for burst in range(BURSTS):
        for number in range(rng.randint(0, 3)):
            run = {"project": project, "run_id": f"{burst}-{number}"}
            own = [event("run_start", at=GAP * burst, tenant=rng.choice(["north", "south", None]), **run)]
            for _ in range(rng.randint(1, 4)):
                took = rng.choice([None, 1000.0, 999.9, 1000.1, rng.lognormvariate(7, 1), rng.lognormvariate(7, 1)])
                call = {"duration_ms": took, "model": rng.choice(["a-1", "a-2", "b"])}
                call["status"] = rng.choice(["ok", "error", None])
                own.append(event("llm_call", at=GAP * burst - rng.choice([0, 0, 0.5, 20, 60]), **call, **run))
            events += [replace(each, arrived=START + GAP * burst) for each in own]
    return events


def in_sql(store, project, measure, since, until):
    """Each tenant's value. `event_id` holds the time of arrival."""
    has_value = "1" if measure in ("count", "rate") else "value IS NOT NULL"
    rows = store.query(
        f"SELECT own, toFloat64({IN_SQL[measure][0]}) AS result FROM (SELECT *, duration_ms AS value, "
        "max(tenant) OVER (PARTITION BY run_id) AS own FROM events WHERE project = {project:String}) "
        f"WHERE type = 'llm_call' AND model LIKE 'a-%' AND own != '' AND {has_value} "
        f"AND toFloat64(ts) >= {since} AND toFloat64(splitByChar('/', event_id)[1]) <= {until} GROUP BY own",
        {"project": project},
    )
    return {row["own"]: row["result"] for row in rows}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("measure", IN_SQL)
def test_a_monitor_agrees_with_sql(store, measure, seed):
    project, limit = f"{measure}-{seed}", IN_SQL[measure][1]
    events = traffic(random.Random(project), project)
    store.insert_outputs(
        [replace(each, event_id=f"{each.arrived}/{n}", arrived=time.time()) for n, each in enumerate(events)]
    )
    rule = {"name": "m", "of": "llm_call", "measure": measure, "window": f"{WINDOW}s", "above": limit, "by": "tenant"}
    rule |= {"where": {"model": "a-*"}} | ({} if measure in ("count", "rate") else {"field": "duration_ms"})
    monitors, crossed = Monitors(restart=bool(seed), monitors=[rule]), 0
    for burst in range(BURSTS):
        now = GAP * burst + 3
        monitors.send([each for each in events if each.arrived == START + GAP * burst]).until(now)
        for tenant, value in in_sql(store, project, measure, START + now - WINDOW, START + now).items():
            crossed += value > limit
            assert value <= limit or f"monitor/m/{tenant}" in monitors.open
    assert crossed
    for finding in monitors.outputs:
        if not finding.resolved_at:
            since, until = (parse_time(finding.data[name]) for name in ("since", "until"))
            value = in_sql(store, project, measure, since, until - 1)[finding.data["tenant"]]
            assert value > limit
            assert finding.data["value"] == pytest.approx(value, rel=0.015 if measure[0] == "p" else 1e-9)
