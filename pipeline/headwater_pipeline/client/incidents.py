"""Triage, for the command and for MCP."""

import time
from typing import Any, get_args

from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server, segment
from headwater_schemas.incident import TriageAction

_PATIENCE_SECONDS = 15


def triage(server: Server, incident_id: str, action: str, body: dict[str, str | None]) -> dict[str, Any]:
    """`{applied, incident}`, once the action shows in the incident's history or the wait for that is over.

    `incident` is None if it cannot be read back, as with only the write token.
    """
    path = f"/api/incidents/{segment(incident_id)}"
    before = server.post(f"{path}/{action.replace('_', '-')}", body)["revision"]
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            incident = server.get(path)
        except CommandError:
            return {"applied": False, "incident": None}
        done = [entry["action"] for entry in incident["history"] if entry["action"] in get_args(TriageAction)]
        applied = incident["revision"] > before and done[-1:] == [action]
        if applied or time.monotonic() > deadline:
            return {"applied": applied, "incident": incident}
        time.sleep(0.3)
