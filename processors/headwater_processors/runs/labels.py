"""What a run takes from any of its events: its labels, its flags, and where it failed."""

from operator import attrgetter
from typing import Final

from headwater_processors.runs.state import Failure, Run, clip
from headwater_schemas.event import LABELS, Event
from headwater_schemas.run import AgentFigures, RunSummary

MAX_FLAGS: Final = 20
_MAX_ERROR: Final = 300
_IN_FINDINGS: Final = ("task_type", "service", "environment", "tenant", "version")

labels_of: Final = attrgetter(*LABELS)


def add_labels(summary: RunSummary, labels: tuple[str | None, ...]) -> None:
    """The first value that is given stands."""
    for name, value in zip(LABELS, labels):  # noqa: B905 - mypyc knows `zip` only without the keyword
        if value is not None and getattr(summary, name) is None:
            setattr(summary, name, value)


def finding_labels(summary: RunSummary) -> dict[str, str]:
    """What a finding about the run says of it in `data`."""
    return {name: value for name in _IN_FINDINGS if (value := getattr(summary, name))}


def add_flag(summary: RunSummary, figures: AgentFigures, flag: str) -> None:
    if flag not in summary.flags:
        if len(summary.flags) >= MAX_FLAGS:
            return
        summary.flags.append(flag)
    counts = figures.flags = figures.flags or {}
    counts[flag] = counts.get(flag, 0) + 1


def note_fault(run: Run, event: Event) -> None:
    """For a call or turn that failed. A turn fails because of what failed inside it, so that is kept."""
    if event.type != "step":
        run.fault = Failure(event.ts, event.agent, error_text(event), event.tool if event.type == "tool_call" else None)
    elif run.fault is None:
        run.fault = Failure(event.ts, event.agent, error_text(event))
    elif run.fault.what is None:
        run.fault.what = error_text(event)


def note_progress(run: Run, fault: Failure, event: Event) -> None:
    """For a call or turn that went well. An agent that went on working was not brought down by its fault."""
    # A turn is often closed as ok around the call that ended the run.
    began = event.ts - (event.duration_ms or 0.0) / 1000.0
    if event.agent == fault.agent and event.type != "step" and began >= fault.ts - 0.001:
        run.fault = None


def name_failure(run: Run) -> None:
    """For a run that failed or was abandoned."""
    summary, fault = run.summary, run.fault
    if summary.outcome == "abandoned":
        summary.failed_agent, summary.error = stopped_at(run), summary.reason
        return
    given = (run.end.error if run.end else None) or summary.reason
    if fault is None and given is None and run.failed_tools:
        # The run gives no reason of its own, and a tool never worked again.
        fault = list(run.failed_tools.values())[-1]
    if fault:
        summary.failed_agent, summary.failed_tool, summary.error = fault.agent, fault.tool, fault.what or given
    else:
        summary.failed_agent, summary.error = run.end.agent if run.end else run.last_agent, given


def stopped_at(run: Run) -> str:
    return next(iter(run.awaited), run.last_agent or run.summary.agent)


def error_text(event: Event) -> str | None:
    """Its class and its detail, unless one says both."""
    kind, detail = event.error_class, event.detail
    text = f"{kind}: {detail}" if kind and detail and kind not in detail else detail or kind
    return text and clip(text, _MAX_ERROR)
