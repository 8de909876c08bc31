"""Run an application under `headwater run` against the scripted model server, and compare the two accounts."""

import json
import re
import subprocess
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pytest

from headwater.core.labels import RUN_LABELS
from tests.frameworks.environments import python_of
from tests.support.model_server import Answer, ModelServer
from tests.support.sdk_events import analyze, assert_fields_are_declared, clean_environment

APPS = Path(__file__).parent / "apps"
EXAMPLES = Path(__file__).parents[2] / "examples"
NO_TELEMETRY = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_TESTING": "true",
    "LANGSMITH_TRACING": "false",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
}
_SCRIPT = re.compile(r"SCRIPT:([0-9a-f]+)")
_TOKENS = ("input_tokens", "output_tokens", "cached_tokens")


class _Director:
    """Answers as the script in each request says. Each `JOB-n` in a conversation goes through it separately."""

    def __init__(self):
        self.answered = []
        self._progress = Counter()
        self._lock = threading.Lock()

    def __call__(self, call):
        text = call.system + json.dumps(call.messages or call.body)
        found = _SCRIPT.search(text)
        agent, steps, _ = json.loads(bytes.fromhex(found[1])) if found else (None, ["APPROVE"], 0)
        key = (found and found[1], *re.findall(r"JOB-\w+", text)[:1])
        with self._lock:
            step = steps[min(self._progress[key], len(steps) - 1)]
            self._progress[key] += 1
        answer = Answer(input_tokens=100 + call.number, output_tokens=7 + call.number, cached_tokens=call.number)
        if call.api == "embeddings":
            answer.output_tokens, answer.cached_tokens = 0, None
        elif isinstance(step, int):
            answer.status = step
        elif isinstance(step, list):
            answer.tool_calls = [each for each in step if isinstance(each, list)]
            answer.items = [each for each in step if isinstance(each, dict)]
        else:
            answer.text, answer.delay = step, 0.3 if "slowly" in step else 0
        self.answered.append((time.time(), agent, answer))
        return answer


@dataclass
class Scenario:
    events: list
    answered: list
    outcome: dict
    directory: Path

    @property
    def result(self):
        assert "raised" not in self.outcome, self.outcome["traceback"]
        return self.outcome["result"]

    def of(self, type):
        return [event for event in self.events if event["type"] == type]

    def runs(self):
        """Each run's events."""
        by_run = defaultdict(list)
        for event in self.events:
            by_run[event.get("run_id")].append(event)
        return [Scenario(events, [], {}, self.directory) for events in by_run.values()]

    @property
    def handoffs(self):
        return [f"{event['agent']}>{event['to_agent']}" for event in self.of("handoff")]

    @property
    def turns(self):
        return [event["agent"] for event in self.of("step")]

    @property
    def tools(self):
        return [
            f"{event['agent']}:{event['tool']}" + (f"!{event['error_class']}" if "error_class" in event else "")
            for event in self.of("tool_call")
        ]

    @property
    def ending(self):
        (run,) = self.runs()
        (end,) = run.of("run_end")
        return end["status"], end.get("reason") or end.get("error_class")

    def ran_side_by_side(self, *agents):
        steps = [event for event in self.of("step") if event["agent"] in agents]
        starts = [_seconds(step) - step["duration_ms"] / 1000 for step in steps]
        return len({step["parent_id"] for step in steps}) == 1 and max(starts) < min(map(_seconds, steps))

    def assert_same_calls_as_server(self):
        served = [
            (agent, *(getattr(answer, name) if answer.status == 200 else None for name in _TOKENS))
            for agent, answer in self.answered
        ]
        captured = [(event["agent"], *map(event.get, _TOKENS)) for event in self.of("llm_call")]
        assert served, self.outcome
        assert Counter(captured) == Counter(served)

    def assert_labels(self, **labels):
        """Every run, turn and call has exactly these."""
        events = [
            each for each in self.events if each["type"] in ("run_start", "step", "llm_call", "tool_call", "run_end")
        ]
        assert events, self.outcome
        for event in events:
            assert {name: event[name] for name in RUN_LABELS if name in event} == labels, event["type"]

    def assert_shape(self, turns, handoffs, tools):
        """Each is a list separated by spaces, in any order."""
        found = [sorted(each) for each in (self.turns, self.handoffs, self.tools)]
        assert found == [sorted(each.split()) for each in (turns, handoffs, tools)]

    def assert_tools_were_steered(self):
        """`count` ran for real, `search` was answered for, and `fetch` was made to fail."""
        asked, seen, told = self.result
        assert (asked, seen) == (["count", "search", "fetch"], ["int", "str", "TimeoutError"])
        assert (str(told[0]), told[1]) == ("7", "canned")
        assert self.tools == ["clerk:count", "clerk:search", "clerk:fetch!TimeoutError"]
        assert self.ending[0] == "ok"

    def alarms(self):
        """The codes of the warnings and alerts that `headwater analyze` raises, two hours after the last event."""
        path = self.directory / "scenario.jsonl"
        path.write_text("".join(json.dumps(event) + "\n" for event in self.events))
        report = analyze(path, "--now", int(_seconds(self.events[-1])) + 7200)
        return sorted({finding["code"] for finding in report["findings"] if finding["severity"] != "info"})

    def assert_healthy(self, runs=1):
        assert "raised" not in self.outcome, self.outcome["traceback"]
        self.assert_same_calls_as_server()
        assert [run.ending[0] for run in self.runs()] == ["ok"] * runs
        assert not [event for event in self.events if event.get("status") == "error"]
        assert self.alarms() == []

    def assert_healthy_runs(self, runs, turns, handoffs, tools):
        self.assert_healthy(runs)
        for run in self.runs():
            run.assert_shape(turns, handoffs, tools)

    def assert_failed(self, raised, reason):
        self.assert_same_calls_as_server()
        assert self.outcome.get("raised") == raised
        assert self.ending == ("error", reason)


def _seconds(event):
    return datetime.fromisoformat(event["ts"]).timestamp() if isinstance(event["ts"], str) else event["ts"]


def captured(program, environment):
    """A fixture that runs the program once a module, in that framework's environment."""

    @pytest.fixture(scope="module")
    def scenarios(tmp_path_factory):
        return capture(python_of(environment), program, tmp_path_factory.mktemp(Path(program).stem))

    return scenarios


def capture(python, program, directory):
    """Each scenario of the program, by name."""
    director, events, outcomes = _Director(), directory / "events.jsonl", directory / "outcomes.json"
    with ModelServer(director) as server:
        variables = {"OUTCOMES": outcomes, "EXAMPLES": EXAMPLES, "HOME": directory, "HEADWATER_EXIT_TIMEOUT": 30}
        process = subprocess.run(
            [python, "-m", "headwater", "run", "--file", events, python, APPS / program],
            env=clean_environment(**server.environment, **NO_TELEMETRY, **variables),
            cwd=directory,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=280,
        )
    assert process.returncode == 0, process.stderr
    # The hooks log what they get wrong.
    assert [line for line in process.stderr.splitlines() if "headwater:" in line] == []
    sent = [json.loads(line) for line in events.read_text().splitlines()]
    assert_fields_are_declared(sent)
    return {
        name: Scenario(
            [event for event in sent if outcome["began"] - 0.002 <= _seconds(event) <= outcome["ended"] + 0.002],
            [answered for at, *answered in director.answered if outcome["began"] <= at <= outcome["ended"]],
            outcome,
            directory,
        )
        for name, outcome in json.loads(outcomes.read_text()).items()
    }
