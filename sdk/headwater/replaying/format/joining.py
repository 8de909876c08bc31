"""Put a recording together from what its processes sent, in any order, and notice what is missing.

Each process's share is a segment of entries numbered from 0: a `start`, decisions and handoffs, and an `end` from the
process that owns the run. An entry travels as one or more `recording` events.
"""

import bisect
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from headwater.replaying.format.errors import RecordingError
from headwater.replaying.format.recordings import FORMAT, VERSION, Recording, check_version

Entry = dict[str, Any]


def join_events(run_id: str, events: Iterable[Mapping[str, Any]]) -> Recording:
    """Repeats are harmless, and losses are listed in `gaps`. Raises RecordingError for a newer or damaged one."""
    source = f"the recording of run {run_id!r:.100}"
    parts: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for event in events:
        parts[event["id"], event["total"]][event["count"]] = event.get("detail") or ""
    whole = [found for (_, total), found in parts.items() if len(found) == total]
    try:
        entries = [json.loads("".join(found[index] for index in range(len(found)))) for found in whole]
        for entry in entries:
            check_version(entry["version"], source)
        recording = join_entries(run_id, entries)
    except RecordingError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, OSError, RecursionError) as error:
        raise RecordingError(f"{source} is damaged: {type(error).__name__}: {error}") from None
    if len(whole) < len(parts):
        recording.gaps.insert(0, f"parts of {len(parts) - len(whole)} of its entries are missing")
    return recording


def join_entries(run_id: str, entries: list[Entry]) -> Recording:
    entries = sorted(entries, key=lambda entry: (entry["segment"], entry["sequence"]))
    of_type = defaultdict(list)
    for entry in entries:
        of_type[entry["type"]].append(entry)
    starts = sorted(of_type["start"], key=lambda start: (start["is_guest"], start["at"]))
    # A retry is sent under the id of the attempt that failed, and takes its place.
    made = sorted({entry["id"]: entry for entry in of_type["decision"]}.values(), key=lambda entry: entry["at"])
    began = min((entry["at"] for entry in (*starts, *made)), default=0)
    facts = dict(starts[0]["facts"]) if starts else {}
    for end in of_type["end"]:
        is_first = not starts or end["segment"] == starts[0]["segment"]
        facts |= end["facts"] if is_first else {"error": end["facts"]["error"]}
    times = [entry["at"] for entry in made]
    document = {
        **facts,
        "format": FORMAT,
        "version": VERSION,
        "run_id": run_id,
        "recorded_at": datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds"),
        "redacted": all(entry["redacted"] for entry in entries),
        "gaps": _gaps(entries, of_type["end"]),
        "decisions": _numbered(made, [start["segment"] for start in starts], began),
        "handoffs": [
            {**entry, "after": bisect.bisect(times, entry["at"])}
            for entry in sorted(of_type["handoff"], key=lambda entry: entry["at"])
        ],
    }
    return Recording.from_dict(document, f"the recording of run {run_id!r:.100}")


def _numbered(made: list[Entry], segments: list[str], began: float) -> list[dict[str, Any]]:
    processes = {segment: number for number, segment in enumerate(segments, 1)}
    numbers: dict[str, int] = {}
    decisions = []
    for number, entry in enumerate(made, 1):
        place = {
            "number": number,
            "parent": next((numbers[span] for span in entry["inside"] if span in numbers), None),
            "process": processes.setdefault(entry["segment"], len(processes) + 1),
            "started_ms": round((entry["at"] - began) * 1000, 1),
        }
        decisions.append({**entry["decision"], **place})
        numbers[entry["id"]] = number
    return decisions


def _gaps(entries: list[Entry], ends: list[Entry]) -> list[str]:
    last = {entry["segment"]: entry["sequence"] for entry in entries}
    missing = sum(sequence + 1 for sequence in last.values()) - len(entries)
    gaps = {
        f"{missing} of its entries are missing": missing > 0,
        "its end has not arrived, so the run is still going or was killed": not ends,
        "it reached the limit on a recording's size": any(end["is_full"] for end in ends),
    }
    return [gap for gap, is_there in gaps.items() if is_there]
