"""The `destinations` section: where notifications go, and which go where.

Checkpoints keep the rules, so a secret is never written in them: they name the variable or file that holds it.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

from headwater_schemas.rules.fields import Fields, read_name


class Kind(NamedTuple):
    """What a type of destination needs."""

    secret: bool = False
    default_url: str | None = None
    # Whoever knows its URL can post to it.
    url_is_secret: bool = False
    many_urls: bool = False


# Each has the module of its name in the pipeline's `alerts/channels`.
KINDS = {
    "alertmanager": Kind(many_urls=True),
    "slack": Kind(url_is_secret=True),
    "pagerduty": Kind(secret=True, default_url="https://events.pagerduty.com/v2/enqueue"),
    "webhook": Kind(secret=True),
}
FILTERS = ("project", "service", "environment")
_FIELDS = ("name", "type", "url", "secret", *FILTERS, "severity", "fallback")
_SOURCE_FORMS = "{env: VARIABLE} or {file: PATH}"


class Source(NamedTuple):
    """Where a value is: the `text` itself, or the name of an environment variable or a file."""

    place: Literal["text", "env", "file"]
    name: str


@dataclass(frozen=True)
class DestinationRule:
    name: str
    type: str
    urls: tuple[Source, ...] = field(repr=False)
    secret: Source | None = None
    # Patterns, of which one must match. With none, everything does.
    project: tuple[str, ...] = ()
    service: tuple[str, ...] = ()
    environment: tuple[str, ...] = ()
    # The least severity that it takes.
    severity: Literal["warn", "alert"] = "warn"
    # It takes only what no other destination in the rules does.
    fallback: bool = False


def read_destinations(document: Fields) -> tuple[DestinationRule, ...]:
    rules: dict[str, DestinationRule] = {}
    for entry in document.children("destinations", _FIELDS):
        if not (type_name := entry.required("type", partial(_read_choice, tuple(KINDS)), "")):
            continue
        kind, name = KINDS[type_name], entry.optional("name", read_name, type_name)
        if name in rules:
            entry.problem("name", f"two destinations are named {name!r}: give each its own name")
        if "secret" in entry.values and not kind.secret:
            entry.problem("secret", f"a destination of type {type_name} has none")
        read_url = entry.optional if kind.default_url else entry.required
        rules[name] = DestinationRule(
            name,
            type_name,
            urls=read_url("url", partial(_read_urls, kind), (Source("text", kind.default_url or ""),)),
            secret=entry.required("secret", _read_source, None) if kind.secret else None,
            project=entry.optional("project", _read_patterns, ()),
            service=entry.optional("service", _read_patterns, ()),
            environment=entry.optional("environment", _read_patterns, ()),
            severity=entry.optional("severity", partial(_read_choice, ("warn", "alert")), "warn"),
            fallback=entry.optional("fallback", _read_switch, False),
        )
    return tuple(rules.values())


def _read_choice(choices: tuple[str, ...], value: object) -> Any:
    if value not in choices:
        raise ValueError(f"must be one of {', '.join(choices)}, not {value!r:.40}")
    return value


def _read_switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"must be true or false, not {value!r:.40}")
    return value


def _read_patterns(value: object) -> tuple[str, ...]:
    if value == []:
        raise ValueError("must hold at least one pattern")
    return tuple(map(read_name, value if isinstance(value, list) else [value]))


def _read_source(value: object) -> Source:
    match value:
        case {"env": str(name), **rest} if name and not rest:
            return Source("env", name)
        case {"file": str(path), **rest} if path and not rest:
            return Source("file", path)
    raise ValueError(f"must be {_SOURCE_FORMS}, so that the secret stays out of the rules")


def _read_urls(kind: Kind, value: object) -> tuple[Source, ...]:
    written = value if isinstance(value, list) and value and kind.many_urls else [value]
    return tuple(dict.fromkeys(_read_url(kind, each) for each in written))


def _read_url(kind: Kind, value: object) -> Source:
    if kind.url_is_secret or isinstance(value, dict):
        return _read_source(value)
    if not (isinstance(value, str) and is_http_url(value)):
        raise ValueError(f"must be a URL that starts with http:// or https://, or {_SOURCE_FORMS}")
    if "@" in urlsplit(value).netloc:
        raise ValueError(f"holds a password, so it must be {_SOURCE_FORMS}")
    return Source("text", value)


def is_http_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and text.isprintable()
    except ValueError:
        return False
