"""The goal of a run, and `goal_drift`. A step's score comes with it, or later from the embedding model."""

from headwater_processors.runs import budgets
from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Alignments, Goal, Run, clip, remember
from headwater_schemas.event import Event
from headwater_schemas.record import AlignmentRequest

MAX_SCORES = 1000
# The embedding model reads no further.
MAX_TEXT = 1000


def on_goal(run: Run, event: Event, judge: Judge) -> None:
    """A later goal changes what it names, and leaves the rest."""
    # What the run has spent so far is judged by the limits that it spent it under.
    budgets.check_spending(run, judge.rules(run), judge)
    goal = run.goal = run.goal or Goal()
    if event.goal:
        goal.text = clip(event.goal, MAX_TEXT)
        run.summary.goal = run.summary.goal or clip(event.goal, 300)
    if event.success_criteria is not None:
        goal.criteria = [clip(criterion) for criterion in event.success_criteria[:5]]
    if event.budget_usd is not None:
        goal.budget_usd = event.budget_usd
    if event.max_steps is not None:
        goal.max_steps = event.max_steps
    budgets.check_spending(run, judge.rules(run), judge)
    if event.deadline is not None:
        budgets.set_deadline(run, event, event.deadline, judge)


def on_step(run: Run, event: Event, judge: Judge) -> None:
    """For a step with an `alignment` or a `summary`, once it is counted."""
    summary = run.summary
    if event.alignment is not None:
        _score(run, summary.turns, event.alignment, event.agent, judge)
    elif event.summary and run.goal and run.goal.text and not judge.muted:
        judge.outputs.append(
            AlignmentRequest(
                project=summary.project,
                id=str(summary.turns),
                ts=event.ts,
                run_id=summary.run_id,
                agent=event.agent,
                goal=run.goal.text,
                summary=clip(event.summary, MAX_TEXT),
            )
        )


def on_answer(run: Run, event: Event, judge: Judge) -> None:
    """An `alignment` event. Its id is the step's number."""
    number = event.id or ""
    if event.alignment is None or not (number.isdecimal() and len(number) < 19):
        return
    step = int(number)
    if 0 < step <= run.summary.turns and not (run.alignments and step in run.alignments.scores):
        _score(run, step, event.alignment, event.agent, judge)


def _score(run: Run, step: int, score: float, agent: str, judge: Judge) -> None:
    alignments = run.alignments = run.alignments or Alignments()
    scores, rules = alignments.scores, judge.rules(run, agent)
    remember(scores, step, score, MAX_SCORES)
    floor, needed = rules.min_alignment, rules.goal_drift_steps
    if score >= floor:
        if step > alignments.last_adrift:
            judge.clear(run, "goal_drift", None, "A step came back to the goal.")
        return
    first = last = step
    while step - first < needed and scores.get(first - 1, floor) < floor:
        first -= 1
    while scores.get(last + 1, floor) < floor:
        last += 1
    if last - first + 1 < needed:
        return
    alignments.last_adrift = max(alignments.last_adrift, last)
    low = [round(scores[each], 2) for each in range(first, first + needed)]
    detail = f"{needed} steps in a row strayed from the goal: alignment at most {max(low):g}, under {floor:g}."
    data = {"alignments": low, "limit": floor, "first_step": first, "goal": run.summary.goal}
    judge.report(run, "goal_drift", "", agent, detail, data)
    if scores.get(last + 1, -1.0) >= floor and last == alignments.last_adrift:
        judge.clear(run, "goal_drift", None, "A step came back to the goal.")
