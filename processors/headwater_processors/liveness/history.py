"""What is remembered of one agent and capability. Events may come in any order of time."""

from bisect import bisect_left, bisect_right, insort
from itertools import islice

from msgspec import Struct, field

from headwater_schemas.event import Event
from headwater_schemas.rules.checks import Check

NEVER = float("-inf")
OUTPUT_TYPES = frozenset({"action", "accepted", "delivered"})
STREAK = "failure_streak"
HARD_FAILURES = {"auth": "auth_failure", "config": "config_failure", "quota": "quota_exhausted"}
CALL_TYPES = frozenset({"llm_call", "tool_call"})

MAX_MESSAGES = 100_000
MAX_FAILING_TARGETS = 1_000
MAX_WORKING_TARGETS = 10_000
MAX_FAILURE_TIMES = 1_000
# Outputs kept beyond the largest count that a rule asks for.
SPARE_OUTPUTS = 5_000
# How long an id is remembered once no rule covers it, to recognise a slow receipt.
MESSAGE_MEMORY = 86_400
MAX_ERROR_LENGTH = 1_000

# A target and an action.
Lane = tuple[str | None, str | None]


class Failures(Struct, array_like=True):
    """The failures of one kind in one lane since its last success."""

    first_at: float
    # In order, so that a late success can clear those before it. `untimed` counts older ones.
    times: list[float]
    error: str | None
    untimed: int = 0

    @property
    def count(self) -> int:
        return self.untimed + len(self.times)

    def add(self, at: float, error: str | None) -> None:
        if at >= self.times[-1]:
            self.error = error
        insort(self.times, at)
        self.first_at = min(self.first_at, at)

    def clear_until(self, at: float) -> None:
        """Apply a success that precedes the last failure."""
        if at >= self.first_at:
            del self.times[: bisect_right(self.times, at)]
            self.first_at, self.untimed = self.times[0], 0


class Message(Struct, array_like=True, gc=False):
    seen_at: float
    accepted_at: float | None = None
    delivered: bool = False
    failed: bool = False
    # Its receipts that count as output, until it is accepted. From then on, when else it was accepted.
    other_times: list[float] | None = None

    def accepted_after(self, horizon: float) -> float | None:
        """Its earliest acceptance that is newer than `horizon`."""
        if self.accepted_at is None:
            return None
        if self.other_times is None:
            return self.accepted_at if self.accepted_at > horizon else None
        return min((at for at in (self.accepted_at, *self.other_times) if at > horizon), default=None)


