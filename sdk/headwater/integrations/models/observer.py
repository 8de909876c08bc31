"""Turn one exchange with a model into its `llm_call` and, if it is streamed, live events."""

from collections.abc import Mapping
from typing import Any

from headwater.core.position import Position
from headwater.core.safety import harmless
from headwater.delivery import client
from headwater.integrations.models import background, requests, review, transcripts
from headwater.integrations.models.apis.reader import THINKING, Reader, word
from headwater.integrations.models.lone_calls import LoneCall
from headwater.integrations.models.response import Response
from headwater.integrations.models.routes import recognise
from headwater.tracing import feedback, unknown_tools
from headwater.tracing.content import BYTES_PER_TOKEN, describe
from headwater.tracing.exchange import Exchange
from headwater.tracing.spans import ModelFunction, Run, Span, enclosing_turn
from headwater.tracing.streams import Activity, excuse_silence


@harmless
def begin_exchange(request: Any, *, can_answer: bool = False) -> Exchange | None:
    """Watch this request, if it is to a model. `can_answer` says that the interceptors will be asked about it."""
    exchange = recognise(request)
    if exchange is None:
        return None
    # `headwater.model` is how a call that cannot be replayed is made so, and that has an event of its own.
    is_marked = any(isinstance(each, ModelFunction) for each in exchange.position.lineage())
    if is_marked and not (can_answer and exchange.is_replayable):
        return None
    _observe(exchange)
    return exchange


@harmless
def _observe(exchange: Exchange) -> None:
    """Guarded by itself, so that interceptors are asked even if this fails."""
    if exchange.is_retrieval:
        exchange.listeners.append(background.Retrieval(exchange, lambda found: ModelCall(exchange).finish_later(found)))
    else:
        exchange.listeners.append(ModelCall(exchange))


