"""The `live` section: stalls, spikes, thrash and health."""

from typing import Annotated

from msgspec import Meta

from headwater_schemas.durations import Duration
from headwater_schemas.limits import MAX_NUMBER
from headwater_schemas.rules.section import Thresholds

Multiple = Annotated[float, Meta(gt=1, le=MAX_NUMBER)]
Changes = Annotated[int, Meta(ge=2, le=100)]
Rate = Annotated[float, Meta(gt=0, le=MAX_NUMBER)]

_DURATIONS = ("stall_active", "stall_thinking", "stall_waiting", "climb_for", "thrash_window", "quiet", "expire_after")


class LiveRules(Thresholds, kw_only=True, frozen=True):
    # How long a stream may go without output in each state. Twice as long is an alert.
    stall_active: Duration = Duration(10)
    stall_thinking: Duration = Duration(30)
    stall_waiting: Duration = Duration(300)
    # Output under this share of the usual rate counts as none.
    trickle_share: Annotated[float, Meta(ge=0, lt=1)] = 0.05

    # Multiples of the usual peak rate: the stream's own, but the agent's for `spike_agent_ratio`.
    spike_ratio: Multiple = 1.5
    spike_agent_ratio: Multiple = 2.5
    spike_burst_ratio: Multiple = 4.0
    spike_alert_ratio: Multiple = 3.0
    climb_for: Duration = Duration(30)

    thrash_changes: Changes = 4
    thrash_alert_changes: Changes = 6
    thrash_window: Duration = Duration(4)

    # A finding resolves once its cause has been gone for this long.
    quiet: Duration = Duration(5)
    # A stream that never finishes is forgotten after this long without an event.
    expire_after: Duration = Duration(900)

    # One stream's expected tokens a second, for health. An end that is left out is learned.
    rate_low: Rate | None = None
    rate_high: Rate | None = None

    def __post_init__(self) -> None:
        for name in _DURATIONS:
            if getattr(self, name) < 1:
                raise ValueError("must be at least 1s")
