"""Which run a trace belongs to: its own, unless it follows another by a link, a team or a resumed thread."""

from headwater_processors.traces.state import Project, Run, Trace, remember
from headwater_processors.traces.waiting import Visit, wait_unless

MAX_RUN_TRACES = 4096
_MAX_CHAIN = 256


def join_run(visit: Visit, arrived: float) -> Run:
    """The run of the visited trace, for a span that arrived then. Raises NotYet."""
    project, trace = visit.project, visit.trace
    if trace.run_id is not None:
        return project.runs[trace.run_id]
    chain = [trace]
    while len(chain) < _MAX_CHAIN and (cause := _cause(visit, chain[-1], arrived)):
        chain.append(cause)
        if cause.run_id is not None:
            break
    run_id = chain[-1].run_id or _team_run(project, trace, chain[-1]) or chain[-1].id
    for member in reversed(chain):
        if member.run_id is None:
            add_to_run(project, member, run_id)
    if trace.team:
        remember(project.teams, trace.team, run_id)
    return project.runs[run_id]


def add_to_run(project: Project, trace: Trace, run_id: str) -> None:
    run = project.runs.get(run_id)
    if run is None:
        run = project.runs[run_id] = Run(run_id)
    trace.run_id = run_id
    run.traces.append(trace.id)


def paused_before(project: Project, trace: Trace) -> Trace | None:
    """The thread's previous trace, if it stopped for a person. Otherwise a thread's next trace is a new run."""
    others = (project.traces.get(trace_id) for trace_id in project.threads.get(trace.thread or "", ()))
    earlier = [other for other in others if other and other.started_at < trace.started_at]
    previous = max(earlier, key=lambda other: other.started_at, default=None)
    return previous if previous and previous.pauses else None


def _cause(visit: Visit, trace: Trace, arrived: float) -> Trace | None:
    root = trace.root
    if root is None:
        # Only a root tells whether its trace follows another. Without a sign of that, it is not waited for.
        on_bus = (trace.team and not trace.links_to_itself) or (trace is not visit.trace and trace.followers)
        if on_bus:
            is_team = visit.trace.team is not None
            wait_unless(visit.long_wait_over(arrived) if is_team else visit.stragglers_in(arrived))
    elif root.link and root.link[0] != trace.id:
        cause = visit.project.traces.get(root.link[0])
        # A link into a trace that is never sent here, such as a batch job's, joins nothing.
        if cause and (cause.spans or cause.seen):
            return cause
        wait_unless(visit.stragglers_in(arrived) and (trace.team is None or visit.long_wait_over(arrived)))
    if trace.thread is None:
        return None
    paused = paused_before(visit.project, trace)
    if paused or (trace.is_graph and not trace.opens_thread):
        wait_unless(visit.stragglers_in(arrived))
    elif trace.is_graph:
        wait_unless(visit.brief_wait_over(arrived))
    return paused


def _team_run(project: Project, trace: Trace, origin: Trace) -> str | None:
    """Where links do not lead back to the message that began the run, take the team's open run."""
    root = origin.root
    if root is not None and root.link is None and root.kind != "agent":
        return None
    run = project.runs.get(project.teams.get(trace.team or "", ""))
    return run.id if run and not run.ended and not origin.links_to_itself else None