class ModelCall(Span):
    event_type = "llm_call"

    def __init__(self, exchange: Exchange) -> None:
        position, body = exchange.position, exchange.body
        self._body, self._requested, self._around = body, exchange.model, position
        self._response = Response(exchange, self._on_event)
        self._is_background = body.get("background") is True or exchange.is_retrieval
        self._operation = exchange.api if exchange.api in ("embeddings", "compaction") else None
        fields: dict[str, Any] = {
            "provider": requests.provider_of(exchange),
            "attempt": exchange.attempt,
            "operation": self._operation,
        }
        self._configuration = None  # Only a call that an agent's answer comes from has one.
        if body:
            as_text = None if self._operation else lambda: transcripts.prompt_text(body)
            fields |= describe("prompt", requests.conversation_of(body), as_text) or {}
        if body and not self._operation:
            self._configuration = requests.configuration_of(body, client.agent_at(position), position.run_id)
            fields["prompt_version"] = self._configuration["prompt_version"]
            unknown_tools.report(position.lineage()[-1], position.agent)
        self._labels = requests.labels_of(body)
        position.learn(self._labels)
        self._own_run: LoneCall | None = None
        # Streams are told apart by run. Without one, concurrent calls would pass for a spike and hide a hang.
        if exchange.streamed or not (position.span_id or self._is_background):
            position = self._in_a_run(position, fields)
        super().__init__(position, {}, fields)
        self.run_labels = position.run_labels if self.run_id else self._labels | position.run_labels
        self._activity = Activity(self) if exchange.streamed else excuse_silence(self, "model")
        self._hosted_tool: Activity | None = None

    def _in_a_run(self, position: Position, fields: dict[str, Any]) -> Position:
        if position.run_id is None:
            task_type = "embeddings" if self._operation == "embeddings" else "model_call"
            self._own_run = LoneCall.of(position, task_type, fields.get("prompt_hash"), fields["attempt"], self._labels)
        return self._own_run or position

    def on_response(self, status: int, headers: Mapping[str, str]) -> None:
        self._response.begin(status, headers)

    def on_chunk(self, data: bytes) -> None:
        if not self.closed:
            self._response.feed(data)
            if self._response.reader.done or self._response.reader.error:  # The client may stop reading here.
                self._end(None)

    def on_end(self, error: BaseException | None) -> None:
        if not self.closed:
            self._response.end(error)
            self._end(error)

    def _on_event(self, output: str) -> None:
        if output:
            self.fields.setdefault("ttft_ms", self.elapsed_ms())
        work = self._response.reader.hidden_work
        if self._activity is None or not (output or work):  # A ping is neither.
            return
        if self._hosted_tool and self._hosted_tool.tool != work:
            self._hosted_tool.close()
            self._hosted_tool = None
        if output:
            self._activity.tokens(max(1, len(output) / BYTES_PER_TOKEN))
        if work == THINKING:
            self._activity.think()
        elif work and self._hosted_tool is None:
            self._hosted_tool = Activity(self, work)

    def _end(self, error: BaseException | None) -> None:
        for activity in filter(None, (self._hosted_tool, self._activity)):
            activity.close()
        self._activity = None
        response, self.closed = self._response, True
        reader = response.reader
        if self._is_background and reader.response_id and not (reader.done or reader.error):
            self._body = {name: value for name, value in self._body.items() if name in ("tools", "text", "prompt")}
            background.expect(reader.response_id, self.finish_later)
        # The client follows a redirect with a new request, which is the call.
        elif not 300 <= response.status < 400:
            self._conclude(response, response.verdict(error))
            return
        if self._own_run:
            self._own_run.close()

    def finish_later(self, response: Response) -> None:
        """For a response that was made in the background."""
        if self._activity:
            self._activity.close()
        self._own_run = None
        if not self.run_id and not self._around.span_id:
            run = self._in_a_run(self._around, self.fields)
            self.labels = {**run.labels, "parent_id": self.span_id}
            self.run_labels, self._parent_id = run.run_labels, run.span_id
        self._conclude(response, response.verdict(None))

    def _conclude(self, response: Response, ending: dict[str, Any]) -> None:
        reader = response.reader
        model = word(reader.model) or word(self._requested)
        answered = 200 <= response.status < 300 and ending.get("status") != "error"
        self.set(model=model, response_id=word(reader.response_id), **response.charges())
        if self._is_background and reader.response_id:
            background.expect(reader.response_id, None)
            self.set(event_id=f"response-{reader.response_id}")
        if not self._operation and (substance := reader.answer.substance):
            self.set(**describe("response", substance, lambda: transcripts.response_text(reader.answer)) or {})
        if self._configuration:
            if turn := enclosing_turn(self._around):
                # A failed call knows only the name it asked for, which would look like a change of model.
                turn.note_model_call({**self._configuration, "model": model if answered else None})
            if answered and reader.finish_reason not in (None, "cancelled"):
                self._review(reader)
        self.closed = False
        self.close(**ending)
        for call in reader.side_calls():
            self.emit("llm_call", provider=self.fields["provider"], status="ok", **call)
        self._body = {}
        if self._own_run:
            self._own_run.end(ending)

    @harmless
    def _review(self, reader: Reader) -> None:
        run = self.lineage()[-1]
        self.flags += review.flags_of(self._body, reader) + feedback.own_flags(reader.answer.text)
        if isinstance(run, Run):
            run.lost_answer = review.is_lost(reader, self.flags)
        # Every agent that is shown the user's message would count it again.
        if not (isinstance(run, Run) and run.has_upset_user) and (found := review.flags_of_user(self._body)):
            self.flags += found
            if isinstance(run, Run):
                run.has_upset_user = True
        if self._own_run is None:
            for call in review.calls_of_unknown_tools(self._body, reader):
                unknown_tools.expect(self._around, call.name, call.arguments)

    def _ending(self, error: BaseException | None) -> dict[str, Any]:
        return {}  # The verdict has said it all.
