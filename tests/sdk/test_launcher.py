import signal
import sys
from pathlib import Path

import pytest

LAUNCH = ("-m", "headwater", "run")
ROOT = Path(__file__).parents[2]
APP = """
    import os, sys, httpx
    def main():
        body = {"model": "m", "messages": []}
        httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, verify=False)
        print(sys.argv[1:])
        sys.exit(7)
    if __name__ == "__main__":
        main()
"""


@pytest.mark.parametrize("form", ["script", "module", "command"])
def test_a_program_is_captured_and_keeps_its_arguments_and_exit_code(events, models, form):
    events.program(APP)
    events.program(f"#!{sys.executable}\nimport app\napp.main()\n", "serve").chmod(0o755)
    command = {"script": [sys.executable, "app.py"], "module": [sys.executable, "-m", "app"], "command": ["./serve"]}
    done = events.python(*LAUNCH, "--project", "shop", *command[form], "--url", "-h", **models.environment)
    assert (done.returncode, done.stdout, done.stderr) == (7, "['--url', '-h']\n", "")
    call = events.one("llm_call")
    assert (call["project"], call["agent"]) == ("shop", "serve" if form == "command" else "app")


def test_an_unchanged_openai_program_is_captured_once_though_it_also_instruments(events, models):
    events.program("""
        import headwater, openai
        headwater.instrument()
        openai.OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": "Hi"}])
    """)
    assert events.python(*LAUNCH, "--", "app.py", **models.environment).stderr == ""
    assert {**events.one("llm_call"), "llm_calls": 1}.items() >= models.totals().items()


def test_a_signal_reaches_the_program_and_its_thread_s_events_are_flushed(events):
    events.program("""
        import os, signal, threading, time, headwater
        thread = threading.Thread(target=lambda: headwater.emit("step"))
        thread.start(), thread.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(100)
    """)
    assert events.python(*LAUNCH, "app.py").returncode == -signal.SIGTERM
    assert len(events("step")) == 1


def test_an_existing_sitecustomize_still_runs(events, tmp_path):
    events.program("MARK = 'theirs'", "sitecustomize.py")
    check = (
        "import sys, sitecustomize; print(sitecustomize.MARK, 'headwater.integrations.instrumentation' in sys.modules)"
    )
    assert events.python(*LAUNCH, sys.executable, "-c", check, PYTHONPATH=tmp_path).stdout == "theirs True\n"


def test_no_destination_is_said_and_means_the_local_server(events):
    done = events.python(*LAUNCH, "printenv", "HEADWATER_URL", HEADWATER_FILE="")
    assert done.stdout == "http://127.0.0.1:8470\n" and "events go to http://127.0.0.1:8470" in done.stderr


def test_a_flag_replaces_the_environments_destination(events):
    done = events.python(*LAUNCH, "--file", "new.jsonl", "printenv", HEADWATER_KAFKA="unused")
    assert "HEADWATER_KAFKA=" not in done.stdout and f"={events.path.parent}/new.jsonl" in done.stdout


@pytest.mark.parametrize(("command", "cause"), [([], "name a command"), (["no-such-command"], "cannot run")])
def test_what_cannot_run_exits_2_with_the_cause(events, command, cause):
    done = events.python(*LAUNCH, *command)
    assert done.returncode == 2 and cause in done.stderr


def test_nothing_is_imported_until_it_is_needed(events):
    events.program("""
        import sys, headwater
        assert not {"orjson", "headwater.delivery.client"} & sys.modules.keys()
        headwater.instrument()
        assert not {"httpx", "httpx2", "openai", "asyncio", "confluent_kafka"} & sys.modules.keys()
        assert all(callable(getattr(headwater, name)) for name in headwater.__all__)

        from headwater.core.import_hooks import when_imported
        when_imported("colorsys", lambda module: 1 / 0)
        when_imported("colorsys", lambda module: print(type(module.__spec__.loader).__name__))
        import colorsys
    """)
    done = events.python("app.py")
    assert (done.returncode, done.stdout) == (0, "SourceFileLoader\n") and "ZeroDivisionError" in done.stderr


def test_the_example_runs(events):
    assert events.python(ROOT / "examples" / "handwritten.py").stderr == ""
    assert events.one("run_end")["status"] == "ok" and len(events("handoff")) == 2
