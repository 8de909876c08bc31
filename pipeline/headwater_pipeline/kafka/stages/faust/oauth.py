"""OAUTHBEARER for Faust's own Kafka client, from the same settings that librdkafka's `oidc` method takes."""

import ssl
import time
from typing import Any

import httpx
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from headwater_pipeline.kafka.broker.topics import KafkaSetupError

_PREFIX = "sasl.oauthbearer."
_NEEDED = ("method", "client.id", "client.secret", "token.endpoint.url")
_TIMEOUT_SECONDS = 10


class ClientCredentials(AbstractTokenProvider):  # type: ignore[misc]
    """Raises KafkaSetupError if a setting is missing."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._settings = {name.removeprefix(_PREFIX): value for name, value in settings.items()}
        if missing := [name for name in _NEEDED if not settings.get(_PREFIX + name)]:
            variables = (f"HEADWATER_KAFKA_{_PREFIX}{name}".upper().replace(".", "_") for name in missing)
            raise KafkaSetupError(f"OAUTHBEARER needs {', '.join(variables)}")
        self._token, self._good_until = "", 0.0

    async def token(self) -> str:
        if time.monotonic() >= self._good_until:
            try:
                grant = await self._ask()
                self._token = grant["access_token"]
                self._good_until = time.monotonic() + float(grant.get("expires_in", 0)) / 2
            except (httpx.HTTPError, ValueError, KeyError) as error:
                # Of this kind, so that the connection is tried again.
                raise KafkaConnectionError(f"the token endpoint gave no token: {error}") from None
        return self._token

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self._settings.get("extensions", "").split(",") if pair)
        return {name.strip(): value.strip() for name, _, value in pairs}

    async def _ask(self) -> Any:
        settings = self._settings
        form = {"grant_type": "client_credentials"} | ({"scope": settings["scope"]} if "scope" in settings else {})
        verify = ssl.create_default_context(cafile=settings.get("https.ca.location"))
        async with httpx.AsyncClient(timeout=_TIMEOUT_SECONDS, verify=verify) as client:
            login = (settings["client.id"], settings["client.secret"])
            return (await client.post(settings["token.endpoint.url"], data=form, auth=login)).raise_for_status().json()
