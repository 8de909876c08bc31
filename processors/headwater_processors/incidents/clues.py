"""Which findings are one problem. A cause explains what follows from it, where it hurt and while it lasted."""

from msgspec import Struct

from headwater_processors.incidents.policy import cause_of, onset_of
from headwater_processors.paging.page import page_key
from headwater_processors.signals.scene import Scene
from headwater_schemas.catalogue import code_of
from headwater_schemas.finding import Finding
from headwater_schemas.incident import Cause
from headwater_schemas.times import parse_time

# From the nearest to a cause to the furthest. Of two that are as severe, the earlier speaks for an incident.
SIGNALS = (
    "went_silent", "calls_failing", "runaway_spend", "slow", "cache_lost", "flag_rise", "runs_failing", "score_fell",
    "dearer", "failure_mode_rise",
)  # fmt: skip
_EFFECTS = frozenset({"runs_failing", "score_fell", "dearer", "failure_mode_rise"})
# An agent gives these when what it depends on is broken. The other flags are its own doing.
_FLAGS_OF_EFFECT = frozenset({"flag:refusal", "flag:frustration", "flag:empty"})
_OURS = frozenset({"agent", "version", "service", "project", "handoff", "route"})
# An effect begins about when its cause does. The onset of one that is told from runs is known only to so many runs.
_TOGETHER, _TOGETHER_RUNS = 900.0, 150
_ONSET_ERROR = 120.0
# A drift can stay open for days. Trouble that begins long after it is news.
_AFTER_A_DRIFT = 3600.0
# A rise in failures this large is an outage of its own, whatever has drifted.
_NEAR_TOTAL = 0.8


class Clue(Struct, gc=False):
    """A finding, with what is worked out from it."""

    finding: Finding
    # Findings with the same one are of one kind, and share an incident.
    key: str
    cause: Cause
    onset: float
    # None where the finding does not say.
    environment: str | None
    # Each `kind:name` that it is about.
    scope: list[str]
    # The kind and time of the change that came just before it.
    change: tuple[str, float] | None
    run_gap: float

    @property
    def code(self) -> str:
        return self.finding.code

    @property
    def is_signal(self) -> bool:
        return self.finding.code in SIGNALS

    @property
    def is_drift(self) -> bool:
        return code_of(self.code).pages == "harm"

    @property
    def tier(self) -> int:
        """An incident lasts while the findings of its first tier do: signals and rules, else drift, else runs'."""
        return 1 if self.is_drift else 2 if self.finding.run_id or self.code in ("stall", "spike", "thrash") else 0

    @property
    def can_explain(self) -> bool:
        """A rule that the user wrote explains no finding of another kind."""
        return self.is_signal or self.tier > 0

    @property
    def place(self) -> float:
        if self.is_drift and self.finding.data.get("clear_cause"):
            # It has walked upstream from the effects.
            return SIGNALS.index("runs_failing") - 0.5
        return SIGNALS.index(self.code) if self.is_signal else len(SIGNALS) + self.tier

    def names(self, *kinds: str) -> set[str]:
        return {label for label in self.scope if label.partition(":")[0] in kinds}

    def covers(self, cause: Cause) -> bool:
        return cause == self.cause or f"{cause.kind}:{cause.name}" in self.scope


def clue_of(finding: Finding, scene: Scene | None, is_its_only: bool = False) -> Clue:
    """With `is_its_only`, no other environment knows the finding's agent."""
    data, cause = finding.data, cause_of(finding, scene)
    path = [name for each in (data.get("root"), *data.get("path", ())) if each for name in str(each).split("->")]
    agents = [name for name in (finding.agent, *path, *(data.get("shared_by") or ())) if name and name != "route"]
    scope = [*data.get("scope", ()), *(f"agent:{name}" for name in agents)]
    scope += [f"{kind}:{data[kind]}" for kind in ("service", "tenant", "tool") if isinstance(data.get(kind), str)]
    if scene and not any(label.startswith("service:") for label in scope):
        scope += [f"service:{scene.agents[name].service}" for name in agents if name in scene.agents]
    trigger = data.get("trigger")
    change = (trigger["what"], trigger["ts"]) if isinstance(trigger, dict) else data.get("change")
    environment = data.get("environment", scene.environment if scene and is_its_only else None)
    return Clue(
        finding,
        page_key(finding),
        cause,
        onset_of(finding),
        environment if isinstance(environment, str) else None,
        [label for label in dict.fromkeys(scope) if not label.endswith(":")],
        (change[0], parse_time(change[1])) if isinstance(change, list | tuple) else None,
        scene.run_gap() if scene else 0.0,
    )


def explains(cause: Clue, other: Clue, until: float) -> bool:
    """Whether `other` is part of the problem that `cause` shows, which lasted until then."""
    if None not in (cause.environment, other.environment) and cause.environment != other.environment:
        return False
    error = max(_ONSET_ERROR, _TOGETHER_RUNS * other.run_gap if other.is_drift or other.code in _EFFECTS else 0.0)
    if other.onset > until + (_ONSET_ERROR if other.is_drift else 0.0) or other.onset < cause.onset - max(
        error, _TOGETHER
    ):
        return False
    if other.is_signal:
        return (cause.is_signal or cause.is_drift) and _explains_signal(cause, other, error)
    if other.is_drift:
        return cause.is_signal and _overlap(cause, other) and (_is_outage(cause) or _together(cause, other, error))
    code = code_of(other.code)
    if cause.is_drift:
        return code.follows_drift and _share(cause, other, "agent") and other.onset - cause.onset <= _AFTER_A_DRIFT
    if code.detector == "liveness":
        return _is_outage(cause) and _share(cause, other, "agent") and (code.is_absence or cause.code != "went_silent")
    if code.pages == "always" or other.onset < cause.onset - _ONSET_ERROR:
        return False
    return _explains_run_finding(cause, other)


