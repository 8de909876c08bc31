"""Read each API's messages and responses, whole or streamed, into the same few facts."""

from headwater.integrations.models.apis.anthropic import AnthropicReader
from headwater.integrations.models.apis.bedrock import CompletionReader, ConverseReader
from headwater.integrations.models.apis.embeddings import EmbeddingsReader
from headwater.integrations.models.apis.gemini import GeminiReader
from headwater.integrations.models.apis.openai import ChatReader, ResponsesReader
from headwater.integrations.models.apis.reader import Reader
from headwater.tracing.exchange import Api

READERS: dict[Api, type[Reader]] = {
    "chat": ChatReader,
    "responses": ResponsesReader,
    "compaction": ResponsesReader,
    "anthropic": AnthropicReader,
    "gemini": GeminiReader,
    "converse": ConverseReader,
    "invoke": CompletionReader,  # Until the response shows its form.
    "embeddings": EmbeddingsReader,
}
