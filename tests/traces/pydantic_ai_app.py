"""A Pydantic AI program that knows OpenTelemetry and nothing of Headwater."""

from opentelemetry import baggage, context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.processor.baggage import ALLOW_ALL_BAGGAGE_KEYS, BaggageSpanProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent

provider = TracerProvider()
provider.add_span_processor(BaggageSpanProcessor(ALLOW_ALL_BAGGAGE_KEYS))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()

clerk = Agent("openai-chat:gpt-4o", name="clerk")


@clerk.tool_plain
def stock(item: str) -> int:
    return 3


context.attach(baggage.set_baggage("user.id", "u-17"))
clerk.run_sync("Any rope?", conversation_id="chat-3", run_id="job-7", metadata={"tenant": "acme"})
