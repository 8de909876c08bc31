"""Input that may be spans: a file of events or OTLP/JSON, and spans as Headwater itself passes them on."""

from collections.abc import Iterator
from itertools import chain, islice

import msgspec

from headwater_pipeline.files import Progress, decode_blocks, open_text
from headwater_pipeline.ingest import otlp
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_PAYLOAD_VALUES
from headwater_schemas.span import Span
from headwater_schemas.splitting import split_lines

_SPAN = msgspec.json.Decoder(Span)


def read_inputs(
    path: str, progress: Progress | None = None
) -> Iterator[tuple[list[Event], list[Span], list[BadInput]]]:
    """Blocks in file order. Raises OSError."""
    blocks = open_text(path, progress)
    first = next(blocks, b"")
    if otlp.is_otlp(first):
        yield from (([], spans, bad) for spans, bad in otlp.read_spans(chain([first], blocks)))
    else:
        yield from ((events, [], bad) for events, bad in decode_blocks(chain([first], blocks)))


def decode_spans(json_lines: bytes) -> tuple[list[Span], list[BadInput]]:
    spans, bad = [], []
    for number, line in islice(split_lines(json_lines), MAX_PAYLOAD_VALUES):
        try:
            spans.append(_SPAN.decode(line))
        except (ValueError, RecursionError) as error:
            bad.append(BadInput(number, f"not a span of Headwater's; send OTLP to /v1/traces: {error}", line))
    return spans, bad
