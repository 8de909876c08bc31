"""Output that has come apart: a model that loops, or text that is no longer text. Neither depends on the language."""

import re

# A model that has fallen into a loop stays in it, so the end of the answer shows it.
_TAIL = 4096
_PROBE = 24
_MIN_LOOP = 200
# A line to write on, or one that ends a section, can be long.
_MIN_RULE = 1000
_MIN_REPEATS = 5
_TEMPLATE_TOKEN = re.compile(r"<\|[a-z_]{3,24}\|>|<unk>|\[/INST\]|<(?:start|end)_of_turn>|<｜[^｜]{3,30}｜>")  # noqa: RUF001


def is_repetitive(text: str) -> bool:
    """Whether it ends in a loop. The period is the distance back to where its last few characters stood before."""
    text = text[-_TAIL:]
    before = text.rfind(text[-_PROBE:], 0, -1) if len(text) >= _MIN_LOOP else -1
    if before < 0:
        return False
    period = len(text) - _PROBE - before
    length = max(period * _MIN_REPEATS, _MIN_LOOP if text[-_PROBE:].strip("\\_-=* \n") else _MIN_RULE)
    return length <= len(text) and text[-length:-period] == text[period - length :]


def is_garbled(text: str) -> bool:
    """Bytes that were not text, or the chat template's own tokens. An answer that shows code may be about those."""
    tail = text[-_TAIL:]
    broken = tail.count("\ufffd") + tail.count("\0") >= 3
    return (broken or (("<" in tail or "[/" in tail) and _TEMPLATE_TOKEN.search(tail) is not None)) and "`" not in text
