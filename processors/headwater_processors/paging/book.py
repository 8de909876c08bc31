"""The open findings, and the pages that they make."""

from msgspec import Struct, field
from msgspec.structs import replace

from headwater_processors.paging.causes import explains, is_cause
from headwater_processors.paging.page import Page, data_text, page_key, should_page
from headwater_schemas.finding import SEVERITY_RANK, Finding
from headwater_schemas.rules.notify import NotifyRules
from headwater_schemas.rules.section import Section
from headwater_schemas.times import parse_time

EXAMPLE_RUNS = 3
# Past this, a run's finding adds to its page's count but is not kept. A new cause still opens its page.
MAX_OPEN_FINDINGS = 100_000
# How many resolved findings are known by id, so that an old revision sent again cannot reopen one.
REMEMBERED = 5_000
MUTED = "The rules no longer page for this. It has not recovered."


class _Group(Struct):
    page: Page
    # The ids of its open findings, with their runs.
    members: dict[str, str | None] = field(default_factory=dict)
    open_in_run: dict[str, int] = field(default_factory=dict)
    # The severity at which `changes` last gave the page.
    announced: str | None = None
    empty_since: float | None = None


class PageBook(Struct):
    """Give it every revision of every finding; `changes` gives the pages that opened, changed or resolved."""

    open: dict[str, Finding] = field(default_factory=dict)
    resolved: dict[str, None] = field(default_factory=dict)
    groups: dict[str, _Group] = field(default_factory=dict)
    group_of: dict[str, str] = field(default_factory=dict)
    # These dicts are ordered sets of page keys.
    touched: dict[str, None] = field(default_factory=dict)
    held: dict[str, None] = field(default_factory=dict)
    causes: dict[str, None] = field(default_factory=dict)
    closed: list[Page] = field(default_factory=list)

    def take(self, finding: Finding, rules: Section[NotifyRules]) -> None:
        """Repeats and older revisions are ignored."""
        known = self.open.get(finding.id)
        if finding.id in self.resolved or (known and known.revision >= finding.revision):
            return
        if should_page(finding, rules.resolve(finding.project, finding.agent or "")):
            self._join(finding)
        if finding.resolved_at:
            self.open.pop(finding.id, None)
            self.resolved[finding.id] = None
            if len(self.resolved) > REMEMBERED:
                del self.resolved[next(iter(self.resolved))]
            self._leave(finding, data_text(finding, "resolution"))
        elif known or not finding.run_id or len(self.open) < MAX_OPEN_FINDINGS:
            self.open[finding.id] = finding
        else:
            self._leave(finding, None)

    def apply_rules(self, rules: Section[NotifyRules]) -> None:
        """End the pages that the rules now mute, and open those that they no longer do."""
        for finding in self.open.values():
            if not should_page(finding, rules.resolve(finding.project, finding.agent or "")):
                self._leave(finding, MUTED)
            elif finding.id not in self.group_of:
                self._join(finding)

    def pages(self) -> list[Page]:
        return [group.page for group in self.groups.values() if group.announced]

    def changes(self, now: float, rules: Section[NotifyRules]) -> list[Page]:
        """Each page that differs since the last call, in its latest state. Resolved ones come first."""
        for key in list(self.held):
            group = self.groups[key]
            finding = group.page.finding
            if group.empty_since is None:
                group.empty_since = now
            if now - group.empty_since >= rules.resolve(finding.project, finding.agent or "").hold:
                self._close(group, now)
        if any(key in self.causes for key in self.touched):
            self._release_symptoms()
        changed = self.closed + [self._announce(self.groups[key]) for key in self.touched]
        self.closed, self.touched = [], {}
        return changed

    def _join(self, finding: Finding) -> None:
        key = self.group_of.get(finding.id) or page_key(finding)
        group = self.groups.get(key)
        if group is None:
            opened = parse_time(finding.opened_at)
            page = Page(id=finding.id, key=key, severity=finding.severity, opened_at=opened, finding=finding)
            group = self.groups[key] = _Group(page)
        if finding.id not in group.members:
            self.group_of[finding.id] = key
            group.members[finding.id] = finding.run_id
            if finding.run_id:
                _count_run(group, finding.run_id)
        page = group.page
        if SEVERITY_RANK[finding.severity] < SEVERITY_RANK[page.severity]:
            group.page = replace(page, severity=finding.severity, finding=finding)
        elif finding.id == page.finding.id or (
            page.finding.id not in group.members and finding.severity == page.severity
        ):
            group.page = replace(page, finding=finding)
        if is_cause(group.page):
            self.causes[key] = None
        group.empty_since = None
        self.held.pop(key, None)
        self.touched[key] = None

    def _leave(self, finding: Finding, why: str | None) -> None:
        key = self.group_of.pop(finding.id, None)
        if key is None:
            return
        group = self.groups[key]
        run_id = group.members.pop(finding.id)
        if run_id:
            group.open_in_run[run_id] -= 1
            if not group.open_in_run[run_id]:
                del group.open_in_run[run_id]
        if group.members:
            return
        if run_id and why != MUTED:
            self.held[key] = None
        else:
            self._close(group, parse_time(finding.resolved_at or finding.updated_at or finding.opened_at), why)

    def _close(self, group: _Group, at: float, why: str | None = None) -> None:
        key = group.page.key
        del self.groups[key]
        for keys in (self.touched, self.held, self.causes):
            keys.pop(key, None)
        self.closed.append(replace(group.page, resolved_at=at, resolution=why))

    def _announce(self, group: _Group) -> Page:
        # Settled only when a page opens or escalates: a change of cause at any other time would page again.
        if group.announced != group.page.severity:
            cause = next((key for key in self.causes if explains(self.groups[key].page, group.page)), None)
            group.page = replace(group.page, caused_by=cause)
            group.announced = group.page.severity
        return group.page

    def _release_symptoms(self) -> None:
        """A revised root may no longer explain a page, which must then be heard."""
        for key, group in self.groups.items():
            cause = self.groups.get(group.page.caused_by or "")
            if cause and not explains(cause.page, group.page):
                group.page = replace(group.page, caused_by=None)
                self.touched[key] = None


def _count_run(group: _Group, run_id: str) -> None:
    page = group.page
    if run_id not in group.open_in_run and run_id not in page.example_runs:
        group.page = replace(page, runs=page.runs + 1, example_runs=(*page.example_runs, run_id)[-EXAMPLE_RUNS:])
    group.open_in_run[run_id] = group.open_in_run.get(run_id, 0) + 1
