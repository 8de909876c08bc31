"""Reload the rules file when it changes, and keep the old rules if the new are invalid."""

import logging
import time
from pathlib import Path

from headwater_pipeline.metrics.pipeline import RULES_VALID
from headwater_pipeline.rules.file import load_rules
from headwater_schemas.rules import RulesError

log = logging.getLogger(__name__)


class RulesWatcher:
    """Building it raises RulesError or OSError if the file is no good at the start."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._seen = self._signature()
        self._checked_at = self.since = time.time()
        self.rules = load_rules(path)
        for warning in self.rules.warnings:
            log.warning("%s", warning)

    def poll(self, now: float) -> None:
        """Looks at the file at most once a second. `rules` is a new object only if they differ."""
        if now - self._checked_at < 1:
            return
        self._checked_at, signature = now, self._signature()
        if signature == self._seen:
            return
        self._seen = signature
        try:
            rules = load_rules(self._path)
        except (RulesError, OSError) as error:
            RULES_VALID.set(0)
            log.error("Keeping the old rules, since the new ones are invalid:\n%s", error)
            return
        RULES_VALID.set(1)
        if rules.document != self.rules.document:
            self.rules, self.since = rules, now
            log.info("Reloaded %s. %s", self._path, " ".join(rules.warnings))

    def _signature(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat() if self._path else None
        except OSError:
            return None
        return (status.st_mtime_ns, status.st_size, status.st_ino) if status else None
