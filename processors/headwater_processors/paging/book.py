"""The open findings, and the pages that a release without incidents had opened for them."""

from msgspec import Struct, field
from msgspec.structs import replace

from headwater_processors.paging.page import MUTED, Page, data_text, page_key, should_page
from headwater_schemas.finding import SEVERITY_RANK, Finding
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.rules.section import Section
from headwater_schemas.times import parse_time

# Past this, a run's finding is not kept for the gauges.
MAX_OPEN_FINDINGS = 100_000
# How many resolved findings are known by id, so that an old revision sent again cannot reopen one.
REMEMBERED = 5_000


class _Group(Struct):
    page: Page
    # The ids of its open findings, with their runs.
    members: dict[str, str | None] = field(default_factory=dict)


class PageBook(Struct):
    """Give it every revision of every finding. The incident stage leaves the inherited ones to this."""

    open: dict[str, Finding] = field(default_factory=dict)
    resolved: dict[str, None] = field(default_factory=dict)
    groups: dict[str, _Group] = field(default_factory=dict)
    group_of: dict[str, str] = field(default_factory=dict)
    touched: dict[str, None] = field(default_factory=dict)
    closed: list[Page] = field(default_factory=list)
    # The findings that were open at the upgrade. None in the checkpoint of the earlier release itself.
    inherited: dict[str, None] | None = None

    def take(self, finding: Finding, rules: Section[NotifyRules]) -> None:
        """Repeats and older revisions are ignored."""
        known, inherited = self.open.get(finding.id), self._inherited()
        if finding.id in self.resolved or (known and known.revision >= finding.revision):
            return
        if finding.resolved_at:
            self.open.pop(finding.id, None)
            inherited.pop(finding.id, None)
            self.resolved[finding.id] = None
            if len(self.resolved) > REMEMBERED:
                del self.resolved[next(iter(self.resolved))]
            self._leave(finding, parse_time(finding.resolved_at), data_text(finding, "resolution"))
        elif known or not finding.run_id or len(self.open) < MAX_OPEN_FINDINGS:
            self.open[finding.id] = finding
            if finding.id in inherited and should_page(finding, rules.resolve(finding.project, finding.agent or "")):
                self._join(finding)

    def apply_rules(self, rules: Section[NotifyRules], now: float) -> None:
        """End the pages that the rules now mute, and open those that they no longer do."""
        for finding in [self.open[name] for name in self._inherited()]:
            if not should_page(finding, rules.resolve(finding.project, finding.agent or "")):
                self._leave(finding, max(now, parse_time(finding.updated_at)), MUTED)
            elif finding.id not in self.group_of:
                self._join(finding)

    def pages(self) -> list[Page]:
        return [group.page for group in self.groups.values()]

    def changes(self, now: float) -> list[Page]:
        """Each page that differs since the last call, in its latest state. Resolved ones come first."""
        for group in [group for group in self.groups.values() if not group.members]:
            self._close(group, now, None)
        changed = self.closed + [self.groups[key].page for key in self.touched]
        self.closed, self.touched = [], {}
        return changed

    def _inherited(self) -> dict[str, None]:
        if self.inherited is None:
            self.inherited = dict.fromkeys(self.open)
        return self.inherited

    def _join(self, finding: Finding) -> None:
        key = self.group_of.setdefault(finding.id, page_key(finding))
        opened = parse_time(finding.opened_at)
        page = Page(id=finding.id, key=key, severity=finding.severity, opened_at=opened, finding=finding)
        group = self.groups.setdefault(key, _Group(page))
        group.members[finding.id] = finding.run_id
        if SEVERITY_RANK[finding.severity] < SEVERITY_RANK[group.page.severity]:
            group.page = replace(group.page, severity=finding.severity, finding=finding)
        elif finding.id == group.page.finding.id:
            group.page = replace(group.page, finding=finding)
        self.touched[key] = None

    def _leave(self, finding: Finding, at: float, why: str | None) -> None:
        if group := self.groups.get(self.group_of.pop(finding.id, "")):
            del group.members[finding.id]
            if not group.members:
                self._close(group, at, why)

    def _close(self, group: _Group, at: float, why: str | None) -> None:
        del self.groups[group.page.key]
        self.touched.pop(group.page.key, None)
        self.closed.append(replace(group.page, resolved_at=at, resolution=why))
