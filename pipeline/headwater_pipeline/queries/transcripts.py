"""What was said in a run, in order. Each model call repeats the conversation so far, so only its news is kept."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct, field

from headwater_pipeline.queries.messages import Message, canonical, read_answer, read_prompt
from headwater_pipeline.store import Store
from headwater_processors.runs.labels import error_text
from headwater_schemas.event import Event
from headwater_schemas.flags import flags_of

CALLS_A_PAGE = 100
TEXTS = ("prompt_text", "response_text", "args_text", "result_text", "payload_text")
_READ = "run_id, agent, type, status, error_class, detail, reason, flags, tool, to_agent, result_bytes, " + ", ".join(
    TEXTS
)


class Part(Struct, omit_defaults=True):
    # `system`, `user`, `assistant`, `reasoning`, `tool`, `handoff`, or `input` for a prompt that is not a chat.
    role: str
    agent: str
    # Of a tool, its result.
    text: str = ""
    # The tool, or the agent that was handed to.
    name: str | None = None
    arguments: str | None = None
    error: str | None = None
    flags: list[str] = field(default_factory=list)
    # It was in a prompt's history, and not said in this stretch of the run.
    is_earlier: bool = False


class Transcript(Struct):
    # Empty if the run's events carry no text.
    parts: list[Part]
    more: bool = False


def get_transcripts(
    store: Store, project: str, run_ids: Sequence[str], limit: int = CALLS_A_PAGE, offset: int = 0
) -> dict[str, Transcript]:
    """Each run's, from `limit` of its model calls, tool calls and handoffs."""
    rows = store.query(
        f"SELECT {_READ} FROM events_stored FINAL WHERE project = {{project:String}} "
        "AND run_id IN {runs:Array(String)} AND type IN ('llm_call', 'tool_call', 'handoff') "
        "ORDER BY ts, type != 'llm_call', arrived, event_id LIMIT {limit:UInt64} OFFSET {offset:UInt64} BY run_id",
        {"project": project, "runs": list(run_ids), "limit": limit + 1, "offset": offset},
    )
    calls = defaultdict(list)
    for row in rows:
        given: dict[str, Any] = {name: value for name, value in row.items() if value != ""}
        calls[row["run_id"]].append(Event(ts=0, **given))
    return {run_id: _transcribe(calls[run_id], limit, is_continued=offset > 0) for run_id in run_ids}


def _transcribe(calls: list[Event], limit: int, is_continued: bool) -> Transcript:
    if not is_continued and not any(getattr(call, name) for call in calls for name in TEXTS):
        return Transcript([])
    writer = _Writer(is_continued)
    for call in calls[:limit]:
        writer.add(call)
    return Transcript(writer.parts, len(calls) > limit)


class _Writer:
    def __init__(self, is_continued: bool) -> None:
        self.parts: list[Part] = []
        self._is_continued = is_continued
        # How often each message has been shown, since a user can say `yes` twice.
        self._shown: Counter[Message] = Counter()
        self._agents: set[str] = set()
        self._by_call_id: dict[str, Part] = {}
        # Tools that a model asked for and that have not run yet, and tools that ran unasked.
        self._requested: list[Part] = []
        self._unclaimed: list[Part] = []

    def add(self, call: Event) -> None:
        if call.type == "llm_call":
            self._add_prompt(call)
            part = self._add_answer(call)
        elif call.type == "tool_call":
            part = self._add_tool_call(call)
        else:
            part = self._append(Part("handoff", call.agent, call.payload_text or "", call.to_agent))
        part.flags = flags_of(call)
        if call.status == "error":
            part.error = error_text(call) or "It failed."

    def _add_prompt(self, call: Event) -> None:
        messages = read_prompt(call.prompt_text) if call.prompt_text else []
        history = 0
        if call.agent not in self._agents:
            is_midway = self._is_continued and bool(messages) and messages[-1].role != "user"
            history = len(messages) if is_midway else _start_of_question(messages)
        self._agents.add(call.agent)
        seen: Counter[Message] = Counter()
        for index, message in enumerate(messages):
            seen[key := _key(message)] += 1
            if seen[key] > self._shown[key]:
                self._show(message, call.agent, is_earlier=index < history and message.role != "system")

    def _add_answer(self, call: Event) -> Part:
        said = read_answer(call.response_text) if call.response_text else []
        parts = [self._show(message, call.agent) for message in said]
        self._requested += [part for part in parts if part.role == "tool"]
        answer = next((part for part in reversed(parts) if part.role == "assistant"), None)
        # Flags and errors need a place, also when there is no answer.
        needs_one = not parts or call.status == "error" or bool(flags_of(call))
        return answer or (self._append(Part("assistant", call.agent)) if needs_one else Part("assistant", call.agent))

    def _add_tool_call(self, call: Event) -> Part:
        part = _take(self._requested, call.tool, call.args_text)
        if part is None:
            part = self._append(Part("tool", call.agent, name=call.tool))
            self._unclaimed.append(part)
        part.arguments, part.text = part.arguments or call.args_text, call.result_text or ""
        return part

    def _show(self, message: Message, agent: str, is_earlier: bool = False) -> Part:
        self._shown[_key(message)] += 1
        if message.role == "request":
            part = None if is_earlier else _take(self._unclaimed, message.tool, message.text, exactly=True)
            part = part or self._append(Part("tool", agent, "", message.tool, message.text, is_earlier=is_earlier))
            self._by_call_id[message.call_id] = part
            return part
        asked = self._by_call_id.get(message.call_id) if message.role == "tool" else None
        if asked and (not asked.text or canonical(asked.text) == canonical(message.text)):
            asked.text = asked.text or message.text
            self._requested = [each for each in self._requested if each is not asked]
            return asked
        name = message.tool or (asked.name if asked else None)
        return self._append(Part(message.role, agent, message.text, name, is_earlier=is_earlier))

    def _append(self, part: Part) -> Part:
        self.parts.append(part)
        return part


def _key(message: Message) -> Message:
    return message._replace(text=canonical(message.text) if message.role == "request" else message.text.strip())


def _start_of_question(messages: list[Message]) -> int:
    """Where the user's last messages begin. What comes before them is from earlier runs."""
    index = max((at for at, message in enumerate(messages) if message.role == "user"), default=0)
    while index and messages[index - 1].role == "user":
        index -= 1
    return index


def _take(waiting: list[Part], tool: str | None, arguments: str | None, exactly: bool = False) -> Part | None:
    """Remove the call of this tool with these arguments, or else its oldest."""
    named = [index for index, part in enumerate(waiting) if part.name == tool]
    wanted = canonical(arguments or "")
    matching = [index for index in named if canonical(waiting[index].arguments or "") == wanted]
    chosen = matching if exactly else matching or named
    return waiting.pop(chosen[0]) if chosen else None
