"""`headwater replay`. It is the SDK's own command, so that it also works where only the SDK is installed."""

from headwater.replaying.commands import configure, run

__all__ = ["configure", "run"]
