"""An evaluation, for a person and for a program."""

import shutil
import textwrap
from typing import Any

from headwater_pipeline.checking.state import key_prefix
from headwater_pipeline.terminal import plain
from headwater_processors.liveness import Evaluation
from headwater_processors.liveness.verdicts import iso_seconds
from headwater_schemas.plurals import counted

_STYLES = {"alert": "1;31", "warn": "1;33", "info": "1;36", "healthy": "1;32", "key": "1"}
_FINDING_FIELDS = (
    "id", "key", "code", "severity", "project", "agent", "capability", "run_id",
    "opened_at", "resolved_at", "detail", "data",
)  # fmt: skip
_INDENT = " " * 7
_WIDEST = 110


def as_json(evaluation: Evaluation) -> dict[str, Any]:
    return {
        "healthy": evaluation.healthy,
        "now": iso_seconds(evaluation.now),
        "summary": evaluation.summary,
        "findings": [{name: getattr(finding, name) for name in _FINDING_FIELDS} for finding in evaluation.findings],
    }


def as_text(evaluation: Evaluation, *, colour: bool) -> str:
    def paint(style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if colour else text

    verdict = paint("healthy", "HEALTHY") if evaluation.healthy else paint("alert", "ALERT")
    lines = [
        f"{verdict}  {counted(evaluation.summary['alerts'], 'alert')} from {counted(evaluation.checks, 'check')}, "
        f"{counted(evaluation.events, 'event')}, at {iso_seconds(evaluation.now)}"
    ]
    width = max(40, min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST))
    wrapper = textwrap.TextWrapper(width, _INDENT, _INDENT, break_long_words=False, break_on_hyphens=False)
    for finding in evaluation.findings:
        label = paint(finding.severity, finding.severity.upper().ljust(len(_INDENT)))
        lines += ["", label + paint("key", plain(key_prefix(finding.project) + finding.key))]
        lines += wrapper.wrap(plain(finding.detail))
    return "\n".join(lines)
