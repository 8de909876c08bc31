"""What to call a finding, and what to check first."""

import time

from headwater_schemas.catalogue import code_of
from headwater_schemas.durations import format_duration
from headwater_schemas.finding import Finding
from headwater_schemas.times import parse_time


def headline(finding: Finding) -> tuple[str, str]:
    """The component at fault, which may be empty, and what is wrong with it."""
    words = code_of(finding.code).title
    root = finding.data.get("root")
    if root == "route" and not finding.agent:
        return "", "Runs have drifted"
    component = root.replace("->", " → ") if isinstance(root, str) and root != finding.agent else finding.agent
    if words[0].isupper():
        return "", words
    return (component, words) if component else ("", f"The project {words}")


def silence(stall: Finding) -> float:
    """How long a stall has lasted. Its `silent_s` was written when it opened or escalated."""
    written: float = stall.data["silent_s"]
    if stall.resolved_at or stall.historic or "since" not in stall.data:
        return written
    return max(written, time.time() - parse_time(stall.data["since"]))


def current_detail(finding: Finding) -> str:
    """Its `detail`, with an open stall's length brought up to now."""
    if finding.code != "stall" or "silent_s" not in finding.data:
        return finding.detail
    then, now = format_duration(finding.data["silent_s"]), format_duration(silence(finding))
    return finding.detail.replace(f" for {then} ", f" for {now} ", 1)


def next_checks(finding: Finding) -> list[str]:
    return list(finding.data.get("next_checks") or code_of(finding.code).checks)
