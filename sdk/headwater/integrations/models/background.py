"""OpenAI's background responses, whose counts come with a later request, perhaps from another process."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping

from headwater.core import lifecycle
from headwater.integrations.models.apis.openai import ResponsesReader
from headwater.integrations.models.response import Response
from headwater.tracing.exchange import Exchange

MAX_REMEMBERED = 1000
# A response that another process began counts only while it is this fresh. The server drops a repeat by its id.
FRESH_SECONDS = 3600

Finish = Callable[[Response], object]

_begun: OrderedDict[str, Finish | None] = OrderedDict()  # None once it has been counted.


def expect(response_id: str, finish: Finish | None) -> None:
    with lifecycle.lock:
        _begun[response_id] = finish
        if len(_begun) > MAX_REMEMBERED:
            _begun.popitem(last=False)


class Retrieval:
    """Listens to a request for a response, and finishes its call the first time that it is seen to have ended."""

    def __init__(self, exchange: Exchange, finish_unknown: Finish) -> None:
        self._response, self._finish_unknown = Response(exchange), finish_unknown

    def on_response(self, status: int, headers: Mapping[str, str]) -> None:
        self._response.begin(status, headers)

    def on_chunk(self, data: bytes) -> None:
        self._response.feed(data)

    def on_end(self, error: BaseException | None) -> None:
        self._response.end(error)
        reader = self._response.reader
        if not (isinstance(reader, ResponsesReader) and reader.done and reader.response_id):
            return
        is_news = reader.is_background and time.time() - (reader.completed_at or time.time()) < FRESH_SECONDS
        with lifecycle.lock:
            finish = _begun.get(reader.response_id, self._finish_unknown if is_news else None)
            if finish:
                expect(reader.response_id, None)
        if finish:
            finish(self._response)
