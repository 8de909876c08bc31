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


def current_detail(finding: Finding) -> str:
    """Its `detail`. A stall's was written when it opened or escalated, so an open one's length is brought up to now."""
    data = finding.data
    if finding.code != "stall" or finding.resolved_at or finding.historic or not {"since", "silent_s"} <= data.keys():
        return finding.detail
    so_far = max(data["silent_s"], time.time() - parse_time(data["since"]))
    return finding.detail.replace(f" for {format_duration(data['silent_s'])} ", f" for {format_duration(so_far)} ", 1)


def next_checks(finding: Finding) -> list[str]:
    return list(finding.data.get("next_checks") or code_of(finding.code).checks)
