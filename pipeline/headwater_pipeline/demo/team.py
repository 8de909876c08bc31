"""The team at work: planner, then researcher and analyst side by side, then writer, critic and publisher."""

from headwater_pipeline.demo.script import LARGE, SMALL, Script
from headwater_schemas.event import PlanTask

OLD_VERSION, NEW_VERSION = "v1.4", "v1.5"
OLD_PROMPT, NEW_PROMPT = "notes-with-sources", "concise-notes"

_TOPICS = (
    "grid-scale battery prices",
    "container shipping rates",
    "heat pump adoption",
    "cocoa harvests",
    "data centre water use",
    "night train demand",
    "urban cycling safety",
)
_PLAN = [
    PlanTask("research"),
    PlanTask("figures"),
    PlanTask("draft", ("research", "figures")),
    PlanTask("review", ("draft",)),
    PlanTask("publish", ("review",)),
]


def report(run: Script, released: bool) -> None:
    """After the release, the researcher's notes are too thin, and the writer often cannot cite its claims."""
    topic = run.rng.choice(_TOPICS)
    brief = _plan(run, topic)
    fork = run.now
    notes = _research(run, brief, released)
    researched, run.now = run.now, fork
    figures = _analyse(run, brief)
    run.now = max(run.now, researched)
    luck = run.rng.random() / (0.5 if released else 0.02)
    draft = _write(run, notes + figures, failed=luck < 0.75)
    if luck < 0.75:
        return _end(run, "error", "the writer had too few sources")
    _review(run, draft, failed=luck < 1)
    if luck < 1:
        return _end(run, "error", "rejected by the critic")
    _publish(run, draft)
    return _end(run, "ok", "published")


def translation(run: Script) -> None:
    run.add("run_start", "translator")
    with run.turn("translator", SMALL, "faithful"):
        text = run.think(1500, 1400)
    run.hand("summarizer", text)
    run.pause()
    with run.turn("summarizer", SMALL, "three-lines"):
        run.think(300 + text, 700)
    run.add("run_end", status="ok", reason="delivered")


def _plan(run: Script, topic: str) -> int:
    run.add("run_start", "planner")
    goal = f"Write a sourced briefing on {topic}"
    run.add("goal", "planner", goal=goal, success_criteria=["every claim is cited"], budget_usd=0.5, max_steps=20)
    with run.turn("planner", SMALL, "plan-3"):
        relevant = run.rng.random() < 0.85
        run.add("memory", op="read", key="house-style", revision=12, source="wiki", score=0.8, relevant=relevant)
        brief = run.think(900, 260)
        run.add("plan", tasks=_PLAN)
    run.hand("researcher", brief)
    run.hand("analyst", brief)
    return brief


def _research(run: Script, brief: int, released: bool) -> int:
    run.pause()
    prompt = NEW_PROMPT if released else OLD_PROMPT
    with run.turn("researcher", LARGE, prompt, task="research", tools=["web_search", "fetch_page"], alignment=0.9):
        run.call("web_search", 1.1)
        page = run.digest()
        if run.rng.random() < 0.06:
            run.call("fetch_page", 0.8, "timeout", args_hash=page)
            run.add("recovery", strategy="retry", status="ok")
            run.call("fetch_page", 0.8, args_hash=page, attempt=2)
        else:
            run.call("fetch_page", 0.8, args_hash=page)
        notes = run.think(3200 + brief, 340 if released else 900)
        run.add("memory", op="write", key="notes", revision=1)
    run.hand("writer", notes)
    return notes


def _analyse(run: Script, brief: int) -> int:
    run.pause()
    with run.turn("analyst", SMALL, "figures-2", task="figures", tools=["run_sql"], alignment=0.8):
        run.call("run_sql", 1.6)
        figures = run.think(1400 + brief, 480)
    run.hand("writer", figures)
    return figures


def _write(run: Script, material: int, failed: bool) -> int:
    run.pause()
    with run.turn("writer", LARGE, "briefing-7", task="draft", alignment=0.9) as step:
        run.add("memory", op="read", key="notes", revision=1, relevant=True)
        draft = run.think(600 + material, 1000)
        run.add("checkpoint", id="draft")
        if failed:
            step.update(status="error", error_class="missing_sources", detail="the notes do not support the claims")
    return draft


def _review(run: Script, draft: int, failed: bool) -> None:
    run.hand("critic", draft)
    run.pause()
    with run.turn("critic", SMALL, "review-4", task="review", alignment=0.85):
        run.think(500 + draft, 220)
        evidence = f"{run.rng.randint(3, 7)} claims have no source" if failed else "every claim has a source"
        run.add("verification", verifier="citations", result="fail" if failed else "pass", evidence=evidence)


def _publish(run: Script, draft: int) -> None:
    run.hand("publisher", draft)
    run.pause()
    with run.turn("publisher", SMALL, "publish-1", task="publish", tools=["publish_page"], alignment=0.8):
        run.think(300 + draft, 90)
        if run.rng.random() < 0.2:
            request = {"id": run.digest(), "tool": "publish_page"}
            run.add("approval", None, decision="requested", reason="names a listed company", **request)
            run.pause(1.0)
            run.add("approval", None, decision="granted", approver="duty editor", **request)
        run.call("publish_page", 0.6, impact="high", permission="allowed")


def _end(run: Script, status: str, reason: str) -> None:
    score = round(min(1.0, run.about(0.86 if status == "ok" else 0.42, 0.07)), 2)
    run.add("run_end", "planner", status=status, reason=reason, score=score)
