"""Say whose run this is, what was noticed in it, and how good it turned out to be."""

from collections.abc import Callable
from typing import Any, Self

from headwater.core.position import Position, activate, current
from headwater.core.safety import harmless, text_of, warn
from headwater.delivery import client
from headwater.tracing import propagation
from headwater.tracing.spans import Span, take_labels

rules: dict[str, Callable[[str], object]] = {}


class Labelling:
    """Labels the current run at once. As a `with` block, it labels the runs that start inside too."""

    def __init__(self, labels: dict[str, str]) -> None:
        self._labels = labels
        self._entered: list[tuple[Position, Position | None]] = []
        position = current()
        self._is_used = position.run_id is not None
        if self._is_used:
            position.run_labels.update(labels)

    def __enter__(self) -> Self:
        propagation.install()
        position = around = current()
        if around.run_id is None:
            position = Position(around.labels, around if around.labels else None, around.run_labels | self._labels)
        self._is_used = True
        self._entered.append((position, activate(position)))
        return self

    def __exit__(self, *_: object) -> None:
        position, previous = self._entered.pop()
        activate(previous)
        position.closed = position.closed or position.run_id is None

    def __del__(self) -> None:
        if not self._is_used:
            warn("label", "label() did nothing: outside a run, write `with headwater.label(...):` around the work")


def label(
    *,
    session_id: object = None,
    user_id: object = None,
    tenant: object = None,
    service: object = None,
    environment: object = None,
    app_run_id: object = None,
) -> Labelling:
    """Label the current run or, as a `with` block, each run that starts inside. These win over any that are found."""
    return Labelling(take_labels(dict(locals())))


def current_run_id() -> str | None:
    """The id to keep for a later `score`. None outside a run."""
    return current().run_id


@harmless
def flag(*names: str) -> None:
    """Put words of your own among the `flags` of the current tool call, else of the turn, else of the run."""
    spans = (each for each in current().lineage() if isinstance(each, Span) and each.has_event and not each.closed)
    if span := next(spans, None):
        span.flags += map(text_of, names)
    else:
        warn("flag", "flag() did nothing: no run, turn or tool call of this process is open here")


def flag_answers(name: str, test: Callable[[str], object]) -> None:
    """From now on, flag each model call of this process for whose answer `test(text)` is true. Keep the test quick."""
    rules[text_of(name)] = harmless(test)


def own_flags(answer: str) -> list[str]:
    return [name for name, test in list(rules.items()) if test(answer)]


@harmless
def score(
    name: str,
    score: float | bool,
    *,
    run_id: str | None = None,
    session_id: str | None = None,
    source: str | None = None,
    **fields: Any,
) -> None:
    """Grade a run or a conversation from 0 to 1, at any time and from any process. By default, the current run."""
    if run_id or session_id or current().run_id:
        client.emit(
            "score", name=name, score=float(score), run_id=run_id, session_id=session_id, source=source, **fields
        )
    else:
        warn("score", "score() did nothing: outside a run, it needs run_id or session_id")
