"""Where pages go, from flags and the environment. These URLs hold secrets, so no message repeats one."""

import argparse
import os
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote

import httpx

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

    def link(self, finding_id: str) -> str:
        return f"{self.public_url.rstrip('/')}/findings/{quote(finding_id, safe='')}"


def add_destination_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("paging")
    group.add_argument(
        "--alertmanager",
        metavar="URL",
        type=_urls,
        action=_Collect,
        default=_variable("HEADWATER_ALERTMANAGER"),
        help="send pages to this Alertmanager; name each member of a cluster, "
        "with commas or by repeating the flag (HEADWATER_ALERTMANAGER)",
    )
    group.add_argument(
        "--webhook",
        metavar="URL",
        type=_url,
        default=_variable("HEADWATER_WEBHOOK", "HEADWATER_WEBHOOK_URL", "AGENT_PULSE_WEBHOOK_URL"),
        help="post pages to this Slack-style webhook (HEADWATER_WEBHOOK_URL)",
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
        help="where people reach `headwater serve`, for the links in pages (HEADWATER_PUBLIC_URL)",
    )


class _Collect(argparse.Action):
    """Like `extend`, but the first use of the flag replaces the default from the environment."""

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option_string: Any = None) -> None:
        earlier = getattr(namespace, self.dest)
        setattr(namespace, self.dest, [*earlier, *values] if isinstance(earlier, list) else values)


def _variable(*names: str) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _url(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and (url.port or 0) < 2**16:
            return text.strip()
    except (httpx.InvalidURL, ValueError):
        pass
    raise argparse.ArgumentTypeError("the flag or its variable must be a URL that starts with http:// or https://")


def _urls(text: str) -> list[str]:
    return [_url(each) for each in text.split(",") if each.strip()]
