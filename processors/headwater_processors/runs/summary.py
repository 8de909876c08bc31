"""Completing the summary of a run."""

from msgspec.structs import asdict

from headwater_processors.findings import FindingBook
from headwater_processors.runs.figures import add_up
from headwater_processors.runs.folding import fold
from headwater_processors.runs.graph import draw
from headwater_processors.runs.judge import Judge
from headwater_processors.runs.labels import labels_of, name_failure
from headwater_processors.runs.state import NOT_OF_A_RUN, Draft, Run, begin_run
from headwater_schemas.event import LABELS, Event
from headwater_schemas.rules import parse_rules
from headwater_schemas.run import HandoffFigures, OpenRun, RunSummary, Turn


def announce(run: Run, now: float) -> OpenRun:
    summary = run.summary
    return OpenRun(
        project=summary.project,
        run_id=summary.run_id,
        arrived=now,
        listed_at=summary.listed_at,
        started_at=summary.started_at,
        ended_at=summary.ended_at,
        agent=summary.agent,
        flags=list(summary.flags),
        **dict(zip(LABELS, labels_of(summary))),  # noqa: B905 - mypyc knows `zip` only without the keyword
    )


def summarize(run: Run) -> RunSummary:
    """This uses up the run: the summary is built in place."""
    return published(complete(run))


def published(draft: Draft) -> RunSummary:
    """The same, but its JSON has every field, which a table needs."""
    return RunSummary(**asdict(draft))


def complete(run: Run) -> Draft:
    summary, agents = run.summary, run.summary.agents
    if run.end:
        summary.ended_at = max(run.end.ts, summary.started_at)
    if stretches := [turn for turn in run.stretches if turn.agent in agents and not agents[turn.agent].turns]:
        summary.graph += stretches
        run.parents = run.parents or {}
    if summary.graph:
        draw(summary, run.parents, run.handoffs)
    add_up(summary)
    if run.parents is not None:
        for turn in summary.graph:
            if turn.nested_ms and (figures := agents.get(turn.agent)) and figures.latency_ms:
                figures.latency_ms = max(0.0, figures.latency_ms - turn.nested_ms)
    for receiver, waits in run.awaited.items():
        for wait in waits:
            run.handoffs[f"{wait.name}\0{receiver}"].unanswered += 1
    summary.handoffs = list(run.handoffs.values()) or (_infer_handoffs(summary) if len(agents) > 1 else [])
    unhandled = run.failed_tools or run.failed_verification
    summary.recovered = summary.troubled and summary.outcome == "ok" and not unhandled
    if summary.outcome in ("error", "abandoned"):
        name_failure(run)
    return summary


def summarize_events(run_id: str, events: list[Event]) -> RunSummary:
    """The figures so far of a run that is still open, from its events in order of `ts`. It gives no verdicts."""
    run, judge = begin_run(run_id, events[0]), Judge(FindingBook(), parse_rules({}))
    if own := [event for event in events if event.type not in NOT_OF_A_RUN]:
        fold(run, own, judge)
    run.summary.codes = []
    return summarize(run)


def _infer_handoffs(summary: RunSummary) -> list[HandoffFigures]:
    """A turn that follows another agent's, or opens the work inside it, was handed to."""
    found: dict[tuple[str, str], HandoffFigures] = {}
    for turn in summary.graph:
        # The turns inside an orchestrator's turn each get their work from it, not from one another.
        for index in turn.after if turn.parent is None else (turn.parent,):
            sender = summary.graph[index]
            if sender.agent != turn.agent:
                pair = sender.agent, turn.agent
                if pair not in found:
                    found[pair] = HandoffFigures(sender=sender.agent, receiver=turn.agent, count=0, inferred=True)
                _add_inferred(summary, found[pair], sender, turn)
    return list(found.values())


def _add_inferred(summary: RunSummary, handoff: HandoffFigures, sender: Turn, receiver: Turn) -> None:
    handoff.count += 1
    if receiver.parent is not None:
        return
    handoff.wait_ms = (handoff.wait_ms or 0.0) + max(0.0, receiver.started_at - sender.ended_at) * 1000
    figures = summary.agents.get(sender.agent)
    if figures and figures.output_tokens is not None:
        per_turn = figures.output_tokens // (figures.turns or summary.route.count(sender.agent))
        handoff.payload_tokens = min((handoff.payload_tokens or 0) + per_turn, figures.output_tokens)
