"""Findings and progress for a terminal."""

import sys
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from headwater_pipeline.terminal import plain
from headwater_schemas.decoding import BadInput
from headwater_schemas.finding import Finding
from headwater_schemas.plurals import counted

SEVERITY_STYLES = {"alert": "bold red", "warn": "bold yellow", "info": "cyan"}
_INDENT = " " * 6
_LISTED_REJECTS = 100
_PRINTED_REJECTS = 10


def print_findings(findings: Sequence[Finding], most: int | None = None) -> None:
    console = Console(highlight=False)
    for finding in findings[:most]:
        ended = f"resolved {finding.resolved_at}" if finding.resolved_at else "open"
        label = (f"{finding.severity.upper():5}", SEVERITY_STYLES[finding.severity])
        console.print(Text.assemble(label, " ", (plain(finding.key), "bold")), soft_wrap=True)
        print(
            textwrap.fill(
                plain(finding.detail),
                min(console.width, 120),
                initial_indent=_INDENT,
                subsequent_indent=_INDENT,
                break_on_hyphens=False,
            )
        )
        facts = f"{_INDENT}project {plain(finding.project)} · opened {finding.opened_at} · {ended} · id {finding.id}"
        console.print(Text(facts, "dim"), soft_wrap=True)
    if most is not None and len(findings) > most:
        print(f"... and {len(findings) - most:,} more: give --all to list them")
    counts = Counter(finding.severity for finding in findings)
    print(f"{counted(counts['alert'], 'alert')}, {counted(counts['warn'], 'warning')}, {counts['info']:,} info")


class Rejections:
    """Counts a command's bad lines, and keeps the first few to show."""

    def __init__(self) -> None:
        self.count = 0
        self.listed: list[dict[str, object]] = []

    def add(self, path: str, bad: Sequence[BadInput]) -> None:
        self.count += len(bad)
        room = _LISTED_REJECTS - len(self.listed)
        self.listed += [{"file": path, "line": each.line, "reason": each.reason} for each in bad[:room]]

    def print(self) -> None:
        for each in self.listed[:_PRINTED_REJECTS]:
            print(plain(f"{each['file']}: line {each['line']}: {each['reason']}"), file=sys.stderr)
        if self.count > _PRINTED_REJECTS:
            print(f"... and {self.count - _PRINTED_REJECTS:,} more rejected", file=sys.stderr)


@contextmanager
def progress_bar(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Call what it gives with each amount done."""
    with Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


def total_size(paths: Sequence[str]) -> int | None:
    """None if one is standard input. Raises OSError for a missing file, before any work is done."""
    sizes = [Path(path).stat().st_size for path in paths if path != "-"]
    return sum(sizes) if len(sizes) == len(paths) else None
