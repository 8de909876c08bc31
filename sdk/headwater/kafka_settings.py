"""One way to configure every Kafka client of Headwater: SASL, TLS and any other librdkafka property."""

import os
import re
from collections.abc import Mapping
from typing import Any

PREFIX = "HEADWATER_KAFKA_"
# What Kubernetes sets for each Service whose name begins with `headwater-kafka`. No property of librdkafka fits it.
_SERVICE_LINK = re.compile(r"_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?)?)$")


def kafka_settings(servers: str, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return librdkafka properties for `servers`.

    Each non-empty `HEADWATER_KAFKA_<NAME>` variable becomes a property: `HEADWATER_KAFKA_SASL_USERNAME`
    sets `sasl.username`, and a double underscore stands for an underscore. `overrides` wins over the
    environment. The result may hold passwords, so do not log it.
    """
    settings: dict[str, Any] = {"bootstrap.servers": servers}
    for name, value in os.environ.items():
        if name.startswith(PREFIX) and value and not _SERVICE_LINK.search(name):
            words = name.removeprefix(PREFIX).lower().split("__")
            settings["_".join(word.replace("_", ".") for word in words)] = value
    settings.update(overrides or {})
    return settings
