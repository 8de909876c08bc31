"""`replay`: answer the application's calls from a recording."""

import dataclasses
import logging
import sys
import threading
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, Self

from headwater.core.position import Position
from headwater.replaying import switchboard
from headwater.replaying.format import entries
from headwater.replaying.format.calls import Call, agent_of, credentials_of
from headwater.replaying.format.errors import Diverged, RecordingError
from headwater.replaying.format.recordings import Decision, Handoff, Recording
from headwater.replaying.format.redaction import Rules
from headwater.replaying.format.sources import Source, load_recording
from headwater.replaying.format.values import decode
from headwater.replaying.playback import cuts
from headwater.replaying.playback.answers import Answerer, Overflow, prompt_tokens
from headwater.replaying.playback.ledger import Divergence, Ledger, Question
from headwater.tracing.exchange import Exchange, Reply
from headwater.tracing.interception import Answer
from headwater.tracing.spans import ToolCall

_logger = logging.getLogger("headwater")


def replay(
    source: Source,
    *,
    live: Iterable[str] = (),
    ignore: Rules = (),
    paced: bool = False,
    partial: bool = False,
) -> "Session":
    """Answer every model and tool call inside the `with` block from a recording: a file, or a run's id.

    Tools and models named in `live` run for real. `ignore` has field names and compiled patterns that may differ
    between inputs. With `paced`, model streams keep their recorded timing. With `partial`, a recording that is not
    whole is accepted. A run's id is fetched, which blocks. Raises RecordingError.
    """
    return Session(load_recording(source, partial=partial), live=live, ignore=ignore, paced=paced)


class _DivergedInPool(Diverged, Exception):
    """`multiprocessing`'s pools lose a worker, and wait for ever, on anything but an `Exception`."""


