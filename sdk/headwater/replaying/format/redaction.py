"""Replace secrets with placeholders. The same secret always gets the same one."""

import functools
import hashlib
import re
from collections.abc import Iterable
from typing import Any

Rules = Iterable[str | re.Pattern[str]]

PLACEHOLDER = re.compile(r"\[redacted:[0-9a-f]{6}\]")
MAX_KNOWN = 1000
# A shorter secret would also be found in innocent text.
MIN_KNOWN_LENGTH = 6

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:pass(?:word|wd|phrase)|secrets?|(?:api|access|secret|private|signing|account)_?keys?|token"
    r"|authorization|cookies?|credentials?)$"
)
_NOT_SECRET_NAME = re.compile(r"(?:page|next|continuation|pagination|sync|cursor|stop|eos|bos|pad|first|per)_token$")
_HEADER_NAMES = frozenset({"authorization", "proxy-authorization", "x-api-key", "api-key", "cookie", "set-cookie"})
# In JSON that is itself inside a string, a key can follow the `n` of an escaped line break.
_START = r"(?:(?<![\w-])|(?<=\\[nrt]))"
_KEY = re.compile(
    _START + r"(?:sk-(?=[\w-]*(?:[A-Z0-9]|[a-z]{16}))[\w-]{12,}"
    r"|[sr]k_(?:live|test)_\w{10,}|whsec_\w{16,}|(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}"
    r"|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{20,}|xox[abeprs]-[\w-]{10,}"
    r"|(?:hf|gsk|npm)_[A-Za-z0-9]{30,}|xai-[A-Za-z0-9]{30,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-(?!----)[^-]*)*(?:-----END [A-Z ]*PRIVATE KEY-----)?)",
    re.ASCII,
)
_AFTER_LABEL = (
    re.compile(r"(?i:authorization): *(?:(?:Bearer|Basic|Token) +|(?=[\w.~+/=-]{16}))(?P<secret>[\w.~+/=-]+)"),
    re.compile(r"\bBearer +(?=[A-Za-z.~+/-]*[\d_]|[\w.~+/-]{20})(?P<secret>[\w.~+/=-]{8,})"),
    re.compile(r"://[^\s/:@\"']{0,200}:(?P<secret>[^\s/@\"']{1,200})@"),
)
# A name and its value inside a text: as in JSON, code, a URL's query or an environment variable.
_NAMED = (
    re.compile(r"""(?<![\w-])(?P<name>[\w-]{3,60})["']? ?[:=] ?"(?P<secret>(?:[^"\\\n]|\\.){1,4096})\""""),
    re.compile(r"""(?<![\w-])(?P<name>[\w-]{3,60})["']? ?[:=] ?'(?P<secret>(?:[^'\\\n]|\\.){1,4096})'"""),
    re.compile(r"""(?<=\\")(?P<name>[\w-]{3,60})\\+": ?\\+"(?P<secret>[^"\\\n]{1,4096})\\+\""""),
    re.compile(r"""[?&;](?P<name>[\w-]{3,60})=(?P<secret>[^\s&;"'\\]+)"""),
    re.compile(r"""\b(?P<name>[A-Z][A-Z0-9_]{2,60})=(?P<secret>[^\s"'\\$]+)"""),
    # Unquoted, it must have a digit, or `password: required` and `token=token` would be taken for secrets.
    re.compile(r"(?<![\w-])(?P<name>[\w-]{3,60}) ?[:=] ?(?=[\w+/-]{0,200}\d)(?P<secret>[\w+/-]{6,200}+)(?![(\[]|\.\w)"),
)


def placeholder_of(secret: str) -> str:
    return f"[redacted:{hashlib.blake2b(secret.encode(errors='replace'), digest_size=3).hexdigest()}]"


@functools.lru_cache(maxsize=4096)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()


def shared_length(a: str, b: str) -> int:
    """How many characters two texts have in common at their start."""
    return next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def split_rules(rules: Rules) -> tuple[set[str], list[re.Pattern[str]]]:
    """Field names, and patterns to look for in text."""
    listed = [rules] if isinstance(rules, str | re.Pattern) else list(rules)
    return {each for each in listed if isinstance(each, str)}, [each for each in listed if not isinstance(each, str)]


