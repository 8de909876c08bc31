"""`memory_drift`: a read of something older than the run has written, of something deleted, or of something stale."""

from typing import Any

from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Run, clip, digest, remember
from headwater_schemas.durations import format_duration
from headwater_schemas.event import Event

MAX_KEYS = 5000
_DELETED = -1


def on_memory(run: Run, event: Event, judge: Judge) -> None:
    if event.relevant is not None and event.op in ("read", None):
        run.summary.memory_reads_rated += 1
        run.summary.memory_reads_relevant += event.relevant
    # A failed write changed nothing, and a failed read gave the agent nothing to go by.
    if event.status == "error" or event.op is None:
        return
    if event.op == "read":
        _check_read(run, event, judge)
    elif event.key:
        if run.memory is None:
            run.memory = {}
        key = digest(event.key)
        known = [each for each in (run.memory.get(key), event.revision) if each is not None and each != _DELETED]
        remember(run.memory, key, _DELETED if event.op == "delete" else max(known, default=None), MAX_KEYS)


def _check_read(run: Run, event: Event, judge: Judge) -> None:
    written = run.memory.get(digest(event.key)) if run.memory and event.key else None
    name = clip(event.key or "an entry")
    oldest = judge.rules(run, event.agent).max_memory_age
    data: dict[str, Any]
    if written == _DELETED:
        what, data = f"{name} after it was deleted", {"kind": "deleted"}
    elif written is not None and event.revision is not None and event.revision < written:
        what = f"revision {event.revision} of {name} after revision {written} was written"
        data = {"kind": "old_revision", "read": event.revision, "written": written}
    elif oldest is not None and event.age_s is not None and event.age_s > oldest:
        what = f"{name} at an age of {format_duration(event.age_s)}, over the limit of {format_duration(oldest)}"
        data = {"kind": "too_old", "age_s": event.age_s, "limit_s": float(oldest)}
    else:
        if event.key:
            judge.clear(run, "memory_drift", name, "The key was read again, and was current.")
        return
    data["key"] = event.key and name
    judge.report(run, "memory_drift", name, event.agent, f"{event.agent} read {what}.", data)
