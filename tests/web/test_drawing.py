import random
from itertools import combinations

import pytest

from headwater_pipeline.web.pages.drawing.charts import time_chart
from headwater_pipeline.web.pages.drawing.graphs import MAX_NODES, draw_graph
from headwater_pipeline.web.pages.drawing.words import UNKNOWN, amount, prose
from headwater_schemas.times import iso

START = 1.8e9


def series(values, unit="count", step=60):
    return {"unit": unit, "points": [{"at": iso(START + n * step), "value": value} for n, value in enumerate(values)]}


def test_any_values_stay_inside_the_chart():
    rng = random.Random(1)
    for _ in range(300):
        scale = rng.choice([0, 1e-13, 1e-6, 1, 1e15])
        values = [scale * rng.choice([1, rng.uniform(-1, 1), rng.paretovariate(1)]) for _ in range(rng.randint(1, 80))]
        drawn = series(values, rng.choice(["ms", "usd", "share", "score"]), rng.choice([0, 0.001, 60, 1e7]))
        chart = time_chart(drawn, rng.choice([None, iso(START + 600)]))
        assert all(0 <= dot.x <= 100 and chart.top <= dot.y <= chart.bottom for dot in chart.dots)
        assert 2 <= len(chart.levels) <= 7
        assert len(chart.times) <= 6


def test_merged_runs_show_no_harm_before_the_onset():
    chart = time_chart(series([0] * 203 + [1] * 197, "share"), iso(START + 203 * 60))
    assert len(chart.dots) < 50
    assert {(dot.tone, dot.y) for dot in chart.dots} == {("info", chart.bottom), ("alert", chart.top)}


def test_no_two_agents_of_any_graph_overlap():
    rng = random.Random(2)
    for _ in range(60):
        names = [f"agent {n}" for n in range(rng.randint(2, 60))]
        edges = [tuple(rng.sample(names, 2)) for _ in range(rng.randint(1, 90))]
        root = edges[-1][1]
        for drawing in draw_graph(edges, {root: ("alert", "root cause")}, {}):
            width, height = drawing.node_size
            assert root in [node.name for node in drawing.nodes]
            assert len(drawing.nodes) <= MAX_NODES
            assert all(abs(a.x - b.x) >= width or abs(a.y - b.y) >= height for a, b in combinations(drawing.nodes, 2))


def test_a_cycle_keeps_the_order_of_the_work():
    edges = [("critic", "writer"), ("writer", "critic"), ("planner", "writer")]
    across = draw_graph(edges, {}, {})[0]
    assert [node.name for node in sorted(across.nodes, key=lambda node: node.x)] == ["planner", "writer", "critic"]
    assert len(across.links) == 3


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (None, "usd", UNKNOWN),
        (0, "usd", "$0"),
        (0.0314, "usd", "$0.0314"),
        (2e-8, "usd", "$0.00000002"),
        (1234.5, "usd", "$1,234.50"),
        (300_000, "ms", "5m"),
    ],
)
def test_amounts(value, unit, text):
    assert amount(value, unit) == text


def test_text_that_only_looks_like_a_time_is_left_alone():
    assert prose("2001-02-03T04:05:06.789Z, 2001-99-03T04:05:06Z") == "3 Feb 2001 04:05:06 UTC, 2001-99-03T04:05:06Z"
