"""Arguments that several tools take, and how an assistant is told of them."""

from typing import Annotated, Any, Literal

from pydantic import Field

Reply = dict[str, Any]

Project = Annotated[str | None, Field(description="A name from list_projects. Default: every project.")]
Label = str | int | None
Agent = Annotated[str | None, Field(description="Only this agent.")]
TaskType = Annotated[str | None, Field(description="Only runs of this task type.")]
Range = Annotated[str | None, Field(description="How far back to look, such as 24h or 7d, or all.")]
Limit = Annotated[int, Field(ge=1, le=1000, description="At most this many.")]
Offset = Annotated[int, Field(ge=0, description="Skip this many, to read the next page.")]
Severity = Annotated[
    Literal["alert", "warn", "info", "critical", "high", "drift", "candidate", "watch"],
    Field(description="The least severe to include. critical, high and drift mean alert; candidate warn; watch info."),
]

_SEVERITY_OF_LEVEL = {"critical": "alert", "high": "alert", "drift": "alert", "candidate": "warn", "watch": "info"}


def severity(written: str) -> str:
    return _SEVERITY_OF_LEVEL.get(written, written)
