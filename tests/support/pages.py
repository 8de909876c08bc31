"""The demo's history as stored rows, and the server's routes in this process."""

import re
import time
from html import unescape

from msgspec.structs import replace
from starlette.testclient import TestClient

from headwater_pipeline.analysis import analyze
from headwater_pipeline.demo import RULES
from headwater_pipeline.web.app import create_app
from headwater_pipeline.web.guard import Access
from headwater_pipeline.web.services import Services
from headwater_schemas.incident import Cause, Entry, Evidence, Hurt, Incident, Reading
from headwater_schemas.rules import parse_rules
from headwater_schemas.times import iso

MARKUP = '<img src=x onerror="window.pwned=1">{{7*7}}/../?#%2F&\'</script>'
TABS = ("/", "/incidents", "/findings", "/runs", "/live", "/explore", "/trends", "/compare", "/changes", "/rejected")


def outputs_of(events, rules=RULES):
    """Everything that the pipeline would store for these events, ready for `Store.insert_outputs`."""
    records = []
    findings = analyze(events, parse_rules(rules), on_record=records.append).findings
    return [*stored(events), *records, *findings]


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
    texts = ("capability", "goal", "reason", "detail", "key", "evidence", "before", "after")
    return [
        replace(event, **{name: value + MARKUP for name in (*names, *texts) if (value := getattr(event, name))})
        for event in events
    ]


def links_of(html):
    """The page's links into the server."""
    return [unescape(found) for found in re.findall(r'href="(/[^"]*)"', html)]
