"""Judge each saved threshold as runs end."""

import math
from collections.abc import Sequence
from functools import lru_cache
from urllib.parse import unquote

import msgspec
from msgspec import Struct, field

from headwater_processors.drift.measures import Row, measure
from headwater_processors.findings import FindingBook
from headwater_processors.processor import Output, Placement
from headwater_processors.snapshots import pack_state, unpack_state
from headwater_schemas.drift import POSITION, SeriesName, environment_of, format_value
from headwater_schemas.finding import finding_key
from headwater_schemas.record import Notice, Record
from headwater_schemas.rules import Rules
from headwater_schemas.run import RunSummary
from headwater_schemas.thresholds import (
    EVENT_ID_PREFIX,
    MAX_THRESHOLDS,
    SavedThreshold,
    Threshold,
    describe_metric,
    operands,
)

FORMAT = 1
_EXAMPLES = 3

_operands = lru_cache(maxsize=4096)(operands)


class _Watch(Struct):
    threshold: Threshold
    # The last runs: each one's id, its value, and what that is divided by.
    window: list[tuple[str, float, float]] = field(default_factory=list)
    # Runs in a row that left the value within its limit, and runs since the finding was last revised.
    calm: int = 0
    unreported: int = 0


class _State(Struct):
    projects: dict[str, dict[str, _Watch]] = field(default_factory=dict)
    book: FindingBook = field(default_factory=FindingBook)


class ThresholdProcessor:
    """Summaries and definitions in; `threshold_crossed` findings and `SavedThreshold` out."""

    def __init__(self, placement: Placement) -> None:
        self._state = _State()
        self._saved: list[Output] = []

    def configure(self, rules: Rules, since: float | None) -> None:
        """Thresholds come as events, and not from the rules."""

    def process(self, items: Sequence[Record]) -> None:
        for item in items:
            if isinstance(item, Notice):
                if item.event.type == "accept" and (item.event.id or "").startswith(EVENT_ID_PREFIX):
                    self._define(item)
            elif isinstance(item, RunSummary) and item.project in self._state.projects:
                self._observe(item)

    def tick(self, now: float) -> None:
        """Only a run can change a verdict."""

    def finish(self, now: float) -> None:
        """No verdict waits."""

    def drain(self) -> list[Output]:
        outputs, self._saved = self._saved, []
        if self._state.book.outbox:
            outputs += self._state.book.drain()
        return outputs

    def snapshot(self) -> bytes:
        return pack_state(FORMAT, self._state)

    def restore(self, snapshot: bytes) -> None:
        self._state = unpack_state(FORMAT, snapshot, _State)

    def _define(self, notice: Notice) -> None:
        project, params, book = notice.project, notice.event.params, self._state.book
        name = (notice.event.id or "").removeprefix(EVENT_ID_PREFIX)
        try:
            threshold = msgspec.convert(params | {"name": name}, Threshold) if params else None
        except msgspec.ValidationError:
            # The route that saves a threshold has refused this with its reason, unless the event was written by hand.
            return
        watches = self._state.projects.get(project, {})
        if threshold == (watches[name].threshold if name in watches else None):
            return
        if name not in watches and len(watches) >= MAX_THRESHOLDS:
            book.report_cap(project, "saved_metrics", MAX_THRESHOLDS, notice.arrived)
            return
        if threshold:
            self._state.projects.setdefault(project, watches)[name] = _Watch(threshold)
        else:
            del watches[name]
            book.resolve_cap(project, "saved_metrics", notice.arrived)
            if not watches:
                del self._state.projects[project]
        book.resolve(project, _key(name), notice.arrived, f"The threshold was {'changed' if threshold else 'deleted'}.")
        self._saved.append(SavedThreshold(project=project, name=name, arrived=notice.arrived, definition=threshold))

    def _observe(self, run: RunSummary) -> None:
        if run.revision != 1 or run.outcome == "unfinished":
            return
        watched = [
            (watch, names)
            for watch in self._state.projects[run.project].values()
            if watch.threshold.limit is not None and environment_of(watch.threshold.series) in ("", run.environment)
            if (names := _operands(watch.threshold.series, watch.threshold.per))[0].task_type == (run.task_type or "")
        ]
        receivers: dict[str, list[str]] = {}
        for sender, receiver in [_agents(name) for _, names in watched for name in names if name.kind == "choice"]:
            receivers.setdefault(sender, []).append(receiver)
        rows = measure(run, receivers, None) if watched else {}
        for watch, names in watched:
            value, divisor = _value(rows, names[0]), _value(rows, names[1]) if watch.threshold.per else 1.0
            if value is not None and divisor is not None:
                watch.window.append((run.run_id, value, divisor))
                del watch.window[: -watch.threshold.runs]
                self._judge(watch, run)

    def _judge(self, watch: _Watch, run: RunSummary) -> None:
        threshold, book, key = watch.threshold, self._state.book, _key(watch.threshold.name)
        divisor = sum([each[2] for each in watch.window])
        if len(watch.window) < threshold.runs or not divisor:
            return
        value = sum([each[1] for each in watch.window]) / divisor
        if not math.isfinite(value):
            return
        watch.unreported += 1
        if _excess(threshold, value) <= 0:
            watch.calm += 1
            # A value that hovers at its limit would otherwise page again every few runs.
            if watch.calm > threshold.runs // 2:
                book.resolve(run.project, key, run.arrived, "The value is back within its limit.")
            return
        watch.calm, known = 0, book.get(run.project, key)
        if known is None or watch.unreported >= max(20, threshold.runs) or (known.historic and not run.historic):
            watch.unreported = 0
            self._report(watch, value, run)

    def _report(self, watch: _Watch, value: float, run: RunSummary) -> None:
        threshold = watch.threshold
        label, unit = describe_metric(threshold.series, threshold.per)
        worst = sorted(watch.window, key=lambda each: -_excess(threshold, each[1] / (each[2] or 1e-9)))[:_EXAMPLES]
        self._state.book.report(
            run.project,
            _key(threshold.name),
            code="threshold_crossed",
            severity=threshold.severity,
            at=run.arrived,
            detail=f"{threshold.name}: {label} was {format_value(value, unit)} over the last {threshold.runs} runs, "
            f"{threshold.direction} the limit of {format_value(threshold.limit or 0.0, unit)}.",
            data=msgspec.to_builtins(threshold) | {"value": value, "example_runs": [each[0] for each in worst]},
            agent=next(iter(_agents(SeriesName.parse(threshold.series))), None),
            impact=0.4,
            historic=run.historic,
        )


def _key(name: str) -> str:
    return finding_key("threshold", name)


def _agents(name: SeriesName) -> list[str]:
    return [unquote(part) for part in name.component.split("/")[1:]]


def _value(rows: dict[str, Row], name: SeriesName) -> float | None:
    row = rows.get(name.component)
    return row[POSITION[name.kind][name.metric.name]] if row else None


def _excess(threshold: Threshold, value: float) -> float:
    return (value - (threshold.limit or 0.0)) * (1 if threshold.direction == "above" else -1)
