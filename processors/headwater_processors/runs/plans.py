"""Plans: `excessive_replanning` and `plan_drift`."""

from headwater_processors.runs.judge import Judge
from headwater_processors.runs.state import Plan, Run, clip, digest, remember
from headwater_schemas.event import Event

# More than the largest event can list.
MAX_DONE_TASKS = 50_000
_NAMED_TASKS = 5


def on_plan(run: Run, event: Event, judge: Judge) -> None:
    run.summary.plans += 1
    replans, limit = run.summary.plans - 1, judge.rules(run, event.agent).max_replans
    if replans > limit:
        detail = f"{event.agent} replaced the plan {replans} times, over the limit of {limit}."
        data = {"count": replans, "limit": limit}
        judge.report(run, "excessive_replanning", "", event.agent, detail, data, replans)
    if run.plan and event.ts < run.plan.ts:
        return
    tasks = None if event.tasks is None else {task.id: task.depends_on for task in event.tasks}
    run.plan = Plan(event.ts, event.agent, tasks, list(run.plan.tasks or ()) if run.plan else [])
    if run.causes:
        for task in tasks or ():
            judge.clear(run, "plan_drift", f"unplanned/{clip(task)}", "A new plan took in the task.")


def on_task(run: Run, event: Event, task: str, began: float, judge: Judge) -> None:
    """For a step that names its task."""
    if run.done_tasks is None:
        run.done_tasks = {}
    done, plan = run.done_tasks, run.plan
    if plan and plan.tasks is not None and event.ts >= plan.ts:
        name = clip(task)
        if task in plan.tasks:
            needs = [clip(need) for need in plan.tasks[task] if need != task and _is_owed(plan, done, need)]
            if needs:
                detail = f"{event.agent} worked on {name} before {_list(needs)}, on which it depends."
                data = {"kind": "out_of_order", "task": name, "depends_on": needs[:_NAMED_TASKS]}
                judge.report(run, "plan_drift", f"early/{name}", event.agent, detail, data)
        # A step that began under the plan before is no drift from this one.
        elif began >= plan.ts or task not in plan.earlier_tasks:
            detail = f"{event.agent} worked on {name}, which is not in the plan."
            data = {"kind": "unplanned", "task": name}
            judge.report(run, "plan_drift", f"unplanned/{name}", event.agent, detail, data)
    if event.status != "error":
        remember(done, digest(task), True, MAX_DONE_TASKS)


def judge_end(run: Run, plan: Plan, judge: Judge) -> None:
    undone = [clip(task) for task in plan.tasks or () if _is_owed(plan, run.done_tasks or {}, task)]
    if not undone:
        judge.clear(run, "plan_drift", "undone", "A late event shows that the plan was carried out.")
        return
    detail = f"The run ended ok with {len(undone)} of {len(plan.tasks or ())} planned tasks not done: {_list(undone)}."
    data = {"kind": "undone", "tasks": undone[:_NAMED_TASKS], "count": len(undone)}
    judge.report(run, "plan_drift", "undone", plan.agent, detail, data)


def _is_owed(plan: Plan, done: dict[int, bool], task: str) -> bool:
    return task in (plan.tasks or ()) and digest(task) not in done


def _list(tasks: list[str]) -> str:
    return ", ".join(tasks[:_NAMED_TASKS]) + (", …" if len(tasks) > _NAMED_TASKS else "")
