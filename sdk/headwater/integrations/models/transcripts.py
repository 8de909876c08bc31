"""A call's prompt and answer as they are sent when content is on: in one form, whatever the API."""

import orjson

from headwater.integrations.models.apis.messages import Json, Message, entries_of, instructions_of, messages_in
from headwater.tracing.content import MAX_CONTENT_BYTES

_CUT_MARK = " [cut]"


def prompt_text(body: Json) -> str:
    """Valid JSON at any size. What does not fit is the oldest messages, which earlier calls have sent."""
    entries = [*({"role": "system", "content": each} for each in instructions_of(body)), *entries_of(body)]
    messages: list[Message] = []
    for message in (each for entry in entries for each in messages_in(entry)):
        if messages and messages[-1].role == message.role == "assistant":  # The Responses API splits them up.
            last = messages[-1]
            last.text, last.reasoning = last.text + message.text, last.reasoning + message.reasoning
            last.calls.update(message.calls)
        else:
            messages.append(message)
    first = next((index for index, each in enumerate(messages) if each.role != "system"), len(messages))
    share = MAX_CONTENT_BYTES // 2 if first < len(messages) else MAX_CONTENT_BYTES
    leading = [_fitted(each, share // first) for each in messages[:first]]
    room = MAX_CONTENT_BYTES - sum(len(each) + 1 for each in leading) - 64
    latest: list[bytes] = []
    for message in reversed(messages[first:]):
        data = _fitted(message, room) if not latest else orjson.dumps(message.as_json())
        room -= len(data) + 1
        if room < 0 and latest:
            break
        latest.append(data)
    omitted = len(messages) - len(leading) - len(latest)
    note = b',"omitted":%d' % omitted if omitted else b""
    return (b'{"messages":[%s]%s}' % (b",".join([*leading, *reversed(latest)]), note)).decode()


def response_text(answer: Message) -> str:
    if answer.calls or answer.reasoning:
        return _fitted(answer, MAX_CONTENT_BYTES).decode()
    return (answer.text + answer.refusal).encode()[:MAX_CONTENT_BYTES].decode(errors="ignore")


def _fitted(message: Message, size: int) -> bytes:
    """Its JSON, with the longest texts cut until that fits."""
    whole = message.as_json()
    places = [
        (whole, "content"),
        (whole, "reasoning"),
        *((each["function"], "arguments") for each in whole.get("tool_calls", ())),
    ]
    while len(data := orjson.dumps(whole)) > size:
        holder, name = max(places, key=lambda place: len(place[0].get(place[1], "")))
        text = holder.get(name, "")
        if len(text) <= 4 * len(_CUT_MARK):
            break
        holder[name] = text[: int(len(text) * max(0.5, size / len(data))) - 2 * len(_CUT_MARK)] + _CUT_MARK
    return data
