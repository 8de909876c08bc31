"""The demo's history as stored rows, and the server's routes in this process."""

import re
from html import unescape

from msgspec.structs import replace
from starlette.testclient import TestClient

from headwater_pipeline.analysis import analyze
from headwater_pipeline.demo import RULES
from headwater_pipeline.web.app import create_app
from headwater_pipeline.web.guard import Access
from headwater_pipeline.web.services import Services
from headwater_schemas.rules import parse_rules

MARKUP = '<img src=x onerror="window.pwned=1">{{7*7}}/../?#%2F&\'</script>'
TABS = ("/", "/findings", "/runs", "/live", "/explore", "/trends", "/compare", "/changes", "/rejected")


def outputs_of(events, rules=RULES):
    """Everything that the pipeline would store for these events, ready for `Store.insert_outputs`."""
    records = []
    findings = analyze(events, parse_rules(rules), on_record=records.append).findings
    for index, event in enumerate(events):
        event.arrived, event.event_id = event.ts, event.event_id or f"event-{index}"
    return [*events, *records, *findings]


class Inbox:
    """Keeps the events that routes send to the pipeline."""

    def __init__(self, problem=None):
        self.sent, self.problem = [], lambda: problem

    async def events(self, events, rejected=()):
        self.sent += events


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