class History(Struct, omit_defaults=True, gc=False):
    last_event: float = NEVER
    # The newest output that is not in `outputs`.
    old_output: float = NEVER
    outputs: list[float] = field(default_factory=list)
    # Receipts in `outputs` whose acceptance came later, so that they are no output after all.
    retracted: list[float] = field(default_factory=list)
    # Outputs before this cannot change a verdict.
    horizon: float = NEVER
    messages: dict[str, Message] = field(default_factory=dict)
    successes: dict[Lane, float] = field(default_factory=dict)
    failures: dict[Lane, dict[str, Failures]] = field(default_factory=dict)

    def observe(self, check: Check, event: Event, at: float) -> None:
        """The cost of `check` on a long log is here, so the usual cases make no further call."""
        if newest := at >= self.last_event:
            self.last_event = at
        kind = event.type
        if kind not in OUTPUT_TYPES:
            if kind == "failed":
                self._fail(check, event, at)
            elif kind in CALL_TYPES and event.capability:
                self.observe_call(event, at)
            return
        lane = (event.target, event.action)
        if newest:
            self.successes[lane] = at
            if self.failures:
                self.failures.pop(lane, None)
        else:
            self._succeed_late(lane, at)
        if kind != "action" and (name := event.id) is not None and (check.expects or check.delivery):
            message = self.messages.get(name)
            if message is None and kind == "accepted":
                self.messages[name] = Message(at, at)
            elif message is not None and kind == "delivered" and message.accepted_at is not None:
                message.delivered = True
                return
            else:
                self._track_unusual(name, kind, at)
        if at >= self.horizon and check.expects:
            self.outputs.append(at)
        elif at > self.old_output:
            self.old_output = at

    def observe_call(self, event: Event, at: float) -> None:
        """A call is no output and makes no streak. But one that is refused stands until its like works again."""
        lane = (event.tool if event.type == "tool_call" else event.provider, event.type)
        if event.status != "error":
            self._succeed_late(lane, at)
        elif event.error_class in HARD_FAILURES:
            self._add_failure(lane, event, at)

    def _track_unusual(self, name: str, kind: str, at: float) -> None:
        """A receipt for an id that was not accepted, or an acceptance of one that is already known."""
        message = self.messages.setdefault(name, Message(at))
        message.seen_at = max(message.seen_at, at)
        if kind == "accepted" and message.accepted_at is None:
            self.retracted += message.other_times or ()
            message.accepted_at, message.other_times = at, None
            return
        message.delivered |= kind == "delivered"
        if message.other_times is None:
            message.other_times = []
        message.other_times.append(at)

    def _fail(self, check: Check, event: Event, at: float) -> None:
        if check.delivery and event.id is not None:
            self.messages.setdefault(event.id, Message(at)).failed = True
        if event.error_class != "input":
            self._add_failure((event.target, event.action), event, at)

    def _add_failure(self, lane: Lane, event: Event, at: float) -> None:
        if at < self.successes.get(lane, NEVER):
            return
        code = HARD_FAILURES.get(event.error_class or "", STREAK)
        error = event.detail and event.detail[:MAX_ERROR_LENGTH]
        by_code = self.failures.setdefault(lane, {})
        if code in by_code:
            by_code[code].add(at, error)
        else:
            by_code[code] = Failures(at, [at], error)

    def _succeed_late(self, lane: Lane, at: float) -> None:
        self.successes[lane] = max(at, self.successes.get(lane, NEVER))
        if lane not in self.failures:
            return
        standing = {code: each for code, each in self.failures[lane].items() if each.times[-1] > at}
        for failures in standing.values():
            failures.clear_until(at)
        if standing:
            self.failures[lane] = standing
        else:
            del self.failures[lane]

    def sorted_outputs(self) -> list[float]:
        """Sorting waits until here, so that a log in reverse order is not quadratic."""
        outputs = self.outputs
        outputs.sort()
        for at in self.retracted:
            index = bisect_left(outputs, at)
            if index < len(outputs) and outputs[index] == at:
                del outputs[index]
        self.retracted.clear()
        return outputs

    def forget(self, check: Check, now: float) -> dict[str, int]:
        """Drop what no later verdict needs, then what is over a cap. Returns the caps that cost a verdict."""
        self._forget_outputs(check, now)
        reached = {}
        if self._forget_messages(check, now):
            reached["message_ids"] = MAX_MESSAGES
        if self._forget_lanes():
            reached["failing_targets"] = MAX_FAILING_TARGETS
        return reached

    def _forget_outputs(self, check: Check, now: float) -> None:
        outputs = self.sorted_outputs()
        needed = max([check.cap.max if check.cap else 0, *(expect.min for expect in check.expects)])
        stale = max(bisect_left(outputs, now - check.output_reach), len(outputs) - needed - SPARE_OUTPUTS)
        if stale:
            self.old_output = max(self.old_output, outputs[stale - 1])
            del outputs[:stale]

    def _forget_messages(self, check: Check, now: float) -> bool:
        horizon = now - max(check.output_reach, check.delivery.reach if check.delivery else 0) - MESSAGE_MEMORY
        messages = self.messages = {name: each for name, each in self.messages.items() if each.seen_at >= horizon}
        for message in messages.values():
            if message.other_times and len(message.other_times) > 1:
                message.other_times = [at for at in message.other_times if at >= horizon][-SPARE_OUTPUTS:]
        if len(messages) <= MAX_MESSAGES:
            return False
        delivered_first = sorted(messages, key=lambda name: not messages[name].delivered)
        dropped = [messages.pop(name) for name in delivered_first[: len(messages) - MAX_MESSAGES]]
        return check.delivery is not None and not dropped[-1].delivered

    def _forget_lanes(self) -> bool:
        if len(self.successes) > MAX_WORKING_TARGETS:
            self.successes = dict(sorted(self.successes.items(), key=lambda item: item[1])[-MAX_WORKING_TARGETS:])
        for by_code in self.failures.values():
            for failures in by_code.values():
                failures.untimed += max(0, len(failures.times) - MAX_FAILURE_TIMES)
                del failures.times[:-MAX_FAILURE_TIMES]
        if len(self.failures) <= MAX_FAILING_TARGETS:
            return False
        longest_first = sorted(self.failures.items(), key=lambda item: -sum(each.count for each in item[1].values()))
        self.failures = dict(islice(longest_first, MAX_FAILING_TARGETS))
        return True
