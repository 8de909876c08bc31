"""Where pages go, from flags and the environment. These URLs hold secrets, so no message repeats one."""

import argparse
import os
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote, urlsplit

from headwater_schemas.rules.destinations import DestinationRule, Source, is_http_url

DEFAULT_PORT = 8470


@dataclass(frozen=True)
class Destinations:
    alertmanagers: tuple[str, ...] = field(default=(), repr=False)
    webhook: str | None = field(default=None, repr=False)
    heartbeat_url: str | None = field(default=None, repr=False)
    public_url: str = f"http://localhost:{DEFAULT_PORT}"

    @classmethod
    def from_args(cls, args: argparse.Namespace) -> Self:
        """Read what `add_destination_flags` added. Links default to this machine, on the command's `--port`."""
        return cls(
            alertmanagers=tuple(dict.fromkeys(args.alertmanager or ())),
            webhook=args.webhook,
            heartbeat_url=args.heartbeat_url,
            public_url=args.public_url or f"http://localhost:{getattr(args, 'port', None) or DEFAULT_PORT}",
        )

    def of_flags(self) -> list[DestinationRule]:
        """`--alertmanager` and `--webhook`, which take every page."""
        urls = {("alertmanager", "alertmanager"): self.alertmanagers, ("webhook", "slack"): (self.webhook,)}
        return [
            DestinationRule(name, type_name, sources)
            for (name, type_name), written in urls.items()
            if (sources := tuple(Source("text", url) for url in written if url))
        ]

    def link(self, finding_id: str) -> str:
        return f"{self.public_url.rstrip('/')}/findings/{quote(finding_id, safe='')}"


def host_of(url: str) -> str:
    """The part of a URL that is safe to show."""
    return urlsplit(url).netloc.rpartition("@")[2]


def add_destination_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("paging")
    group.add_argument(
        "--alertmanager",
        metavar="URL",
        type=_urls,
        action=_Collect,
        default=_variable("HEADWATER_ALERTMANAGER"),
        help="notify this Alertmanager; name each member of a cluster, "
        "with commas or by repeating the flag (HEADWATER_ALERTMANAGER)",
    )
    group.add_argument(
        "--webhook",
        metavar="URL",
        type=_url,
        default=_variable("HEADWATER_WEBHOOK", "HEADWATER_WEBHOOK_URL", "AGENT_PULSE_WEBHOOK_URL"),
        help="post notifications to this Slack-style webhook (HEADWATER_WEBHOOK_URL)",
    )
    group.add_argument(
        "--heartbeat-url",
        metavar="URL",
        type=_url,
        default=_variable("HEADWATER_HEARTBEAT_URL", "AGENT_PULSE_HEARTBEAT_URL"),
        help="GET this every 30 s while detection runs, for a dead man's switch (HEADWATER_HEARTBEAT_URL)",
    )
    group.add_argument(
        "--public-url",
        metavar="URL",
        type=_url,
        default=_variable("HEADWATER_PUBLIC_URL"),
        help="where people reach `headwater serve`, for the links in notifications (HEADWATER_PUBLIC_URL)",
    )


class _Collect(argparse.Action):
    """Like `extend`, but the first use of the flag replaces the default from the environment."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*earlier, *values] if isinstance(earlier, list) else values)


def _variable(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _url(text: str) -> str:
    if is_http_url(text.strip()):
        return text.strip()
    raise argparse.ArgumentTypeError("the flag or its variable must be a URL that starts with http:// or https://")


def _urls(text: str) -> list[str]:
    return [_url(each) for each in text.split(",") if each.strip()]
