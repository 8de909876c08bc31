"""Tools for the evidence: versions, runs, changes, agents and SQL. Their docstrings are what an assistant reads."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.client.server import Server, segment
from headwater_pipeline.mcp.arguments import Agent, Label, Limit, Offset, Project, Range, Reply, TaskType


@dataclass(frozen=True)
class HistoryTools:
    server: Server

    def get_version_comparison(
        self,
        project: Annotated[str | None, Field(description="Needed when there is more than one project.")] = None,
        base_version: Annotated[Label, Field(description="A run's `version` label. Default: the first.")] = None,
        target_version: Annotated[Label, Field(description="A run's `version` label. Default: the newest.")] = None,
        task_type: TaskType = None,
        previous: Annotated[bool, Field(description="Take the version before the target as the base.")] = False,
        across_all: Annotated[bool, Field(description="Compare each consecutive pair, regressions first.")] = False,
        include_intended: Annotated[bool, Field(description="Also list metrics that only follow others.")] = False,
        include_low_confidence: Annotated[bool, Field(description="Also list outcomes with no clear change.")] = False,
        environment: Annotated[str | None, Field(description="Only runs of this environment.")] = None,
    ) -> Reply:
        """Did a release make things worse? Two versions side by side, with 95% intervals.

        `verdict` is regression, changed, same or too_few_runs, which is not a pass. `suspect` is the component that
        moved by more than its input did, and `changes` is what differs in prompts, models, tools and parameters.
        """
        pairing = "each" if across_all else "previous" if previous else "first"
        asked = {"project": project, "base": base_version, "target": target_version, "task_type": task_type}
        reply: Reply = self.server.get("/api/compare", asked | {"pairing": pairing, "environment": environment})

        def wanted(difference: Reply) -> bool:
            if difference["verdict"] == "same":
                return include_low_confidence
            if difference["verdict"] == "worse":
                return True
            whole_run = difference["kind"] == "route" and difference["unit"] in ("ms", "usd")
            return include_intended or difference["role"] != "echo" or whole_run

        for comparison in reply["comparisons"]:
            shown = list(filter(wanted, comparison["differences"]))
            comparison.update(differences=shown, differences_left_out=len(comparison["differences"]) - len(shown))
        return reply

    def get_run(
        self,
        run_id: Annotated[str | None, Field(description="Default: the newest run.")] = None,
        project: Project = None,
        max_events: Annotated[int, Field(ge=0, le=1000, description="At most this many events, from the start.")] = 50,
    ) -> Reply:
        """One run: its outcome, route, each agent's and handoff's figures, its findings, scores and events."""
        if not run_id:
            newest = self.list_runs(project, limit=1)["runs"]
            if not newest:
                raise CommandError("no runs are stored yet: events need a run_id to make one")
            run_id, project = newest[0]["run_id"], newest[0]["project"]
        return dict(self.server.get(f"/api/runs/{segment(run_id)}", {"project": project, "events": max_events}))

    def list_runs(
        self,
        project: Project = None,
        range: Range = None,
        outcome: Literal["ok", "error", "abandoned", "open"] | None = None,
        agent: Agent = None,
        version: Annotated[Label, Field(description="Only runs with this `version` label.")] = None,
        task_type: TaskType = None,
        code: Annotated[str | None, Field(description="Only runs with this failure mode, such as retry_loop.")] = None,
        limit: Limit = 20,
        offset: Offset = 0,
        session_id: Annotated[Label, Field(description="Only the runs of this conversation.")] = None,
        user_id: Label = None,
        tenant: Label = None,
        service: Label = None,
        environment: Label = None,
        flag: Annotated[str | None, Field(description="Only runs with this flag, such as refusal.")] = None,
    ) -> Reply:
        """Runs, newest first, each with its outcome, labels, flags, route, time, tokens and cost."""
        labels = {"session_id": session_id, "user_id": user_id, "tenant": tenant, "service": service}
        labels |= {"environment": environment, "flag": flag}
        scope = {"project": project, "range": range, "version": version, "task_type": task_type}
        filters = {"outcome": outcome, "agent": agent, "code": code, "limit": limit, "offset": offset}
        return dict(self.server.get("/api/runs", scope | labels | filters))

    def list_changes(self, project: Project = None, range: Range = None, limit: Limit = 50) -> Reply:
        """Changes of prompt, model, tools or parameters, and those that people announced, newest first."""
        changes = self.server.get("/api/changes", {"project": project, "range": range, "limit": limit + 1})["changes"]
        return {"changes": changes[:limit], "more": len(changes) > limit}

    def list_agents(self, project: Project = None, limit: Limit = 50) -> Reply:
        """Each agent's last known state, token rate and health, those that most need a look first."""
        reply = self.server.get("/api/agents", {"project": project, "limit": limit})
        return {"agents": reply["agents"], "more": reply.get("more", False)}

    def list_projects(self) -> Reply:
        """The projects that have sent events."""
        return dict(self.server.get("/api/projects"))

    def run_sql(
        self,
        query: Annotated[str, Field(description="One ClickHouse SELECT, or DESCRIBE and a view.")] = "SHOW TABLES",
        limit: Limit = 100,
    ) -> Reply:
        """A read-only query over the views, such as events, runs, run_agents and findings. With none, lists them."""
        return dict(self.server.get("/api/sql", {"q": query, "limit": limit}))
