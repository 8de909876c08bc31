"""Tools for a complaint: who, what was said, and what it cost. Their docstrings are what an assistant reads."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from headwater_pipeline.client.server import Server, segment
from headwater_pipeline.mcp.arguments import Label, Limit, Offset, Project, Range, Reply


@dataclass(frozen=True)
class ConversationTools:
    server: Server

    def search(
        self,
        text: Annotated[
            Label, Field(description="The id of a user, conversation, run or incident, or a label.")
        ] = None,
        project: Project = None,
        thorough: Annotated[bool, Field(description="Also part of a label, and an event's own ids. Slow.")] = False,
    ) -> Reply:
        """What an id or a label belongs to. Each match has its `kind` and its project."""
        reply: Reply = self.server.get("/api/search", {"q": text, "project": project, "thorough": thorough or None})
        if not reply["matches"]:
            reply["summary"] = "Nothing matches." if thorough else "Nothing has exactly this text. Try `thorough`."
        return reply

    def get_user(self, user_id: Label = None, project: Project = None, limit: Limit = 20, offset: Offset = 0) -> Reply:
        """A user's conversations, the latest first, each with its failures, flags, lowest score and cost."""
        asked = {"project": project, "limit": limit, "offset": offset}
        if user_id is None:
            return self._recent("user_id", project)
        return dict(self.server.get(f"/api/users/{segment(str(user_id))}", asked))

    def get_conversation(
        self,
        session_id: Label = None,
        project: Project = None,
        limit: Annotated[int, Field(ge=1, le=200, description="The newest this many runs.")] = 10,
        offset: Offset = 0,
        max_characters: Annotated[int, Field(ge=1, description="A longer text is cut, and says so.")] = 2000,
    ) -> Reply:
        """A conversation's runs in order, with their flags and scores, and what was said if content was recorded."""
        asked = {"project": project, "limit": limit, "offset": offset}
        if session_id is None:
            return self._recent("session_id", project)
        reply: Reply = self.server.get(f"/api/conversations/{segment(str(session_id))}", asked)
        for index, run in enumerate(reply["runs"]):
            # Every run repeats the ones before it.
            parts = [part for part in run["transcript"]["parts"] if not (index and part.get("is_earlier"))]
            run["transcript"]["parts"] = [_shortened(part, max_characters) for part in parts]
        return reply

    def get_costs(
        self,
        by: Annotated[
            str, Field(description="model, provider, agent, or a label such as tenant or user_id.")
        ] = "model",
        project: Project = None,
        range: Range = "7d",
        limit: Limit = 20,
    ) -> Reply:
        """What model calls cost, the dearest first, against the period before. Unpriced calls make a sum too low."""
        reply = self.server.get("/api/costs", {"by": by, "project": project, "range": range, "limit": limit})
        return {name: reply[name] for name in ("by", "rows", "rest", "total", "first_call_at")}

    def _recent(self, label: str, project: str | None) -> Reply:
        runs = self.server.get("/api/runs", {"project": project})["runs"]
        recent = list(dict.fromkeys(run[label] for run in runs if run[label]))
        return {"summary": f"Give {label}. `recent` has those of the newest runs.", "recent": recent}


def _shortened(part: Reply, most: int) -> Reply:
    long = [name for name in ("text", "arguments") if len(part.get(name, "")) > most]
    return part | {name: f"{part[name][:most]}… [cut: {len(part[name]):,} characters in all]" for name in long}
