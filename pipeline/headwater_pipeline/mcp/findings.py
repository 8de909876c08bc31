"""Tools for what is wrong, and what to check. Their docstrings are what an assistant reads."""

import time
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import quote

import msgspec
from pydantic import Field

from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server
from headwater_pipeline.mcp.arguments import Agent, Limit, Offset, Project, Range, Reply, Severity, severity
from headwater_pipeline.mcp.incidents import IncidentTools
from headwater_pipeline.rules.suggestions import NoSuggestions, Suggester
from headwater_schemas.finding import Finding
from headwater_schemas.headlines import headline, next_checks
from headwater_schemas.times import iso

_MAX_SEARCHED = 10_000
_CAUSE = ("root", "clear_cause", "confidence", "path", "onset", "trigger", "example_runs")


@dataclass(frozen=True)
class FindingTools:
    server: Server
    suggester: Suggester | None

    def get_todays_finding(
        self, project: Project = None, range: Range = None, min_severity: Severity = "info", limit: Limit = 20
    ) -> Reply:
        """Start here. What is wrong right now: the open incidents, then every open finding, most severe first.

        An incident is a problem that someone was told about, with its cause. Findings are the evidence.
        Each names the component at fault, and for drift the path to the symptom and the change that came with it.
        With a range, drift findings that were resolved within it are listed apart. Report any `caveats`.
        """
        scope = {"project": project, "min_severity": severity(min_severity)}
        drift = self.server.get("/api/drift", scope | {"range": range})
        found = self.server.get("/api/findings", scope | {"limit": limit})
        projects = [project] if project else self.server.get("/api/projects")["projects"]
        resolved = [each for each in drift["findings"] if each["resolved_at"]]
        return {
            "as_of": iso(time.time()),
            "projects": projects,
            "caveats": self._caveats(projects, drift["series"]),
            "incidents": IncidentTools(self.server).list_incidents(project, limit=limit)["incidents"],
            "findings": list(map(self._card, found["findings"])),
            "more": found["more"],
            "resolved_drift": list(map(self._card, resolved[:limit])),
        }

    def list_findings(
        self,
        project: Project = None,
        state: Literal["open", "resolved", "all"] = "open",
        min_severity: Severity = "info",
        agent: Agent = None,
        code: Annotated[str | None, Field(description="Only this code, such as silent or agent_drift.")] = None,
        run_id: Annotated[str | None, Field(description="Only findings about this run.")] = None,
        limit: Limit = 20,
        offset: Offset = 0,
    ) -> Reply:
        """Findings as they are stored, with all their evidence in `data`, most severe first."""
        self.server.require_project(project)
        filters = {"project": project, "state": state, "agent": agent, "code": code, "run_id": run_id}
        page = {"min_severity": severity(min_severity), "limit": limit, "offset": offset}
        return dict(self.server.get("/api/findings", filters | page))

    def get_next_check_steps(
        self,
        finding_id: Annotated[
            str | None, Field(description="A finding's id, or an open one's key. Default: the most severe open one.")
        ] = None,
        project: Project = None,
        range: Annotated[str | None, Field(description="Has no effect: an id is the same in any range.")] = None,
    ) -> Reply:
        """One finding with all its evidence, and what to check next to confirm its cause.

        `next_checks` come from Headwater's rules. `model_suggestions`, if there, are a model's untested guesses.
        """
        stored = self._find(finding_id, project)
        if stored is None:
            return {"finding": None, "next_checks": [], "summary": "No finding is open."}
        checks = next_checks(msgspec.convert(stored, Finding))
        reply: Reply = {"finding": self._card(stored, in_full=True), "next_checks": checks}
        if self.suggester:
            evidence = {"planned_checks": checks} | {name: stored[name] for name in ("code", "agent", "detail", "data")}
            try:
                steps = self.suggester.suggest(evidence)
                source = f"Written by the model {self.suggester.model}, and not verified."
                reply["model_suggestions"] = {"source": source, "steps": steps}
            except NoSuggestions as error:
                reply["model_suggestions_error"] = str(error)
        return reply

    def _find(self, wanted: str | None, project: str | None) -> Reply | None:
        self.server.require_project(project)
        listed: list[Reply] = self.server.get(
            "/api/findings", {"project": project, "limit": _MAX_SEARCHED if wanted else 1}
        )["findings"]
        if not wanted:
            return next(iter(listed), None)
        matching = [each for each in listed if wanted in (each["id"], each["key"])]
        if len(matching) > 1:
            raise CommandError(f"several projects have a finding {wanted!r}: name the project, or use the id")
        if matching:
            return matching[0]
        if not wanted.replace("-", "").replace("_", "").isalnum():
            raise CommandError(f"no open finding has the key {wanted!r}: list_findings gives the ids")
        found: Reply = self.server.get(f"/api/findings/{quote(wanted)}")
        if project and found["project"] != project:
            raise CommandError(f"finding {wanted!r} is of the project {found['project']!r}")
        return found

    def _caveats(self, projects: list[str], series: int) -> list[str]:
        """Why an empty list might not mean that all is well."""
        caveats = []
        try:
            self.server.get("/readyz")
        except CommandError as error:
            caveats.append(f"Headwater is not taking events, so findings may be out of date: {error}")
        if not projects:
            caveats.append("No events have arrived yet, so nothing is being watched.")
        elif not series:
            caveats.append("Drift cannot be judged yet: a series needs 20 runs for its baseline.")
        return caveats

    def _card(self, stored: Reply, in_full: bool = False) -> Reply:
        data = stored["data"]
        if not in_full and "root" in data:
            data = {name: data[name] for name in _CAUSE if name in data}
        title = " ".join(filter(None, headline(msgspec.convert(stored, Finding))))
        return {"headline": title, **stored, "data": data, "url": f"{self.server.site}/findings/{quote(stored['id'])}"}
