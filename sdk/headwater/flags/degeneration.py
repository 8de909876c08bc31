"""Output that has come apart: a model that loops, or text that is no longer text. Neither depends on the language."""

import re

# A model that has fallen into a loop stays in it, so the end of the answer shows it.
_TAIL = 4096
_PROBE = 24
_MIN_LOOP = 200
_MIN_REPEATS = 5
_MIN_SENTENCE = 20
_LIST_MARKS = "0123456789.)-* "
_TEMPLATE_TOKEN = re.compile(r"<\|[a-z_]{3,24}\|>|<unk>|\[/INST\]|<(?:start|end)_of_turn>|<｜[^｜]{3,30}｜>")  # noqa: RUF001


def is_repetitive(text: str) -> bool:
    if len(text) < _MIN_LOOP:
        return False
    tail = text[-_TAIL:]
    return _ends_in_a_loop(tail) or _is_mostly_repeats(tail)


def _ends_in_a_loop(text: str) -> bool:
    """The last few characters give the period, as the distance to where they stood before."""
    before = text.rfind(text[-_PROBE:], 0, -1)
    if before < 0:
        return False
    period = len(text) - _PROBE - before
    length = max(period * _MIN_REPEATS, _MIN_LOOP)
    return length <= len(text) and text[-length:-period] == text[period - length :]


def _is_mostly_repeats(text: str) -> bool:
    """A loop with a counter in it, or that wanders among a few sentences. Code and data repeat by their nature."""
    if "```" in text or "{" in text or "</" in text:
        return False
    parts = text.replace("。", "\n").replace(". ", "\n").split("\n")
    sentences = [part.lstrip(_LIST_MARKS) for part in parts if len(part) >= _MIN_SENTENCE]
    return len(sentences) >= 8 and len(set(sentences)) * 3 <= len(sentences)


def is_garbled(text: str) -> bool:
    """Bytes that were not text, or the chat template's own tokens. An answer that shows code may be about those."""
    tail = text[-_TAIL:]
    broken = tail.count("\ufffd") + tail.count("\0") >= 3
    return (broken or (("<" in tail or "[/" in tail) and _TEMPLATE_TOKEN.search(tail) is not None)) and "`" not in text
