"""`compare` on releases that it must stop, from events to the command's output and the web page."""

import random
import time
from html import escape

import pytest
from markdown_it import MarkdownIt

from headwater_pipeline.cli.main import main
from headwater_pipeline.client.server import Server
from headwater_pipeline.queries.compare import compare_versions
from headwater_schemas.event import Event
from headwater_schemas.incident import Cause
from tests.support.pages import MARKUP, browse, incident, links_of, outputs_of, with_markup

RUNS, PACE = 110, 120
BEGAN = time.time() - 2 * RUNS * PACE - 300


def run(number, rng, version, coder=None, took=2.0, failed=False, **labels):
    """`triage` hands to `coder`, inside a turn of `lead`."""
    at, status = BEGAN + number * PACE, "error" if failed else "ok"
    own = {"project": "shop", "run_id": str(number)}

    def turn(agent, began, seconds, status, **fields):
        timed = {"ts": began + seconds, "agent": agent, "duration_ms": 1000 * seconds}
        call = {
            "output_tokens": round(200 * rng.lognormvariate(0, 0.2)),
            "cost_usd": 0.005 * rng.lognormvariate(0, 0.2),
        }
        return [
            Event(type="llm_call", status="ok", **timed, **own, **call | fields),
            Event(type="step", status=status, span_id=agent, parent_id="lead", **timed, **own),
        ]

    took *= rng.lognormvariate(0, 0.2)
    end = {"ts": at + 1.1 + took, "agent": "lead", "status": status}
    return [
        Event(ts=at, agent="lead", type="run_start", version=version, **own, **labels),
        *turn("triage", at, 1.0, "ok"),
        *turn("coder", at + 1, took, status, **coder or {}),
        Event(type="step", span_id="lead", duration_ms=1000 * (1.1 + took), **end, **own),
        Event(type="run_end", **end, **own),
    ]


def release(traits=lambda number: {}, *more):
    rng = random.Random(1)
    old = [event for number in range(RUNS) for event in run(number, rng, "v1", session_id=f"s{number // 2}")]
    new = [e for n in range(RUNS, 2 * RUNS) for e in run(n, rng, "v2", session_id=f"s{n // 2}", **traits(n - RUNS))]
    return sorted([*old, *new, *more], key=lambda event: event.ts)


def change(agent, before_run, after):
    ts = BEGAN + before_run * PACE - 10
    return Event(ts=ts, type="change", project="shop", agent=agent, what="config", after=after)


def coder_fails(number):
    return {"failed": number % 3 == 0}


@pytest.fixture
def gate(store, monkeypatch, capsys):
    """Stores the events, and gives the command, served in this process."""
    client = browse(store)
    monkeypatch.setattr(Server, "get", lambda self, path, params: client.get(path, params=given(params)).json())

    def given(params):
        return {name: value for name, value in params.items() if value}

    def load(events):
        store.insert_outputs(outputs_of(events, {}))
        return lambda *flags: (main(["compare", *flags]), capsys.readouterr().out)

    return load


