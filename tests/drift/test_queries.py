import pytest

from headwater_pipeline.queries import drift
from headwater_pipeline.queries.errors import BadQuery, NotFound
from headwater_schemas.drift import METRICS, DriftPoints
from headwater_schemas.event import Event
from tests.support.drift import EPOCH, Chain, Detector

SERIES = "-/agent/writer/output_tokens"


@pytest.fixture
def runs(store):
    chain, detector = Chain(), Detector()
    runs = chain.runs(60, version="v1") + chain.runs(40, version="v2", prompt="p2", tokens=3)
    detector.feed(runs)
    event = Event(ts=EPOCH, arrived=EPOCH, event_id="e", type="run_start", agent="writer", project="p")
    for _ in range(2):
        store.insert_outputs([event, *detector.outputs])
    return runs


def test_a_chart_has_what_the_detector_saw_once_with_its_band_and_markers(store, runs):
    chart = drift.get_series(store, "p", SERIES)
    assert [point["value"] for point in chart["points"]] == [run.agents["writer"].output_tokens for run in runs]
    assert chart["bands"][0]["center"] is None
    assert chart["bands"][-1]["low"] < 400 < chart["bands"][-1]["high"] < 700
    assert [each["version"] for each in chart["versions"]] == ["v1", "v2"]
    assert [(each["component"], each["after"]) for each in chart["changes"]] == [("writer", "p2")]
    [finding] = drift.list_drift(store, "p")
    listed = {each["series"] for each in drift.list_series(store, "p")}
    assert {signal["series"] for signal in finding.data["signals"]} <= listed


def test_a_long_range_is_merged_and_says_when_it_is_cut(store, runs, monkeypatch):
    chart = drift.get_series(store, "p", SERIES, since=runs[50].started_at, points=10)
    assert [point["runs"] for point in chart["points"]] == [5] * 10
    assert (chart["bands"][0]["at"], chart["truncated"]) == (chart["points"][0]["at"], False)
    monkeypatch.setattr(drift, "MAX_RUNS", 20)
    assert drift.get_series(store, "p", SERIES, points=10)["truncated"]


def test_unknown_names_are_errors(store, runs):
    with pytest.raises(NotFound):
        drift.get_series(store, "p", "-/agent/nobody/output_tokens")
    with pytest.raises(BadQuery):
        drift.get_series(store, "p", "output_tokens")
    with pytest.raises(NotFound):
        drift.list_drift(store, "q")


def test_the_sql_view_names_every_metric_in_its_place(store):
    figures = {f"{kind}/a" if kind != "route" else kind: list(range(len(each))) for kind, each in METRICS.items()}
    row = DriftPoints(project="p", task_type="", run_id="r", version="", ended_at=EPOCH, arrived=EPOCH, figures=figures)
    store.insert_outputs([row])
    named = {
        (row["component"].partition("/")[0], row["value"], row["metric"])
        for row in store.query("SELECT * FROM drift_series")
    }
    assert named == {(kind, place, metric.name) for kind in METRICS for place, metric in enumerate(METRICS[kind])}
