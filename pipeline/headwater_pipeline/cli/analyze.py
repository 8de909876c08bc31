"""`headwater analyze`."""

import argparse
import gc
import sys
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

from headwater_pipeline import otlp
from headwater_pipeline.analysis import Analysis, Analyzer
from headwater_pipeline.cli.common import CommandError, add_json, plain, print_json
from headwater_pipeline.cli.output import counted, print_findings, progress_bar, total_size
from headwater_pipeline.files import Progress, decode_blocks, open_text
from headwater_pipeline.rules_file import load_rules
from headwater_pipeline.stage import DETECTORS
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.record import AlignmentRequest
from headwater_schemas.rules import RulesError
from headwater_schemas.times import parse_time

_LISTED_REJECTS = 100
_PRINTED_REJECTS = 10
_PRINTED_FINDINGS = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="events or OTLP/JSON, in any order; - is stdin")
    parser.add_argument("--rules", type=Path, metavar="FILE", help="liveness checks and other thresholds")
    parser.add_argument("--now", metavar="TIME", help="stop the clock here, not at the last event")
    parser.add_argument("--only", metavar="NAMES", help=f"only these detectors, from {','.join(DETECTORS)}")
    parser.add_argument("--all", action="store_true", help=f"print more than {_PRINTED_FINDINGS} findings")
    add_json(parser)
    parser.epilog = "Exits 1 if an alert opened, resolved or not, and 2 if there was input but none of it was valid."


def run(args: argparse.Namespace) -> int:
    gc.set_threshold(50_000, 20, 100)
    try:
        now = None if args.now is None else parse_time(args.now)
        reader = _Reader(Analyzer(load_rules(args.rules), _detectors(args.only), align=_Aligner()))
    except RulesError as error:
        raise CommandError(str(error)) from None
    except ValueError as error:
        raise CommandError(f"--now: {error}") from None
    with progress_bar("Reading", total_size(args.files)) as progress:
        for path in args.files:
            reader.read(path, progress)
    with progress_bar("Analyzing", reader.valid) as progress:
        analysis = reader.analyzer.run(now, progress)
    for each in reader.rejections[:_PRINTED_REJECTS]:
        print(plain(f"{each['file']}:{each['line']}: {each['reason']}"), file=sys.stderr)
    if args.json:
        report = {"events": analysis.totals["events"], "rejected": reader.rejected, "findings": analysis.findings}
        print_json(report | {"totals": analysis.totals, "rejections": reader.rejections, "ignored": analysis.ignored})
    else:
        _print(analysis, reader.rejected, None if args.all else _PRINTED_FINDINGS)
    if reader.rejected and not reader.valid:
        raise CommandError("no valid event was found")
    return int(any(finding.severity == "alert" for finding in analysis.findings))


class _Reader:
    def __init__(self, analyzer: Analyzer) -> None:
        self.analyzer = analyzer
        self.valid = self.rejected = 0
        self.rejections: list[dict[str, Any]] = []

    def read(self, path: str, progress: Progress) -> None:
        blocks = open_text(path, progress)
        first = next(blocks, b"")
        if otlp.is_otlp(first):
            for spans, bad in otlp.read_spans(chain([first], blocks)):
                self.analyzer.add_spans(spans)
                self._count(path, len(spans), bad)
        else:
            for events, bad in decode_blocks(chain([first], blocks)):
                self.analyzer.add_events(events)
                self._count(path, len(events), bad)

    def _count(self, path: str, valid: int, bad: list[BadInput]) -> None:
        self.valid += valid
        self.rejected += len(bad)
        room = _LISTED_REJECTS - len(self.rejections)
        self.rejections += [{"file": path, "line": each.line, "reason": each.reason} for each in bad[:room]]


class _Aligner:
    """Loads the embedding model when a step first needs it, and says once if it cannot."""

    def __init__(self) -> None:
        self._usable = True

    def __call__(self, requests: list[AlignmentRequest]) -> list[Event]:
        from headwater_pipeline.alignment import UNAVAILABLE

        if not self._usable:
            return []
        try:
            if scorer := _scorer():
                return list(scorer.score(requests))
            complaint = UNAVAILABLE
        except Exception as error:
            complaint = f"Goal alignment was not scored: {error}"
        self._usable = False
        print(plain(complaint), file=sys.stderr)
        return []


@cache
def _scorer() -> Any:
    from headwater_pipeline.alignment import load_scorer

    return load_scorer()


def _detectors(names: str | None) -> list[str] | None:
    chosen = [name.strip() for name in names.split(",")] if names else None
    if unknown := [name for name in chosen or () if name not in DETECTORS]:
        raise CommandError(f"--only: no detector is named {unknown[0]!r}; choose from {', '.join(DETECTORS)}")
    return chosen


def _print(analysis: Analysis, rejected: int, most: int | None) -> None:
    totals = analysis.totals
    if analysis.findings:
        print_findings(analysis.findings, most)
    else:
        print("No findings.")
    left_out = f", {analysis.ignored:,} after --now" if analysis.ignored else ""
    print(f"{counted(totals['events'], 'event')} in {counted(totals['runs'], 'run')}, {rejected:,} rejected{left_out}")
    if totals["llm_calls"] or totals["tool_calls"]:
        unpriced = totals["unpriced_llm_calls"]
        cost = "cost unknown" if unpriced == totals["llm_calls"] > 0 else f"${totals['cost_usd']:,.4f}"
        if 0 < unpriced < totals["llm_calls"]:
            cost += f" plus {counted(unpriced, 'call')} of unknown cost"
        print(
            f"{counted(totals['llm_calls'], 'model call')} ({totals['input_tokens']:,} tokens in, "
            f"{totals['output_tokens']:,} out, {cost}), "
            f"{counted(totals['tool_calls'], 'tool call')} ({totals['tool_errors']:,} failed)"
        )
