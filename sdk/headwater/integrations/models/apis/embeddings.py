"""Embeddings, from any provider."""

import re

import orjson

from headwater.integrations.models.apis.messages import Json, at, items
from headwater.integrations.models.apis.reader import Counts, Reader, count, first, total

_NUMBERS = re.compile(rb'("(?:embedding|values)"\s*:\s*)(?:\[[^][]*\]|"[^"]*")')


def without_vectors(data: bytes | bytearray) -> object:
    """Parsing them would cost the caller more than all the rest."""
    return orjson.loads(_NUMBERS.sub(rb"\1[]", data))


class EmbeddingsReader(Reader):
    _tokens: int | None = None

    def read_event(self, event: Json) -> str:
        self._read_envelope(event)
        vertex = [at(each, "embeddings", "statistics", "token_count") for each in items(event.get("predictions"))]
        self._tokens = first(
            count(self.usage, "prompt_tokens"),
            count(self.usage, "total_tokens"),
            count(event, "usageMetadata", "promptTokenCount"),
            count(event, "inputTextTokenCount"),
            count(event, "prompt_eval_count"),
            count(event, "meta", "billed_units", "input_tokens"),
            total(*(int(each) for each in vertex if each)),
        )
        return ""

    def tokens(self) -> Counts:
        return {"input_tokens": self._tokens, "output_tokens": 0}
