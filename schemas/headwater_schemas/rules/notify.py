"""The `notify` section: which findings page."""

from typing import Literal

from headwater_schemas.durations import Duration
from headwater_schemas.rules.section import Thresholds


class NotifyRules(Thresholds, kw_only=True, frozen=True):
    # The least severe finding that pages. Without it, that depends on the code and on what is usual.
    page: Literal["warn", "alert", "never"] | None = None
    # Codes that are stored and shown but never page. `*` stands for any text.
    mute: tuple[str, ...] = ()
    # How long a page about runs stays open after its last finding, so that it does not flap as runs come and go.
    hold: Duration = Duration(300)
