"""`headwater analyze`."""

import argparse
import gc
import sys
from pathlib import Path

from headwater_pipeline.alignment.scorer import UNAVAILABLE, Scorer, load_scorer
from headwater_pipeline.analysis import Analysis, Analyzer
from headwater_pipeline.cli.common import add_json, print_json
from headwater_pipeline.cli.output import Rejections, print_findings, progress_bar, total_size
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.engine.topology import DETECTORS
from headwater_pipeline.files import Progress
from headwater_pipeline.ingest.inputs import SpanSurvey, read_inputs
from headwater_pipeline.rules.file import load_rules
from headwater_pipeline.terminal import plain
from headwater_schemas.event import Event
from headwater_schemas.plurals import counted
from headwater_schemas.record import AlignmentRequest
from headwater_schemas.rules import RulesError
from headwater_schemas.times import parse_time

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
        rules = load_rules(args.rules)
    except RulesError as error:
        raise CommandError(str(error)) from None
    except ValueError as error:
        raise CommandError(f"--now: {error}") from None
    for warning in rules.warnings:
        print(plain(warning), file=sys.stderr)
    analyzer, rejections = Analyzer(rules, _detectors(args.only), align=_Aligner()), Rejections()
    surveys = {path: SpanSurvey() for path in args.files}
    with progress_bar("Reading", total_size(args.files)) as progress:
        valid = sum(_read(path, analyzer, rejections, surveys[path], progress) for path in args.files)
    with progress_bar("Analyzing", valid) as progress:
        analysis = analyzer.run(now, progress)
    rejections.print()
    if args.json:
        report = {"events": analysis.totals["events"], "rejected": rejections.count, "findings": analysis.findings}
        print_json(
            report
            | {
                "incidents": analysis.incidents,
                "totals": analysis.totals,
                "rejections": rejections.listed,
                "ignored": analysis.ignored,
            }
        )
    else:
        _print(analysis, rejections.count, None if args.all else _PRINTED_FINDINGS)
    for path, survey in surveys.items():
        if complaint := survey.complaint():
            if not analysis.totals["events"]:
                raise CommandError(f"{path}: {complaint}")
            print(plain(f"{path}: {complaint}"), file=sys.stderr)
    if rejections.count and not valid:
        raise CommandError("no valid event was found")
    return int(any(finding.severity == "alert" for finding in analysis.findings))


def _read(path: str, analyzer: Analyzer, rejections: Rejections, survey: SpanSurvey, progress: Progress) -> int:
    """Returns how many events or spans were valid."""
    valid = 0
    for events, spans, bad in read_inputs(path, progress):
        analyzer.add_events(events)
        analyzer.add_spans(spans)
        survey.add(spans)
        rejections.add(path, bad)
        valid += len(events) + len(spans)
    return valid


class _Aligner:
    """Loads the embedding model when a step first needs it, and says once if it cannot."""

    def __init__(self) -> None:
        self._scorer: Scorer | None = None
        self._usable = True

    def __call__(self, requests: list[AlignmentRequest]) -> list[Event]:
        if not self._usable:
            return []
        try:
            self._scorer = self._scorer or load_scorer()
            if self._scorer:
                return self._scorer.score(requests)
            complaint = UNAVAILABLE
        except Exception as error:
            complaint = f"Goal alignment was not scored: {error}"
        self._usable = False
        print(plain(complaint), file=sys.stderr)
        return []


def _detectors(names: str | None) -> list[str] | None:
    chosen = [name.strip() for name in names.split(",")] if names else None
    if unknown := [name for name in chosen or () if name not in DETECTORS]:
        raise CommandError(f"--only: no detector is named {unknown[0]!r}; choose from {', '.join(DETECTORS)}")
    return chosen


def _print(analysis: Analysis, rejected: int, most: int | None) -> None:
    totals = analysis.totals
    for incident in analysis.incidents[:most]:
        end = f"until {incident.resolved_at[:19]}Z" if incident.resolved_at else "still open"
        print(f"{incident.severity.upper()} incident at {incident.opened_at[:19]}Z, {end}\n  {plain(incident.text)}\n")
    if analysis.findings:
        print_findings(analysis.findings, most)
    else:
        print("No findings.")
    if analysis.findings or analysis.incidents:
        print(f"{counted(len(analysis.incidents), 'incident')} would have been sent.")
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