def _explains_run_finding(cause: Clue, other: Clue) -> bool:
    is_absence = code_of(other.code).is_absence
    if cause.code in ("went_silent", "stall"):
        # Streams that hang together have one cause, and so have the runs that they leave unfinished.
        is_in_time = cause.code == "stall" or other.onset <= cause.onset + _ONSET_ERROR
        return is_absence and is_in_time and _overlap(cause, other)
    if cause.cause.kind == "tenant" and other.names("tenant") - cause.names("tenant"):
        return False
    if cause.cause.kind == "tool" and other.names("tool"):
        return other.covers(cause.cause)
    if cause.code == "failure_mode_rise":
        return other.code == cause.finding.data.get("subject") and _share(cause, other, "agent")
    if cause.code == "slow":
        return (is_absence or other.code == "runaway_run") and _share(cause, other, "agent")
    if _is_outage(cause):
        return _share(cause, other, "agent") or (other.code == "run_abandoned" and _overlap(cause, other))
    # A warning does not speak for what may become an alert, unless it is about that very agent.
    is_covered = cause.cause == Cause("agent", other.finding.agent or "") or code_of(other.code).severity != "alert"
    is_soon = other.onset - cause.onset <= _AFTER_A_DRIFT
    is_effect = code_of(other.code).follows_drift and _share(cause, other, "agent")
    return cause.is_signal and is_covered and is_soon and is_effect


def _explains_signal(cause: Clue, other: Clue, error: float) -> bool:
    subject = other.finding.data.get("subject")
    if "went_silent" in (cause.code, other.code):
        # Services that stop together have one cause, such as their host or their way to Headwater.
        is_same = cause.code == other.code and abs(cause.onset - other.onset) <= _ONSET_ERROR / 4
        is_effect = cause.code == "went_silent" and other.code in _EFFECTS and _together(cause, other, error)
        return is_same or (is_effect and _overlap(cause, other))
    if cause.is_signal and _is_same_part(cause, other, subject == cause.finding.data.get("subject")):
        return True
    if not _overlap(cause, other):
        return False
    if cause.is_drift and other.code == "runs_failing" and _has_told_of(cause, other):
        return True
    if cause.change and other.change and abs(cause.change[1] - other.change[1]) <= max(_ONSET_ERROR, 3 * other.run_gap):
        # A new model or prompt can break anything that its agent touches. A release leaves outside parts alone.
        return cause.change[0] in ("model", "prompt") or {cause.cause.kind, other.cause.kind} <= _OURS
    is_effect = other.code in _EFFECTS or (subject in _FLAGS_OF_EFFECT and other.cause.kind in _OURS)
    is_near = _is_outage(cause) or _together(cause, other, error)
    return (
        is_effect and is_near and (other.cause.kind != "agent" or cause.covers(other.cause) or cause.code in _EFFECTS)
    )


def _has_told_of(drift: Clue, failing: Clue) -> bool:
    """Whether the drift has shown these failures. After backfill or an upgrade, they seem to begin long after it."""
    worst = next((label.partition(":")[2] for label in failing.scope if label.startswith("agent:")), None)
    sizes = {(each["component"], each["metric"]): each["size"] for each in drift.finding.data.get("signals", ())}
    if (worst, "error_rate") not in sizes:
        return False
    told = max(sizes[worst, "error_rate"], -sizes.get(("route", "success"), 0.0))
    return bool(failing.finding.data["level"] < min(2 * told, _NEAR_TOTAL))


def _is_same_part(one: Clue, other: Clue, is_same_measure: bool) -> bool:
    """The same part, or with the same measure a wider or narrower view of it."""
    kinds = {one.cause.kind, other.cause.kind}
    if one.cause == other.cause:
        return kinds.isdisjoint(_OURS) or is_same_measure or abs(one.onset - other.onset) <= _TOGETHER
    if bool(one.names("tool")) != bool(other.names("tool")):
        return False
    is_nested = one.covers(other.cause) or other.covers(one.cause)
    if kinds == {"model", "provider"} or (kinds == {"model"} and is_same_measure):
        return is_nested or _share(one, other, "provider")
    return is_nested and is_same_measure and one.code == other.code


def _is_outage(clue: Clue) -> bool:
    return clue.code in ("went_silent", "calls_failing", "runs_failing")


def _together(one: Clue, other: Clue, error: float) -> bool:
    return abs(one.onset - other.onset) <= max(_TOGETHER, error)


def _share(one: Clue, other: Clue, kind: str) -> bool:
    return not one.names(kind).isdisjoint(other.names(kind))


def _overlap(one: Clue, other: Clue) -> bool:
    """In a service or an agent. One that names neither, or is about the project, is of the whole of it."""
    if _share(one, other, "agent") or _share(one, other, "service"):
        return True
    return any(each.cause.kind == "project" or not each.names("service", "agent") for each in (one, other))
