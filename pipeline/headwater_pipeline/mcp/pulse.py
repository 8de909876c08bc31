"""`headwater check` as a tool. It needs no server, tells nobody and writes no state."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from headwater_pipeline.checking import check_log
from headwater_pipeline.checking.display import as_json
from headwater_pipeline.client.errors import CommandError
from headwater_pipeline.mcp.arguments import Reply
from headwater_pipeline.rules.file import load_rules
from headwater_schemas.rules import RulesError
from headwater_schemas.times import parse_time


@dataclass(frozen=True)
class PulseTools:
    rules: Path | None
    events: Path | None

    def pulse_status(
        self,
        rules_path: Annotated[str | None, Field(description="The rules, JSON or YAML. Default: --rules.")] = None,
        events_path: Annotated[str | None, Field(description="The event log, JSONL. Default: --events.")] = None,
        now: Annotated[str | float | None, Field(description="Judge as of this ISO 8601 or epoch time.")] = None,
    ) -> Reply:
        """Are agents doing their work? Judges an event log on this machine by a rules file, with no server.

        `healthy` is false if an agent is silent, produces too little, keeps failing or has undelivered messages, and
        if the log is missing or empty. An at_cap finding is a limit working as meant.
        """
        rules_file = _file(rules_path or self.rules, "rules_path")
        log = _file(events_path or self.events, "events_path")
        try:
            moment = time.time() if now is None else parse_time(str(now))
        except ValueError as error:
            raise CommandError(f"now: {error}") from None
        try:
            rules = load_rules(rules_file)
        except RulesError as error:
            raise CommandError(f"the rules cannot be used: {'; '.join(error.problems)}") from None
        if not rules.checks:
            raise CommandError(f"{rules_file} has no checks, so there is nothing to judge")
        evaluation = check_log(rules, log, moment)
        return as_json(evaluation) | {"caveats": [*rules.warnings, *evaluation.hints]}


def _file(written: str | Path | None, argument: str) -> Path:
    if not written:
        raise CommandError(f"give {argument}, or ask get_todays_finding for what a running server has found")
    try:
        # Absolute, so that `-` is not standard input, which carries the protocol.
        path = Path(written).expanduser().resolve()
    except (ValueError, RuntimeError) as error:
        raise CommandError(f"{argument}: {error}") from None
    if path.exists() and not path.is_file():
        raise CommandError(f"{argument}: {written} is not a regular file")
    return path
