"""The metrics are pinned: they are stored by position, and baselines outlive releases.

After a deliberate change, run with UPDATE_SNAPSHOT=1 and read the diff.
"""

import json
import os
from pathlib import Path

import pytest

from benchmarks.drift_quality import summarize
from headwater_processors.drift.measures import measure, route_shape
from headwater_schemas.drift import METRICS, SeriesName, series_name

HERE = Path(__file__).parent


def sample_metrics():
    """One run with a fan-out, a join, a revision, a retry and a failed tool call."""
    [run] = summarize([json.loads(line) for line in (HERE / "sample.jsonl").read_text().splitlines()])
    rows = measure(run, {"lead": ["left", "right", "spare"], "judge": ["writer"]}, route_shape(run))
    return {
        key: {
            metric.name: value and round(value, 6)
            for metric, value in zip(METRICS[key.partition("/")[0]], row, strict=True)
        }
        for key, row in sorted(rows.items())
    }


def test_every_metric_matches_the_snapshot():
    measured, path = sample_metrics(), HERE / "sample.metrics.json"
    if os.environ.get("UPDATE_SNAPSHOT"):
        path.write_text(json.dumps(measured, indent=1) + "\n")
    pinned = json.loads(path.read_text())
    assert measured == pinned
    assert [list(row) for row in measured.values()] == [list(row) for row in pinned.values()]


def test_the_sample_gives_every_metric_a_value():
    given = {
        (key.partition("/")[0], name) for key, row in sample_metrics().items() for name in row if row[name] is not None
    }
    assert given == {(kind, metric.name) for kind, metrics in METRICS.items() for metric in metrics}


def test_series_names_survive_odd_characters():
    name = SeriesName.parse(series_name("a/b%", "handoff/x%2Fy/z", "wait_ms"))
    assert (name.task_type, name.component, name.metric.name) == ("a/b%", "handoff/x%2Fy/z", "wait_ms")
    with pytest.raises(ValueError, match="not a series name"):
        SeriesName.parse("t/agent/writer/nothing")