class Session:
    def __init__(self, recording: Recording, *, live: Iterable[str] = (), ignore: Rules = (), paced: bool = False):
        self.recording = recording
        self.divergences: list[Divergence] = []
        self._live = {live} if isinstance(live, str) else set(live)
        self._paced = paced
        self._ledger = Ledger(recording, ignore)
        self._lock = threading.RLock()
        self._cuts: dict[int, cuts.Cut] = {}
        self._tool_results: list[cuts.ToolResult] = []  # For tools that the recording never called.
        self._routes: list[tuple[int, Handoff, cuts.RoutingDecision]] = []
        self._is_past_cut = False
        self._last_answers: dict[tuple[str | None, str], Answerer | None] = {}
        self._raised: list[Diverged] = []
        self._owner: FrameType | None = None

    @property
    def decisions(self) -> list[Decision]:
        return self.recording.decisions

    @property
    def unused(self) -> list[Decision]:
        """The recorded decisions that the application has not asked for."""
        with self._lock:
            return self._ledger.unused()

    @property
    def recorded_result(self) -> Any:
        """What the entry point returned. Raises RecordingError if none was recorded."""
        entry = entries.require(self.recording)
        if "result" not in entry:
            raise RecordingError(
                "this recording has no result: its run failed or did not end, or began in a generator "
                "that was not under headwater.wrap(...)"
            )
        return decode(self._ledger.redactor.restore(entry["result"]))

    def cut(self, at_decision: int | None = None, using: cuts.Cut | None = None) -> Self:
        """Put `using` in that decision's place. Raises ValueError if it cannot go there.

        A `ToolResult` with no number is for that tool's first call, and a `RoutingDecision` for the first handoff.
        """
        if not isinstance(using, cuts.Cut):
            raise TypeError(f"`using` must be a cut, such as headwater.FixedResponse(...), not {using!r:.60}")
        if at_decision is None and isinstance(using, cuts.ToolResult):
            calls = (each for each in self.decisions if (each.kind, each.name) == ("tool", using.name))
            at_decision = next((each.number for each in calls if each.number not in self._cuts), None)
            if at_decision is None:
                self._tool_results.append(using)
                return self
        if at_decision is None and isinstance(using, cuts.RoutingDecision):
            self._add_route(0, None, using)
            return self
        if type(at_decision) is not int or not 1 <= at_decision <= len(self.decisions):
            raise ValueError(f"there is no decision {at_decision!r}: they go from 1 to {len(self.decisions)}")
        decision = self.decisions[at_decision - 1]
        using.check(decision)
        if isinstance(using, cuts.RoutingDecision):
            self._add_route(at_decision, decision.agent, using)
        elif self._cuts.setdefault(at_decision, using) is not using:
            raise ValueError(f"{decision} already has a cut")
        return self

    def resume(self, entry: Callable[..., Any] | None = None) -> Any:
        """Call the recorded entry point, or `entry`, with the recorded arguments, and return its result.

        A coroutine is run to its end, unless a loop is running: then await the result. A stream comes as a list.
        """
        if self._owner is None:
            raise RuntimeError("call resume() inside the `with` block: outside it, the application would run for real")
        return entries.call(self.recording, entry)

    def __enter__(self) -> Self:
        self._owner = sys._getframe(1)
        switchboard.open_session(self)
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        """Raises a `Diverged` that the application swallowed, and ValueError for a cut that was never reached."""
        switchboard.close_session(self)
        owner, self._owner = self._owner, None
        if isinstance(error, Diverged | KeyboardInterrupt):
            return
        if self._raised and not any(_reached(each, owner) for each in self._raised):
            raise self._raised[0]
        if error is not None or self._raised:
            return
        if unused := self.unused:
            listed = ", ".join(map(str, unused[:10]))
            _logger.warning("headwater: the replay left %d recorded decisions unused: %s", len(unused), listed)
        if not self._is_past_cut and (self._cuts or self._routes or self._tool_results):
            raise ValueError(self._why_no_cut())

    def model_call(self, exchange: Exchange) -> Reply | None:
        for key in credentials_of(exchange):
            self._ledger.redactor.remember(key)
        answerer = self._decide(Call.to_model(exchange))
        return answerer.reply(exchange.body) if answerer else None

    def tool_call(self, call: ToolCall) -> Answer | None:
        answerer = self._decide(Call.to_function(call))
        if answerer and call.form == "block" and answerer.cut is None:
            raise self.diverge(
                f"{answerer.decision} is a `with` block, which a replay cannot skip: decorate a function instead, "
                f"or let it run with replay(live=[{call.name!r}])"
            )
        return answerer.answer(can_wait=call.is_async) if answerer else None

    def unwatched_tool(self, name: str) -> None:
        if name not in self._live:
            raise self.diverge(
                f"tool {name!r} cannot be replayed, because Headwater cannot intercept its calls: use a tested release "
                f"of its framework and a plain tool, or let it run with replay(live=[{name!r}])"
            )

    def handoff(self, position: Position, to_agent: str) -> str | None:
        with self._lock:
            for route in self._routes:
                after, recorded, cut = route
                is_same = recorded.agent == agent_of(position) and (recorded.to_agent == to_agent or self._is_past_cut)
                if is_same and (after == 0 or not self._ledger.is_waiting(self.decisions[after - 1])):
                    self._routes.remove(route)
                    self._is_past_cut = True
                    return cut.next_node
        return None

    def diverge(self, message: str) -> Diverged:
        in_pool = type(threading.current_thread()).__name__ == "DummyProcess" or switchboard.is_child()
        self._raised.append(error := (_DivergedInPool if in_pool else Diverged)(message))
        return error

    def _add_route(self, number: int, agent: str | None, cut: cuts.RoutingDecision) -> None:
        handoffs = self.recording.handoffs
        if not handoffs:
            raise ValueError("the recording has no handoff to send elsewhere")
        later = [each for each in handoffs if each.after >= number]
        own = [each for each in later if number and each.agent == agent]
        handoff = (own or later or handoffs[-1:])[0]
        self._routes.append((min(number, handoff.after), handoff, cut))

    def _decide(self, call: Call) -> Answerer | None:
        """None lets the call run for real."""
        with self._lock:
            question = self._ledger.question(call)
            key = (call.agent, question.fingerprint)
            if call.is_retry and key in self._last_answers:
                return self._last_answers[key]
            answerer = self._choose(question)
            if call.is_http:
                self._last_answers[key] = answerer
            return answerer

    def _choose(self, question: Question) -> Answerer | None:
        ledger, call = self._ledger, question.call
        same = ledger.same_input(question)
        decision = same or ledger.by_position(call)
        if call.name in self._live and not (decision and decision.number in self._cuts):
            if decision and decision.name == call.name:
                ledger.take(decision, runs=True)
            return None
        if same is None and (spare := next((each for each in self._tool_results if each.name == call.name), None)):
            self._tool_results.remove(spare)
            self._is_past_cut = True
            self.divergences.append(Divergence(None, f"{call} is not in the recording"))
            return Answerer(Decision(0, call.kind, call.name, call.via), spare, self.diverge)
        if decision is None or not (same or self._is_past_cut or decision.number in self._cuts):
            raise self.diverge(self._explain(question))
        if same is None:
            self.divergences.append(ledger.divergence(decision, question))
        elif not ledger.is_waiting(decision):
            self.divergences.append(Divergence(decision.number, f"{decision} was called again"))
        return self._answerer(decision, call, same)

    def _answerer(self, decision: Decision, call: Call, same: Decision | None) -> Answerer | None:
        cut = self._cuts.pop(decision.number, None)
        self._is_past_cut |= cut is not None
        if isinstance(cut, cuts.ContextTruncation):
            if (tokens := prompt_tokens(call, same)) > cut.max_tokens:
                self._cuts[decision.number] = cut  # The window is still there when the application tries again.
                self._ledger.reached.add(decision.number)
                return Answerer(decision, Overflow(tokens, cut.max_tokens), self.diverge)
            cut = None
        runs = isinstance(cut, cuts.Live)
        self._ledger.take(decision, runs=runs, displaced=cut is not None and not runs)
        if runs:
            return None
        restore = self._ledger.redactor.restore
        restored = dataclasses.replace(decision, output=restore(decision.output), error=restore(decision.error))
        return Answerer(restored, cut, self.diverge, self._paced)

    def _explain(self, question: Question) -> str:
        nearest, call = self._ledger.nearest(question), question.call
        remedy = f"supply one with a cut, or let it run with replay(live=[{call.name!r}])"
        if nearest is None or self._is_past_cut:
            return f"the recording has no answer left for {call}: {remedy}"
        divergence = self._ledger.divergence(nearest, question)
        if call.kind == "tool" and all(each.name != call.name for each in self.decisions):
            return f"{divergence}\nThe recording has no result of this tool: {remedy}"
        return str(divergence)

    def _why_no_cut(self) -> str:
        if not self._cuts:
            return "the replay ended before its cut: that handoff or tool call was not made"
        decision = self.decisions[min(self._cuts) - 1]
        inside = f". It is inside decision {decision.parent}, which must run: cut that with Live()"
        return f"the replay never reached its cut at {decision}{inside if decision.parent else ''}"


def _reached(error: BaseException, frame: FrameType | None) -> bool:
    """Whether the error came up to this frame, whose code then caught it on purpose."""
    traceback = error.__traceback__
    while traceback and traceback.tb_frame is not frame:
        traceback = traceback.tb_next
    return traceback is not None
