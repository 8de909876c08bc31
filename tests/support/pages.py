"""The demo's history as stored rows, and the server's routes in this process."""

import json
import re
import time
from html import unescape

from msgspec.structs import replace
from starlette.testclient import TestClient

from headwater_pipeline.analysis import analyze
from headwater_pipeline.demo import RULES
from headwater_pipeline.queries.transcripts import TEXTS
from headwater_pipeline.web.app import create_app
from headwater_pipeline.web.guard import Access
from headwater_pipeline.web.services import Services
from headwater_schemas.event import Event
from headwater_schemas.incident import Cause, Entry, Evidence, Hurt, Incident, Reading
from headwater_schemas.rules import parse_rules
from headwater_schemas.times import iso

MARKUP = '<img src=x onerror="window.pwned=1">{{7*7}}/../?#%2F&\'</script>'
TABS = (
    "/",
    "/incidents",
    "/findings",
    "/runs",
    "/costs",
    "/live",
    "/explore",
    "/trends",
    "/compare",
    "/changes",
    "/rejected",
)


def outputs_of(events, rules=RULES):
    """Everything that the pipeline would store for these events, ready for `Store.insert_outputs`."""
    records = []
    report = analyze(events, parse_rules(rules), on_record=records.append)
    return [*stored(events), *records, *report.findings, *report.incidents]


def chat(session, user, turns, began, **labels):
    """A conversation's events with content on, a run for each question and answer. Only `run_start` has the labels."""
    events, messages = [], [{"role": "system", "content": "You answer for a shop."}]
    for number, (question, answer, *flags) in enumerate(turns):
        messages.append({"role": "user", "content": question})
        run, at = {"project": "shop", "agent": "clerk", "run_id": f"{session}-{number}"}, began + 10 * number
        call = {
            "model": "m",
            "cost_usd": 0.5,
            "prompt_text": json.dumps({"messages": messages}),
            "flags": flags or None,
        }
        events += [
            Event(ts=at, type="run_start", session_id=session, user_id=user, **run, **labels),
            Event(ts=at + 1, type="llm_call", response_text=answer, **run, **call),
            Event(ts=at + 2, type="run_end", status="ok", **run),
        ]
        messages.append({"role": "assistant", "content": answer})
    return events


def incident(id="outage", ago=300, **fields):
    """A provider's outage that opened `ago` seconds back."""
    opened, cause = iso(time.time() - ago), Cause("provider", "openai")
    text = "openai is failing. 94% of calls since 09:47 (usually 0.1%): HTTP 529 overloaded_error. anthropic is well."
    failed = {"kind": "provider", "what": "failed calls", "unit": "share"}
    evidence = Evidence(
        since=opened,
        readings=[
            Reading(name="openai", value=0.94, usual=0.001, **failed),
            Reading(name="anthropic", value=0, is_well=True, **failed),
        ],
        hurt=Hurt(runs=31, users=28, services=["support"], agents=["writer"], tenants=["acme"]),
        error="HTTP 529 overloaded_error",
        example_runs=["run-1"],
        next_checks=["Look at the provider's status page."],
    )
    usual = {"key": id, "code": "failing", "severity": "alert", "project": "shop", "title": "openai is failing"}
    usual |= {"cause": cause, "latest_cause": cause, "text": text, "latest_text": text, "evidence": evidence}
    usual |= {"opened_at": opened, "updated_at": opened, "history": [Entry(opened, "opened")]}
    return Incident(id=id, **usual | fields)


class Inbox:
    """Keeps the events that routes send to the pipeline."""

    def __init__(self, problem=None):
        self.sent, self.problem = [], lambda: problem

    async def events(self, events, rejected=()):
        self.sent += events

    async def settle(self):
        pass


def stored(events):
    """The events as admission stamps them."""
    for index, event in enumerate(events):
        event.arrived, event.event_id = event.ts, event.event_id or f"event-{index}"
    return events


def browse(store, inbox=None, **access):
    app = create_app(Services(store, inbox or Inbox()), Access(**access))
    return TestClient(app, base_url="http://127.0.0.1")


def with_markup(events):
    """The same events, with markup in every name and text that a user chooses."""
    names = ("project", "agent", "to_agent", "run_id", "task_type", "version", "tool", "model", "prompt_version")
    names += ("provider", "service", "environment", "session_id", "user_id", "tenant", "app_run_id", "name", "source")
    texts = ("capability", "goal", "reason", "detail", "key", "evidence", "before", "after", *TEXTS)
    return [
        replace(event, **{name: value + MARKUP for name in (*names, *texts) if (value := getattr(event, name))})
        for event in events
    ]


def links_of(html):
    """The page's links into the server."""
    return [unescape(found) for found in re.findall(r'href="(/[^"]*)"', html)]
