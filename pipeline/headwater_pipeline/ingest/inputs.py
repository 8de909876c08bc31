"""Input that may be spans: a file of events or OTLP/JSON, and spans as Headwater itself passes them on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import msgspec

from headwater_pipeline.files import Progress, decode_blocks, open_text
from headwater_pipeline.ingest import otlp
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import Event
from headwater_schemas.limits import MAX_PAYLOAD_VALUES
from headwater_schemas.plurals import counted
from headwater_schemas.span import Span
from headwater_schemas.splitting import split_lines

_SPAN = msgspec.json.Decoder(Span)
_MAX_SORTS = 1000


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


class SpanSurvey:
    """Notices when no span of an input is one that gives an event."""

    def __init__(self) -> None:
        self._understood, self._spans = False, 0
        self._sorts: Counter[tuple[str, str]] = Counter()

    def add(self, spans: Iterable[Span]) -> None:
        for span in () if self._understood else spans:
            self._understood = (
                self._understood or span.kind not in ("unknown", "structure", "message") or bool(span.event)
            )
            self._spans += 1
            if len(self._sorts) < _MAX_SORTS or (span.name, span.scope) in self._sorts:
                self._sorts[span.name, span.scope] += 1

    def complaint(self) -> str | None:
        if self._understood or not self._spans:
            return None
        commonest = ", ".join(
            f"{name!r:.60} from {scope or 'no scope'!r:.60} ({times:,})"
            for (name, scope), times in self._sorts.most_common(3)
        )
        return (
            f"of {counted(self._spans, 'span')}, none was understood as a model call, a tool call or an agent's turn. "
            f"The commonest: {commonest}. docs/opentelemetry.md lists the conventions that are read"
        )


def decode_spans(json_lines: bytes) -> tuple[list[Span], list[BadInput]]:
    spans, bad = [], []
    for number, line in islice(split_lines(json_lines), MAX_PAYLOAD_VALUES):
        try:
            spans.append(_SPAN.decode(line))
        except (ValueError, RecursionError) as error:
            bad.append(BadInput(number, f"not a span of Headwater's; send OTLP to /v1/traces: {error}", line))
    return spans, bad
