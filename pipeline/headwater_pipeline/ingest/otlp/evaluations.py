"""OpenTelemetry's evaluation results, which become scores."""

import orjson
from xxhash import xxh3_64_hexdigest

from headwater_pipeline.ingest.otlp.wire.raw import Attributes, RawSpan, amount, text
from headwater_schemas.decoding import BadInput
from headwater_schemas.span import Span

EVALUATION = "gen_ai.evaluation.name"
_VALUE = "gen_ai.evaluation.score.value"
_GOOD = "pass passed correct relevant true yes good positive thumbs_up"
_BAD = "fail failed incorrect not_relevant irrelevant false no bad negative thumbs_down"
_BY_LABEL = dict.fromkeys(_GOOD.split(), 1.0) | dict.fromkeys(_BAD.split(), 0.0)


def scores(span: Span, raw: RawSpan, bad: list[BadInput]) -> list[Span]:
    """The results that a span or log record holds, in its attributes or events. One that has no scale goes to `bad`."""
    found = []
    for number, attributes in enumerate((raw.attributes, *(event for _, event in raw.events))):
        if (name := text(attributes, EVALUATION)) is None:
            continue
        try:
            value = _value(attributes)
        except ValueError as error:
            shown = {key: str(given) for key, given in attributes.items() if key.startswith("gen_ai.evaluation.")}
            bad.append(BadInput(1, str(error), orjson.dumps(shown)))
            continue
        if value is not None:
            score = Span(
                project=span.project,
                trace_id=span.trace_id,
                span_id=xxh3_64_hexdigest(f"{span.span_id} score {number}".encode()),
                parent_id=span.parent_id if span.kind == "note" else span.span_id,
                started_at=span.ended_at,
                ended_at=span.ended_at,
                name=name,
                kind="score",
                scope=span.scope,
                run_id=text(attributes, "headwater.run_id") or span.run_id,
                thread=(span.labels or {}).get("session_id") or span.thread,
                response_id=text(attributes, "gen_ai.response.id"),
                score=value,
            )
            found.append(score)
    return found


def _value(attributes: Attributes) -> float | None:
    """From 0 to 1, or None if the evaluator itself failed. Raises ValueError."""
    value, most = amount(attributes, _VALUE), amount(attributes, "headwater.score.max")
    label = _BY_LABEL.get((text(attributes, "gen_ai.evaluation.score.label") or "").strip().lower())
    if value is not None and most and value <= most:
        return value / most
    # The conventions give no scale. A 1 that failed is the bottom of a scale, not the top.
    if value is not None and value <= 1 and (value, label) != (1, 0):
        return value
    if label is None and "error.type" not in attributes:
        raise ValueError(
            f"evaluation {text(attributes, EVALUATION)!r:.80}: give {_VALUE} from 0 to 1, its highest value in "
            "headwater.score.max, or a label such as pass or fail"
        )
    return label
