"""A version for each system prompt, which stays the same when only the values filled into its template change.

A place is a blank once several prompts of one agent differ there. An edit makes only two: before and after. The version
is a hash of the text around the blanks, so every process that has seen a few prompts arrives at the same one.
"""

import functools
import re
from collections import deque

from headwater.core import lifecycle
from headwater.delivery.encoding import short_hash
from headwater.integrations.models.templates import Template, learn_template

MAX_AGENTS = 64
MAX_PROMPT_LENGTH = 64_000
MAX_SAMPLES = 8
MAX_TEMPLATES = 8
# A version that has held for this many runs in a row was a release, and earlier ones say nothing about blanks.
SETTLED_RUNS = 10
# Learning takes milliseconds, so prompts that never settle get it on a share of calls, after the first few.
FIRST_LESSONS = 24
LESSONS_A_CALL = 0.02

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_UUID = r"\b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b"
# Dates change too slowly to be told from edits.
_ISO_DATE = r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?"
_WRITTEN_DATE = (
    r"\b(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    rf"(?:{_MONTH} {_DAY},? |{_DAY} {_MONTH},? |\d\d?/\d\d?/)20\d\d\b(?:,? (?:at )?\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?)?"
)
# Each after a sign of it that is much quicker to look for.
_VOLATILE = [
    (re.compile(sign), re.compile(pattern))
    for sign, pattern in ((r"-[0-9a-fA-F]{4}-", _UUID), (r"-\d\d-", _ISO_DATE), (r"20\d\d", _WRITTEN_DATE))
]


@functools.lru_cache(maxsize=16)
def _masked(prompt: str) -> str:
    for sign, pattern in _VOLATILE:
        if sign.search(prompt):
            prompt = pattern.sub("*", prompt)
    return prompt


class _History:
    """What one agent's prompts have been."""

    def __init__(self) -> None:
        self._samples: deque[str] = deque(maxlen=MAX_SAMPLES)
        self._templates: list[Template] = []
        self._lessons = float(FIRST_LESSONS)
        self._version, self._run_id, self._runs = "", "", 0

    def version_of(self, text: str, run_id: str | None) -> str:
        self._lessons = min(FIRST_LESSONS, self._lessons + LESSONS_A_CALL)
        template = self._fitting(text) or self._learn(text)
        version = template.version if template else short_hash(text.encode())
        if version != self._version:
            self._version, self._runs = version, 0
        if run_id is None or run_id != self._run_id:
            self._run_id, self._runs = run_id or "", self._runs + 1
            if self._runs == SETTLED_RUNS:
                kept = [each for each in list(self._samples) if each == text or (template and template.fits(each))]
                self._samples = deque(kept, maxlen=MAX_SAMPLES)
        return version

    def _fitting(self, text: str) -> Template | None:
        """Of several, the one with the most blanks, which is where all processes end up."""
        return min((each for each in self._templates if each.fits(text)), key=lambda each: each.size, default=None)

    def _learn(self, text: str) -> Template | None:
        samples = list(self._samples)
        if text in samples:
            return None
        self._samples.append(text)
        if len(samples) < 2 or self._lessons < 1:
            return None
        self._lessons -= 1
        if template := learn_template(text, samples):
            self._templates = [template, *self._templates[: MAX_TEMPLATES - 1]]
        return template


_histories: dict[str, _History] = {}


def version_of(prompt: str, agent: str, run_id: str | None) -> str:
    text = _masked(prompt)
    if len(text) > MAX_PROMPT_LENGTH:
        return short_hash(text.encode())
    with lifecycle.lock:
        history = _histories[agent] = _histories.pop(agent) if agent in _histories else _History()
        if len(_histories) > MAX_AGENTS:
            del _histories[next(iter(_histories))]
    return history.version_of(text, run_id)
