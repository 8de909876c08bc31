"""Compare a call's input with a recorded one, and show how they differ."""

import difflib
import json
from collections.abc import Iterator
from typing import Any

from headwater.replaying.format.redaction import PLACEHOLDER, Rules, placeholder_of, shared_length, split_rules

MAX_DIFF_LINES = 80
MAX_LINE_LENGTH = 240
# They say how the answer is delivered, and not what is asked.
_DELIVERY = ("stream", "stream_options")


class Masker:
    """Takes out of an input what may differ: the named fields, and text that matches the patterns."""

    def __init__(self, ignore: Rules = ()) -> None:
        self._names, self._patterns = split_rules(ignore)

    def comparable(self, data: Any, is_http: bool) -> Any:
        if is_http:
            data = {key: value for key, value in data.items() if key not in _DELIVERY}
        return self._mask(data) if self._names or self._patterns else data

    def _mask(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._mask(item) for key, item in data.items() if key not in self._names}
        if isinstance(data, list):
            return [self._mask(item) for item in data]
        for pattern in self._patterns if isinstance(data, str) else ():
            data = pattern.sub("[ignored]", data)
        return data


def fingerprint(data: Any) -> str:
    return json.dumps(data, sort_keys=True)


def same_but_for_secrets(recorded: Any, actual: Any) -> bool:
    """A placeholder stands for any secret, since a test seldom has the credentials that production had."""
    if isinstance(recorded, dict):
        return (
            isinstance(actual, dict)
            and recorded.keys() == actual.keys()
            and all(same_but_for_secrets(item, actual[key]) for key, item in recorded.items())
        )
    if isinstance(recorded, list):
        return (
            isinstance(actual, list)
            and len(recorded) == len(actual)
            and all(map(same_but_for_secrets, recorded, actual))
        )
    if recorded == actual:
        return isinstance(recorded, bool) == isinstance(actual, bool)
    if not isinstance(recorded, str) or not isinstance(actual, str | int):
        return False
    return bool(PLACEHOLDER.fullmatch(recorded)) or _fits(recorded, str(actual))


def _fits(recorded: str, actual: str) -> bool:
    first, *literals = PLACEHOLDER.split(recorded)
    if not literals or not actual.startswith(first) or not actual.endswith(literals[-1]):
        return False
    start = len(first)
    for index, (placeholder, literal) in enumerate(zip(PLACEHOLDER.findall(recorded), literals, strict=True), 1):
        held = PLACEHOLDER.match(actual, start)
        shortest = held.end() if held else start + 1
        end = len(actual) - len(literal) if index == len(literals) else actual.find(literal, shortest)
        secret = actual[start:end]
        if end < shortest or (held and end > shortest):
            return False
        if len(secret.split()) != 1 and placeholder_of(secret) != placeholder:
            return False
        start = end + len(literal)
    return True


def difference(before: Any, after: Any, labels: tuple[str, str] = ("recorded", "now")) -> str:
    """A unified diff with a line for each value, which names its place. Safe to print."""
    old, new = list(_lines(before, "")), list(_lines(after, ""))
    lines = [line for line in difflib.unified_diff(old, new, *labels, lineterm="", n=1) if not line.startswith("@@")]
    removed, added = ([line[1:] for line in lines[2:] if line[0] == sign] for sign in "-+")
    rivals = {**dict(zip(removed, added, strict=False)), **dict(zip(added, removed, strict=False))}
    shown = [line[0] + _shortened(line[1:], rivals.get(line[1:], "")) for line in lines[:MAX_DIFF_LINES]]
    if len(lines) > MAX_DIFF_LINES:
        shown.append(f"... and {len(lines) - MAX_DIFF_LINES} more lines")
    return "\n".join(map(printable, shown))


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def _shortened(line: str, rival: str) -> str:
    """Keep the place, and the part where the line parts from the one that it is compared with."""
    if len(line) <= MAX_LINE_LENGTH:
        return line
    parting = shared_length(line, rival)
    third = MAX_LINE_LENGTH // 3
    if parting < 2 * third:
        return f"{line[:MAX_LINE_LENGTH]}..."
    end = parting + third
    return f"{line[:third]}...{line[parting - third : end]}{'...' if end < len(line) else ''}"


def _lines(data: Any, path: str) -> Iterator[str]:
    if isinstance(data, dict) and data:
        for key in sorted(data):
            yield from _lines(data[key], f"{path}.{key}" if path else key)
    elif isinstance(data, list) and data:
        for index, item in enumerate(data):
            yield from _lines(item, f"{path}[{index}]")
    else:
        for part in data.splitlines(keepends=True) or [""] if isinstance(data, str) else [data]:
            yield f"{path or 'value'}: {json.dumps(part, ensure_ascii=False)}"
