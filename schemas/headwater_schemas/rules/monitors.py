"""The `monitors` and `budgets` lists: limits of the user's own on calls, runs and scores."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property, partial

import xxhash

from headwater_schemas.event import LABELS
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.rules.fields import Fields, Period, read_count, read_name, read_period
from headwater_schemas.rules.windows import read_zone

_TOKENS = ("tokens", "input_tokens", "output_tokens")
_OUTCOME = ("status", "error_class", "flag")
# For each thing that can be counted, its numbers, and its labels besides those of its run.
NUMBERS = {
    "llm_call": (
        "duration_ms", "ttft_ms", "cost_usd", *_TOKENS, "cached_tokens", "cache_write_tokens", "reasoning_tokens",
        "attempt", "prompt_bytes", "response_bytes",
    ),
    "tool_call": ("duration_ms", "cost_usd", "attempt", "args_bytes", "result_bytes"),
    "step": ("duration_ms", "alignment"),
    "run": (
        "duration_ms", "cost_usd", *_TOKENS, "score", "turns", "llm_calls", "tool_calls", "tool_errors", "retries",
        "repeated_calls", "interventions",
    ),
    "score": ("score",),
}  # fmt: skip
OWN_LABELS = {
    "llm_call": ("agent", "model", "provider", "reason", "prompt_version", *_OUTCOME),
    "tool_call": ("agent", "tool", *_OUTCOME),
    "step": ("agent", "model", "prompt_version", *_OUTCOME),
    "run": ("agent", "outcome", "flag", "code", "failed_agent", "failed_tool"),
    "score": ("agent", "name", "source"),
}
MEASURES = ("count", "sum", "mean", "min", "max", "rate")
NO_DATA = ("ok", "keep", "warn", "alert")
BUDGET_LABELS = (*LABELS, "agent", "model", "provider", "tool")
MAX_RULES = 200
# A window moves in this many steps.
STEPS = 60

_MONITOR_FIELDS = (
    "name", "project", "of", "measure", "field", "where", "when", "by", "window", "above", "below", "min_count",
    "no_data",
)  # fmt: skip
_BUDGET_FIELDS = ("name", "project", "per", "tz", "usd", "tokens", "where", "by", "pace")
_FAILED = {"run": (("outcome", ("error", "abandoned")),), "score": ()}
_MAX_SPLITS = 3
_LONGEST_WINDOW = 31 * 86400
# Every time zone's midnight is on a quarter of an hour.
_BUDGET_STEP = 900.0

# Each label with its patterns, of which one must match.
Filter = tuple[tuple[str, tuple[str, ...]], ...]


@dataclass(frozen=True)
class Counted:
    """What a monitor or budget adds up."""

    name: str
    project: str
    of: tuple[str, ...]
    # With neither, each thing counts as 1. With `when`, as 1 if it matches and else as 0.
    field: str | None
    when: Filter
    where: Filter
    by: tuple[str, ...]
    step: float

    @cached_property
    def key(self) -> str:
        """Changes only if what has been added up so far is of no more use."""
        counted = (self.name, self.of, self.field, self.when, self.where, self.by, self.step)
        return xxhash.xxh3_64_hexdigest(repr((*counted, self.project, self._kept_for())).encode())

    @cached_property
    def run_labels(self) -> tuple[str, ...]:
        """Those that it needs, and that any event of the run may give."""
        return tuple(name for name in LABELS if name in self.by or name in dict(self.where))

    def _kept_for(self) -> object:
        raise NotImplementedError


@dataclass(frozen=True)
class Monitor(Counted):
    measure: str
    window: Period
    # 1 for `above`, and -1 for `below`.
    direction: int
    warn: float | None
    alert: float | None
    min_count: int
    no_data: str

    @cached_property
    def percentile(self) -> float | None:
        return None if self.measure in MEASURES else float(self.measure[1:])

    def _kept_for(self) -> object:
        return self.window.seconds, self.percentile is None


@dataclass(frozen=True)
class Budget(Counted):
    per: str
    zone: tzinfo
    limit: float
    pace: bool

    def _kept_for(self) -> object:
        return self.per, str(self.zone)


def read_monitors(document: Fields, project: str) -> tuple[Monitor, ...]:
    return tuple(_read_monitor(fields, project) for fields in _entries(document, "monitors", _MONITOR_FIELDS))


def read_budgets(document: Fields, project: str, zone: tzinfo) -> tuple[Budget, ...]:
    return tuple(_read_budget(fields, project, zone) for fields in _entries(document, "budgets", _BUDGET_FIELDS))


def _entries(document: Fields, section: str, allowed: Collection[str]) -> list[Fields]:
    entries = document.children(section, allowed)
    if len(entries) > MAX_RULES:
        document.problem(section, f"has {len(entries):,} entries, and may have {MAX_RULES}: split one `by` a label")
    places: dict[str, str] = {}
    for fields in entries:
        name = fields.values.get("name")
        if isinstance(name, str) and places.setdefault(name, fields.place) != fields.place:
            fields.problem("name", f"{name!r:.60} is already the name of {places[name]}")
    return entries


def _read_monitor(fields: Fields, project: str) -> Monitor:
    of = fields.required("of", _one_of(NUMBERS), "llm_call")
    measure, labels = fields.required("measure", _read_measure, "count"), (*LABELS, *OWN_LABELS[of])
    field = fields.optional("field", _one_of(NUMBERS[of]), None)
    if measure in ("count", "rate"):
        if field:
            fields.problem("field", f"has no meaning for a {measure}")
    elif "field" not in fields.values:
        field = "score" if of == "score" else fields.required("field", read_name, None)
    when = _read_filter(fields, "when", OWN_LABELS[of])
    if measure == "rate":
        when = when or _FAILED.get(of, (("status", ("error",)),))
        if not when:
            fields.problem("when", "is required for a rate of scores; a `mean` needs none")
    elif when:
        fields.problem("when", "is only for a rate: use `where` to choose what is measured")
    window = fields.required("window", _read_window, Period(60.0, ""))
    direction, warn, alert = _read_levels(fields, is_share=measure == "rate")
    return Monitor(
        name=fields.required("name", read_name, ""),
        project=fields.optional("project", read_name, project),
        of=(of,),
        field=field,
        when=when,
        where=_read_filter(fields, "where", labels),
        by=fields.optional("by", partial(_read_splits, labels), ()),
        step=float(math.ceil(window.seconds / STEPS)),
        measure=measure,
        window=window,
        direction=direction,
        warn=warn,
        alert=alert,
        min_count=fields.optional("min_count", read_count, 1),
        no_data=fields.optional("no_data", _one_of(NO_DATA), "ok"),
    )


def _read_levels(fields: Fields, is_share: bool) -> tuple[int, float | None, float | None]:
    """A bare number is the level of the alert."""
    sides = [side for side in ("above", "below") if side in fields.values]
    if len(sides) != 1:
        if sides or fields.values.get("no_data") not in ("warn", "alert"):
            fields.problem("above", "give either this or `below`")
        return 1, None, None
    side, read = sides[0], _read_share if is_share else _read_number
    direction = 1 if side == "above" else -1
    if not isinstance(fields.values[side], dict) or not (levels := fields.child(side, ("warn", "alert"))):
        return direction, None, fields.optional(side, read, None)
    warn, alert = levels.optional("warn", read, None), levels.optional("alert", read, None)
    if not levels.values:
        fields.problem(side, "needs `warn`, `alert` or both")
    if warn is not None and alert is not None and direction * (alert - warn) <= 0:
        levels.problem("warn", f"must be {'lower' if direction > 0 else 'higher'} than the alert, or it never shows")
    return direction, warn, alert


def _read_budget(fields: Fields, project: str, zone: tzinfo) -> Budget:
    if ("usd" in fields.values) == ("tokens" in fields.values):
        fields.problem("usd", "give either this or `tokens`")
    unit = "tokens" if "tokens" in fields.values else "usd"
    return Budget(
        name=fields.required("name", read_name, ""),
        project=fields.optional("project", read_name, project),
        of=("llm_call", "tool_call"),
        field="cost_usd" if unit == "usd" else "tokens",
        when=(),
        where=_read_filter(fields, "where", BUDGET_LABELS),
        by=fields.optional("by", partial(_read_splits, BUDGET_LABELS), ()),
        step=_BUDGET_STEP,
        per=fields.required("per", _one_of(("day", "month")), "day"),
        zone=fields.optional("tz", read_zone, zone),
        limit=fields.optional(unit, _read_amount, 1.0),
        pace=fields.optional("pace", _read_switch, True),
    )


def _read_filter(fields: Fields, name: str, labels: Collection[str]) -> Filter:
    written = fields.child(name, labels)
    if written is None:
        return ()
    found = []
    for label in sorted(set(labels) & written.values.keys()):
        known = {"status": ("ok", "error"), "outcome": ("ok", "error", "abandoned")}.get(label)
        patterns = written.optional(label, partial(_several, _one_of(known) if known else read_name), None)
        found.append((label, patterns or ()))
    return tuple(found)


def _read_splits(labels: Collection[str], value: object) -> tuple[str, ...]:
    splits = _several(_one_of(labels), "user_id" if value == "user" else value)
    if len(splits) > _MAX_SPLITS:
        raise ValueError(f"may name {_MAX_SPLITS} labels at most")
    return splits


def _several(read: Callable[[object], str], value: object) -> tuple[str, ...]:
    if value == []:
        raise ValueError("must not be an empty list")
    return tuple(dict.fromkeys(map(read, value if isinstance(value, list) else [value])))


def _one_of(names: Collection[str]) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or (name := value.strip().lower()) not in names:
            raise ValueError(f"must be one of {', '.join(names)}, not {value!r:.40}")
        return name

    return read


def _read_measure(value: object) -> str:
    name = str(value).strip().lower()
    if name not in MEASURES and not re.fullmatch(r"p[1-9][0-9]?(\.[0-9]{1,3})?", name):
        raise ValueError(f"must be one of {', '.join(MEASURES)}, or a percentile such as p95, not {value!r:.40}")
    return name


def _read_window(value: object) -> Period:
    window = read_period(value)
    if window.seconds > _LONGEST_WINDOW:
        raise ValueError(f"must be 31 days at most, not {value!r:.40}")
    return window


def _read_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= MAX_NUMBER:
        raise ValueError(f"must be a number, in the unit of what is measured, not {value!r:.40}")
    return float(value)


def _read_amount(value: object) -> float:
    if (amount := _read_number(value)) <= 0:
        raise ValueError(f"must be more than zero, not {value!r:.40}")
    return amount


def _read_share(value: object) -> float:
    percent = re.fullmatch(r"\s*([0-9]+(?:\.[0-9]+)?)\s*%\s*", value) if isinstance(value, str) else None
    if (share := float(percent[1]) / 100 if percent else _read_number(value)) > 1 or share < 0:
        raise ValueError(f"must be a share from 0 to 1, or a percentage such as 5%, not {value!r:.40}")
    return share


def _read_switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r:.40}")
    return value