class Redactor:
    """Remembers each secret that it finds, and from then on also replaces it where nothing marks it as one."""

    def __init__(self, more: Rules = ()) -> None:
        names, self._patterns = split_rules(more)
        self._names = {_snake_case(name) for name in names}
        self._secrets: dict[str, str] = {}  # By placeholder.
        self._known: re.Pattern[str] | None = None

    def remember(self, secret: str) -> str:
        """Returns its placeholder."""
        if PLACEHOLDER.search(secret):
            return secret
        placeholder = placeholder_of(secret)
        if placeholder not in self._secrets and len(self._secrets) < MAX_KNOWN:
            self._secrets[placeholder], self._known = secret, None
        return placeholder

    def redact(self, data: Any) -> Any:
        """A copy of encoded data with no secret in it."""
        known = len(self._secrets)
        redacted = self._walk(data, False)
        return redacted if len(self._secrets) == known else self._walk(data, False)

    def restore(self, data: Any) -> Any:
        """A copy with the secrets that this process has seen put back."""
        if isinstance(data, str):
            return PLACEHOLDER.sub(lambda found: self._secrets.get(found[0], found[0]), data)
        if isinstance(data, list):
            return [self.restore(item) for item in data]
        return {self.restore(key): self.restore(item) for key, item in data.items()} if isinstance(data, dict) else data

    def redact_pieces(self, pieces: list[str]) -> list[str]:
        """For a text that came as a stream. The pieces that held secrets are merged into the first of them."""
        whole = "".join(pieces)
        redacted = self.redact(whole)
        if redacted == whole:
            return pieces
        head = _count_within(pieces, shared_length(whole, redacted), len(pieces) - 1)
        rest = redacted[sum(map(len, pieces[:head])) :]
        shared_end = shared_length(whole[::-1], rest[::-1])
        tail = pieces[len(pieces) - _count_within(pieces[::-1], shared_end, len(pieces) - head - 1) :]
        middle = rest[: len(rest) - sum(map(len, tail))]
        return [*pieces[:head], middle, *[""] * (len(pieces) - head - len(tail) - 1), *tail]

    def _is_secret(self, name: str) -> bool:
        name = _snake_case(name[-100:])
        return name in self._names or bool(_SECRET_NAME.search(name) and not _NOT_SECRET_NAME.search(name))

    def _walk(self, data: Any, is_secret: bool) -> Any:
        if isinstance(data, str):
            redacted = self._text(data)  # This also learns the token in `Bearer ...`.
            return self.remember(data) if is_secret and data and not PLACEHOLDER.search(data) else redacted
        if isinstance(data, list):
            is_header = len(data) > 1 and str(_untagged(data[0]))[:30].lower() in _HEADER_NAMES
            return [self._walk(item, is_secret or (is_header and index > 0)) for index, item in enumerate(data)]
        if isinstance(data, dict):
            return self._mapping(data, is_secret)
        return self.remember(str(data)) if is_secret and type(data) is int and abs(data) >= 1000 else data

    def _mapping(self, data: dict[str, Any], is_secret: bool) -> dict[str, Any]:
        if data.get("$") == "dict":
            pairs = [
                [self._walk(key, False), self._walk(item, is_secret or self._is_secret(str(key)))]
                for key, item in data["value"]
            ]
            return {**data, "value": pairs}
        if _is_schema(data):  # It describes a parameter named `password`, and holds none.
            is_secret = False
        return {
            self._text(key): item
            if key in _VERBATIM
            else self._walk(item, is_secret or (self._is_secret(key) and "logprob" not in data))
            for key, item in data.items()
        }

    def _text(self, text: str) -> str:
        if len(text) < MIN_KNOWN_LENGTH and not self._patterns:
            return text
        for pattern in (_KEY, *self._patterns):
            text = pattern.sub(lambda found: found[0] and self.remember(found[0]), text)
        for pattern in (*_AFTER_LABEL, *_NAMED):
            text = pattern.sub(self._labelled, text)
        if self._known is None:
            long = (each for each in list(self._secrets.values()) if len(each) >= MIN_KNOWN_LENGTH)
            choices = "|".join(map(re.escape, sorted(long, key=len, reverse=True))) or "(?!)"
            self._known = re.compile(rf"{PLACEHOLDER.pattern}|(?:(?<![^\W_])|(?<=\\[nrt]))(?:{choices})(?![^\W_])")
        return self._known.sub(lambda found: self.remember(found[0]), text)

    def _labelled(self, found: re.Match[str]) -> str:
        name = found.groupdict().get("name")
        if name and not self._is_secret(name):
            return found[0]
        start, end = (index - found.start() for index in found.span("secret"))
        return found[0][:start] + self.remember(found["secret"]) + found[0][end:]


# What `values.encode` adds to say how a value is rebuilt.
_VERBATIM = frozenset({"$", "$class", "$bases", "$base64", "$zone", "$factory"})
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "object", "array")


def _is_schema(data: dict[str, Any]) -> bool:
    return data.get("type") in _SCHEMA_TYPES or "anyOf" in data or "$ref" in data or isinstance(data.get("type"), list)


def _untagged(data: Any) -> Any:
    value = data.get("value") if isinstance(data, dict) else data
    return value if isinstance(value, str) else ""


def _count_within(pieces: list[str], length: int, most: int) -> int:
    """How many of the first pieces fit in this many characters."""
    count = 0
    while count < most and (length := length - len(pieces[count])) >= 0:
        count += 1
    return count
