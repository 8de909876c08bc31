"""What one check found."""

from typing import Literal

from msgspec import Struct

# A clock that is further out than this makes times on pages and in notifications misleading.
CLOCK_TOLERANCE = 5.0


class Verdict(Struct):
    check: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    mend: str | None = None


def clock_verdict(whose: str, ahead: float) -> Verdict:
    """`ahead` is that clock less this machine's."""
    if abs(ahead) <= CLOCK_TOLERANCE:
        return Verdict("clocks", "ok", f"The clock of {whose} is within {CLOCK_TOLERANCE:g} s of this machine's.")
    way = "ahead of" if ahead > 0 else "behind"
    detail = f"The clock of {whose} is {abs(ahead):,.0f} s {way} this machine's."
    return Verdict("clocks", "warn", detail, "Run NTP on both.")