@pytest.mark.parametrize("before_run", [None, RUNS // 2, RUNS])
def test_the_agent_that_fails_is_named_whatever_another_changed(store, gate, before_run):
    gate(release(coder_fails, *([change("triage", before_run, "log=debug")] if before_run else [])))
    [found] = compare_versions(store, "shop")
    assert (found.verdict, found.suspect) == ("regression", "coder")
    assert [each.component for each in found.changes] == ["triage"] * (before_run == RUNS)


def test_one_dear_and_slow_run_in_twelve_fails_the_strict_gate(store, gate):
    compare = gate(release(lambda number: {} if number % 12 else {"took": 60, "coder": {"cost_usd": 1.0}}))
    code, text = compare("--strict")
    assert (code, compare()[0]) == (1, 0)
    assert "but mean cost a run went from $0.01" in text
    [found] = compare_versions(store, "shop")
    worse = {each.metric for each in found.differences if each.verdict == "worse"}
    assert (found.suspect, worse) == ("coder", {"mean_cost_usd", "mean_wall_ms", "dear_runs", "slow_runs"})


def test_answers_that_are_cut_off_are_a_regression_and_their_speed_is_not_better(gate):
    cut = {"took": 0.8, "coder": {"reason": "length", "output_tokens": 80}}
    code, text = gate(release(lambda number: cut if number < 81 else {}))()
    assert code == 1
    assert text.startswith("Regression from v1 to v2: coder's runs flagged truncated went from 0% to 74%")
    assert "better" not in text


@pytest.mark.parametrize("about", ["run_id", "session_id"])
def test_scores_that_come_late_count_for_the_version_that_ran(store, gate, about):
    compare = gate(release())
    assert compare("--strict")[0] == 0
    scores = [
        Event(ts=time.time(), type="score", agent="-", project="shop", name="thumbs", score=float(liked), **subject)
        for number in range(0, 2 * RUNS, 2)
        for liked in [number % 20 < (18 if number < RUNS else 8)]
        for subject in [{about: str(number) if about == "run_id" else f"s{number // 2}"}]
    ]
    code, text = gate(scores)()
    assert code == 1
    assert "thumbs score went from 0.909 to 0.364" in text


def test_a_version_is_compared_in_the_environment_that_both_ran_in(store, gate):
    rng = random.Random(0)
    plan = [("v1", "prod", 2)] * 60 + [("v1", "staging", 9)] * 25 + [("v2", "staging", 9)] * 25
    compare = gate([e for n, (v, place, took) in enumerate(plan) for e in run(n, rng, v, took=took, environment=place)])
    code, text = compare("--strict")
    assert (code, "25 and 25, in staging" in text) == (0, True)
    assert compare("--environment", "prod")[1].startswith("Too few runs")


def test_the_report_and_the_page_link_to_the_agent_the_change_and_the_incident(store, gate, monkeypatch):
    monkeypatch.setenv("HEADWATER_PUBLIC_URL", "https://headwater.example/")
    compare = gate(release(coder_fails, change("coder", RUNS, "retries=0")))
    past = incident("past", ago=RUNS * PACE * 2, resolved_at=incident(ago=RUNS * PACE * 1.9).opened_at)
    store.insert_outputs([past, incident("now", ago=900, latest_cause=Cause("agent", "coder"))])
    code, text = compare("--markdown")
    paths = ["/agent?project=shop&name=coder", "/changes?project=shop", "/incidents/now"]
    assert (code, text.splitlines()[0]) == (1, "### Release check: failed")
    assert "| route: success rate | 100% | 66% |" in text
    assert all(f"(<https://headwater.example{path}>)" in text for path in paths)
    assert "/incidents/past" not in text
    client = browse(store)
    assert set(paths) <= set(links_of(client.get("/compare?project=shop").text))
    assert all(client.get(path).status_code == 200 for path in paths)


def test_names_stay_text_in_markdown(gate):
    events = with_markup(release(coder_fails, change("coder", RUNS, "| @team [x](https://evil.example)\n# big")))
    html = MarkdownIt("gfm-like", {"linkify": False}).render(gate(events)("--markdown")[1])
    assert escape(MARKUP, quote=False).replace('"', "&quot;").replace("#", "") in html.replace("#", "")
    assert ("<img" in html, "<h1" in html, "@team" in html, 'href="https://evil' in html) == (False,) * 4
    assert html.count("<td") == 6 * (html.count("<tr>") - 1)


def test_a_version_is_compared_with_an_earlier_one_of_its_own_service(store):
    rng = random.Random(1)
    releases = [
        ("shop-1", None),
        ("mail-1", "mail"),
        ("shop-2", "shop"),
        ("mail-2", "mail"),
        ("shop-3", "shop"),
        ("new-1", "new"),
    ]
    events = [
        event
        for place, (version, service) in enumerate(releases)
        for number in range(3 * place, 3 * place + 3)
        for event in run(number, rng, version, service=service)
    ]
    store.insert_outputs(outputs_of(events, {}))

    def pair(**options):
        [comparison] = compare_versions(store, "shop", pairing="previous", **options)
        return comparison.base, comparison.target

    assert pair(target="shop-3") == ("shop-2", "shop-3")
    assert pair(target="mail-2") == ("mail-1", "mail-2")
    assert pair(target="shop-2") == ("shop-1", "shop-2")
    assert pair(base="mail-1", target="shop-3") == ("mail-1", "shop-3")
