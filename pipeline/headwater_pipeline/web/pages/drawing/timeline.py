"""A run as bars on a time axis, and its events as lines of text."""

from collections import defaultdict
from typing import NamedTuple

from headwater_pipeline.queries.runs import RunDetail
from headwater_pipeline.queries.transcripts import TEXTS
from headwater_pipeline.web.pages.drawing.words import label, value_text
from headwater_schemas.event import FIELDS_BY_TYPE, Event
from headwater_schemas.run import Turn

MAX_TURNS = 150
# The turns share this many bars for their calls, but each gets a few.
_CALL_BARS, _LEAST_CALL_BARS = 120, 3
_MAX_TEXT = 600
_ALWAYS = ("flags", "status", "duration_ms", "error_class", "detail")


class Bar(NamedTuple):
    # `turn` or `call`.
    kind: str
    name: str
    depth: int
    # In percent of the run.
    left: float
    width: float
    ms: float | None
    failed: bool = False
    critical: bool = False


class Timeline(NamedTuple):
    bars: list[Bar]
    span_ms: float
    left_out: int


class Line(NamedTuple):
    offset_ms: float
    event: Event
    tone: str
    facts: list[tuple[str, str]]


def draw_timeline(detail: RunDetail) -> Timeline:
    """Each turn, with the model and tool calls that were made in it. What does not fit is left out, failures last."""
    run = detail.summary
    calls, critical = _calls_by_turn(run.graph, detail.events), set(run.critical_path)
    troubled = [turn.failed or any(map(_has_failed, calls[index])) for index, turn in enumerate(run.graph)]
    drawn = _keeping_failures(troubled, MAX_TURNS)
    turns = [run.graph[index] for index in drawn]
    start = min([run.started_at, *(turn.started_at for turn in turns)])
    span = max([run.ended_at, start + 0.001, *(turn.ended_at for turn in turns)]) - start

    def place(began: float, ended: float) -> tuple[float, float]:
        left, right = (min(100, max(0, (at - start) / span * 100)) for at in (began, ended))
        return round(left, 2), round(right - left, 2)

    def call_bar(call: Event, depth: int) -> Bar:
        spot = place(call.ts - (call.duration_ms or 0) / 1000, call.ts)
        return Bar(
            "call", call.tool or call.model or label(call.type), depth, *spot, call.duration_ms, _has_failed(call)
        )

    bars: list[Bar] = []
    depths: dict[int | None, int] = {}
    left_out, room = len(run.graph) - len(turns), max(_LEAST_CALL_BARS, _CALL_BARS // max(1, len(turns)))
    for index, turn in zip(drawn, turns, strict=True):
        depth = depths[index] = min(6, depths.get(turn.parent, -1) + 1)
        took = (turn.ended_at - turn.started_at) * 1000
        spot = place(turn.started_at, turn.ended_at)
        bars.append(Bar("turn", turn.agent, depth, *spot, took, turn.failed, index in critical))
        left_out += max(0, len(calls[index]) - room)
        kept = _keeping_failures(list(map(_has_failed, calls[index])), room)
        bars += [call_bar(calls[index][at], depth + 1) for at in kept]
    # A very long run's graph lacks its later turns.
    bars += [call_bar(call, 0) for call in calls[None] if _has_failed(call)][-_LEAST_CALL_BARS:]
    return Timeline(bars, span * 1000, left_out)


def _has_failed(call: Event) -> bool:
    return call.status == "error"


def _keeping_failures(failed: list[bool], room: int) -> list[int]:
    """Which places to draw: the last failures in up to half the room, and otherwise the first."""
    last = [index for index, has_failed in enumerate(failed) if has_failed][-(room // 2) :]
    return sorted(list(dict.fromkeys([*last, *range(len(failed))]))[:room])


def without_ticks(events: list[Event]) -> list[Event]:
    """Token counts and samples would bury the rest."""
    return [event for event in events if event.type not in ("tokens", "sample")] or events


def describe_event(event: Event, started_at: float) -> Line:
    fields = {label(name): getattr(event, name) for name in (*FIELDS_BY_TYPE.get(event.type, ()), *_ALWAYS)}
    # An earlier release stored these fields among the unknown ones.
    extra = {
        name: text
        for name, text in (event.extra or {}).items()
        if name not in TEXTS and fields.get(label(name)) is None
    }
    if event.tasks:
        steps = [
            task.id + (f" (after {', '.join(task.depends_on)})" if task.depends_on else "") for task in event.tasks
        ]
        fields["tasks"] = "; ".join(steps)
    facts = [(name, value_text(value)) for name, value in (fields | extra).items() if value is not None]
    bad = event.status == "error" or event.result == "fail" or "denied" in (event.decision, event.permission)
    return Line(
        max(0, event.ts - started_at) * 1000,
        event,
        "alert" if bad or event.type in ("failed", "error") else "plain",
        [(name, text if len(text) <= _MAX_TEXT else f"{text[:_MAX_TEXT]}…") for name, text in facts],
    )


def _calls_by_turn(turns: list[Turn], events: list[Event]) -> defaultdict[int | None, list[Event]]:
    """A call belongs to the turn that it names, or else to the last one that its agent had begun."""
    by_span = {turn.span_id: index for index, turn in enumerate(turns) if turn.span_id}
    by_agent: defaultdict[str, list[int]] = defaultdict(list)
    for index, turn in enumerate(turns):
        by_agent[turn.agent].append(index)
    calls: defaultdict[int | None, list[Event]] = defaultdict(list)
    for event in events:
        if event.type in ("llm_call", "tool_call"):
            begun = (index for index in reversed(by_agent[event.agent]) if turns[index].started_at <= event.ts)
            calls[by_span[event.parent_id] if event.parent_id in by_span else next(begun, None)].append(event)
    return calls
