"""Tools for incidents and their triage. Their docstrings are what an assistant reads."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.incidents import triage
from headwater_pipeline.client.server import Server, segment
from headwater_pipeline.mcp.arguments import Limit, Offset, Project, Range, Reply

_BRIEF = ("id", "title", "severity", "state", "project", "environment", "code", "opened_at", "resolved_at")


@dataclass(frozen=True)
class IncidentTools:
    server: Server

    def list_incidents(
        self,
        project: Project = None,
        state: Literal["open", "resolved", "all"] = "open",
        range: Range = None,
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> Reply:
        """Incidents: the problems that someone was told about, each with its cause, most urgent first."""
        self.server.require_project(project)
        asked = {"project": project, "state": state, "range": range, "limit": limit, "offset": offset}
        reply = self.server.get("/api/incidents", asked)
        return {"incidents": list(map(self._card, reply["incidents"])), "more": reply["more"]}

    def get_incident(
        self,
        incident_id: Annotated[str | None, Field(description="Default: the most urgent open one.")] = None,
        project: Project = None,
    ) -> Reply:
        """One incident in full: its readings against their usual, who is hurt, the error, example runs and history."""
        if not incident_id:
            if not (listed := self.list_incidents(project, limit=1)["incidents"]):
                return {"incident": None, "summary": "No incident is open."}
            incident_id = listed[0]["id"]
        stored = self.server.get(f"/api/incidents/{segment(incident_id)}")
        if project and stored["project"] != project:
            raise CommandError(f"incident {incident_id!r} is of the project {stored['project']!r}")
        return {"incident": stored | {"url": self._url(stored)}}

    def triage_incident(
        self,
        incident_id: str,
        action: Literal["ack", "snooze", "resolve", "false_alarm", "restore"],
        snooze_for: Annotated[str | None, Field(description="For a snooze, such as 30m or 2h. Default: 1h.")] = None,
        by: Annotated[str, Field(description="Who asked for this, for the history.")] = "an assistant",
        note: Annotated[str | None, Field(description="Why, for the history.")] = None,
    ) -> Reply:
        """Acknowledge, snooze or resolve an incident, or mark it as a false alarm. Only when the user asks for it.

        Each stops its reminders. A false alarm also raises the signal's threshold, which `restore` undoes.
        If `applied` is false, the action is saved and the pipeline has yet to act on it: do not repeat it.
        """
        reply = triage(self.server, incident_id, action, {"by": by, "note": note, "for": snooze_for})
        return {"applied": reply["applied"], "incident": reply["incident"] and self._card(reply["incident"])}

    def _card(self, stored: Reply) -> Reply:
        latest = {"cause": stored["latest_cause"], "text": stored["latest_text"], "url": self._url(stored)}
        return {name: stored[name] for name in _BRIEF} | latest

    def _url(self, stored: Reply) -> str:
        return f"{self.server.site}/incidents/{segment(stored['id'])}"
