"""How many spans came, by instrumentation and kind, so that a dialect that we do not understand is seen."""

from msgspec import Struct, field
from msgspec.structs import replace

from headwater_schemas.span import Span, SpanCount

_REPORT_EVERY = 2.0
# Past this many rows in a minute, the rest share one row a project.
_MAX_ROWS = 1000


class SpanCounter(Struct):
    minute: float = 0.0
    reported_at: float = 0.0
    rows: dict[str, SpanCount] = field(default_factory=dict)
    changed: dict[str, None] = field(default_factory=dict)

    def add(self, span: Span) -> None:
        scope, name = span.scope, span.name if span.kind == "unknown" else ""
        key = f"{span.project}\0{scope}\0{span.kind}\0{name}"
        if key not in self.rows and len(self.rows) >= _MAX_ROWS:
            scope = name = "(other)"
            key = f"{span.project}\0{span.kind}"
        row = self.rows.get(key)
        if row is None:
            self.minute = self.minute or span.arrived // 60 * 60
            row = SpanCount(project=span.project, minute=self.minute, scope=scope, kind=span.kind, name=name, spans=0)
            self.rows[key] = row
        row.spans += 1
        self.changed[key] = None

    def report(self, now: float, final: bool = False) -> list[SpanCount]:
        """The rows that have changed, at most every two seconds."""
        if not self.rows or not (final or now >= self.reported_at + _REPORT_EVERY):
            return []
        changed = [replace(self.rows[key]) for key in self.changed]
        self.changed, self.reported_at = {}, now
        if now >= self.minute + 60:
            self.rows, self.minute = {}, 0.0
        return changed
