import msgspec
import pytest


@pytest.fixture
def told():
    """The incidents that these events would send."""
    # Imported late, so that `--compiled` can still take effect.
    from headwater_pipeline.analysis import analyze
    from headwater_schemas.event import Event
    from headwater_schemas.rules import parse_rules

    def analyzed(events, rules=None, now=None):
        typed = [each if isinstance(each, Event) else msgspec.convert(each, Event) for each in events]
        return analyze(typed, parse_rules(rules or {}), now).incidents

    return analyzed
