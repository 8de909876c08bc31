"""Bad input as records, so that it is kept with its reason."""

import re
from collections.abc import Sequence

from headwater_pipeline.metrics.pipeline import REJECTED
from headwater_schemas.decoding import BadInput
from headwater_schemas.event import DEFAULT_PROJECT
from headwater_schemas.limits import MAX_REJECTED_BYTES
from headwater_schemas.record import Rejected

# The input may not be JSON, so its project is only looked for. It decides where the input is listed.
_PROJECT = re.compile(rb'"project"\s*:\s*"([^"\\]{1,256})"')


def set_aside(bad: Sequence[BadInput], source: str, batch_id: str, arrived: float) -> list[Rejected]:
    """`batch_id` must be the same whenever this batch is seen again."""
    REJECTED.inc(len(bad))
    return [
        Rejected(
            project=found[1].decode(errors="replace") if (found := _PROJECT.search(raw)) else DEFAULT_PROJECT,
            id=f"{batch_id}-{index}",
            arrived=arrived,
            source=source,
            line=line,
            reason=reason,
            raw=raw[:MAX_REJECTED_BYTES].decode(errors="backslashreplace"),
            size=len(raw),
        )
        for index, (line, reason, raw) in enumerate(bad)
    ]
