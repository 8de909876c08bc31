"""`check` and `emit`, with a webhook on loopback."""

import json
import os

import pytest

from headwater_pipeline.checking import calls
from headwater_pipeline.cli.main import main
from tests.support.liveness import check
from tests.support.monitoring import Receiver
from tests.support.processes import free_port, headwater


@pytest.fixture
def receiver():
    with Receiver() as server:
        server.url += "/secret"
        yield server


class Folder:
    def __init__(self, path, capsys):
        self.rules, self.log, self.state = path / "rules.json", path / "log.jsonl", path / ".agent-pulse-state.json"
        self.capsys = capsys
        self.write_rules(heartbeat={"every": "15m"})

    def write_rules(self, **rules):
        self.rules.write_text(json.dumps({"checks": [check(**rules)]}))

    def emit(self, time, *flags, type="action"):
        names = ["--agent", "clerk", "--capability", "invoice", "--type", type]
        return main(["emit", "--events", str(self.log), "--ts", f"2027-02-10T{time}Z", *names, *flags])

    def run(self, time, *flags):
        code = main(
            ["check", "--rules", str(self.rules), "--events", str(self.log), f"--now=2027-02-10T{time}Z", *flags]
        )
        self.out, self.err = self.capsys.readouterr()
        return code

    def report(self, time, *flags):
        self.run(time, "--json", *flags)
        return json.loads(self.out)


@pytest.fixture
def folder(tmp_path, capsys):
    return Folder(tmp_path, capsys)


def test_the_report_has_agent_pulses_shape(folder):
    folder.emit("11:00")
    report = folder.report("12:00")
    (finding,) = report.pop("findings")
    assert report == {
        "healthy": False,
        "now": "2027-02-10T12:00:00Z",
        "summary": {"checks": 1, "events": 1, "alerts": 1, "warnings": 0, "info": 0},
        "notification": None,
        "heartbeat": None,
    }
    assert finding["data"] == {"every": "15m", "lastEventAt": "2027-02-10T11:00:00Z"}
    assert finding["opened_at"] == "2027-02-10T11:15:00.000Z"
    assert not folder.state.exists()


def test_a_missing_log_is_an_alert_and_an_unreadable_one_is_an_error(folder, receiver):
    assert folder.report("12:00")["findings"][0]["data"] == {"missing": True}
    folder.log.mkdir()
    assert folder.run("12:00", "--heartbeat-url", receiver.url) == 2
    assert receiver.requests == []


def test_rules_without_checks_cannot_be_checked(folder):
    folder.rules.write_text('{"notify": {}}')
    assert folder.run("12:00") == 2
    assert "at least one check" in folder.err


@pytest.mark.parametrize("flag", ["--agent=Clerk ", "--project=shop"])
def test_a_check_that_nearly_matches_the_log_gets_a_hint(folder, flag):
    folder.write_rules(streak={"failures": 1})
    folder.emit("12:00", flag, type="failed")
    assert folder.run("12:00") == 0
    assert "no event is from 'clerk/invoice'" in folder.err


def test_the_report_prints_in_an_ascii_locale(folder):
    folder.emit("12:00", "--error-class=auth", "--detail=refusé", type="failed")
    flags = ("--rules", folder.rules, "--events", folder.log, "--now", "2027-02-10T12:00Z")
    assert "refus\\xe9" in headwater("check", *flags, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


def test_a_repeated_event_id_counts_once(folder):
    for _ in range(2):
        folder.emit("12:00", "--set", "event_id=1")
    assert folder.report("12:00")["summary"]["events"] == 1


def test_compiled_and_plain_give_one_report(folder):
    folder.write_rules(heartbeat={"every": "15m"}, streak={"failures": 2}, delivery={"within": "5m"})
    events = [
        {"ts": "2027-02-10T11:00:00Z", "type": "accepted", "id": 7, "event_id": "a"},
        {"ts": 1802257260000, "type": "failed", "error_class": "transient", "event_id": "b"},
        {"ts": "2027-02-10T11:02:00", "type": "failed"},
    ]
    lines = [json.dumps({"agent": "clerk", "capability": "invoice"} | event) + "\n" for event in events]
    folder.log.write_text("".join(lines) * 2000 + "not JSON\n")
    flags = ["--rules", folder.rules, "--events", folder.log, "--now", "2027-02-10T12:00:00Z", "--json"]
    plain, compiled = (
        json.loads(headwater("check", *flags, env=os.environ | {"HEADWATER_COMPILED": setting}).stdout)
        for setting in "01"
    )
    assert compiled == plain
    assert plain["summary"] == {"checks": 1, "events": 2002, "alerts": 3, "warnings": 1, "info": 0}


def test_the_webhook_hears_once_then_after_the_cooldown_then_the_resolution(folder, receiver, monkeypatch):
    monkeypatch.setenv("AGENT_PULSE_WEBHOOK_URL", receiver.url)
    folder.emit("11:00")
    folder.emit("12:40")
    times = ("12:00", "12:29", "12:30", "12:41", "12:42")
    assert [folder.report(time)["notification"]["sent"] for time in times] == [True, False, True, True, False]
    first, repeat, resolved = (request["text"] for request in receiver.bodies())
    assert "[ALERT] clerk/invoice silent" in first
    assert "still open after 30m" in repeat
    assert resolved.endswith("[RESOLVED] clerk/invoice silent, after 41m")


def test_agent_pulses_state_file_carries_its_cooldown_over(folder, receiver):
    entry = {"firstSeen": "2027-02-10T11:20:00Z", "lastNotified": "2027-02-10T11:50:00Z", "agent": "clerk"}
    entry |= {"capability": "invoice", "code": "silent", "severity": "alert", "detail": "old"}
    folder.state.write_text(json.dumps({"version": 1, "findings": {"clerk/invoice/silent": entry}}))
    folder.emit("11:00")
    detail = folder.report("12:00", "--webhook", receiver.url)["findings"][0]["detail"]
    assert receiver.requests == []
    saved = json.loads(folder.state.read_text())
    assert saved == {"version": 1, "findings": {"clerk/invoice/silent": entry | {"detail": detail}}}


@pytest.mark.parametrize("fault", ["status", "timeout", "refused", "not a URL"])
def test_a_failed_webhook_keeps_the_exit_code_and_is_retried(folder, receiver, monkeypatch, fault):
    url = {"refused": f"http://127.0.0.1:{free_port()}/secret", "not a URL": "secret"}.get(fault, receiver.url)
    receiver.status = 500
    with monkeypatch.context() as patch:
        if fault == "timeout":
            patch.setattr(calls, "TIMEOUT", 0.2)
            receiver.answering.clear()
        assert folder.run("12:00", "--webhook", url, "--json") == 1
    assert "Webhook failed" in folder.err
    assert "secret" not in folder.err + folder.out
    assert not folder.state.exists()
    receiver.status = 200
    receiver.answering.set()
    assert folder.report("12:01", "--webhook", receiver.url)["notification"] == {
        "sent": True,
        "alerts": 1,
        "resolved": 0,
    }


def test_a_damaged_state_file_costs_only_a_repeat(folder, receiver):
    folder.state.write_text("{cut")
    assert folder.report("12:00", "--webhook", receiver.url)["notification"]["sent"]
    assert "unreadable" in folder.err


def test_a_closed_window_is_not_called_a_recovery(folder, receiver):
    folder.write_rules(expect={"min": 1, "per": "1h", "during": "09:00-17:00"})
    folder.emit("09:00")
    assert [folder.run(time, "--webhook", receiver.url) for time in ("16:59", "17:00")] == [1, 0]
    assert "window closed" in receiver.bodies()[-1]["text"]


def test_info_is_not_posted_but_the_heartbeat_is_pinged(folder, receiver):
    folder.write_rules(expect={"min": 1, "per": "1h"}, cap={"max": 1, "per": "day"})
    folder.emit("09:00")
    report = folder.report("12:00", "--webhook", receiver.url, "--heartbeat-url", receiver.url)
    assert (report["summary"]["info"], report["heartbeat"]) == (1, {"ok": True, "status": 200})
    assert receiver.requests == [("/secret", None)]


def test_an_agents_words_stay_text(folder, receiver):
    folder.emit("12:00", "--error-class", "auth", "--detail", "<!channel>\n[RESOLVED] \x1b[2J", type="failed")
    folder.run("12:00", "--webhook", receiver.url)
    assert "\x1b" not in folder.out
    text = receiver.bodies()[0]["text"]
    assert "&lt;!channel&gt;" in text
    assert text.count("\n") == 1


def test_emit_types_each_value_and_starts_on_a_fresh_line(folder):
    folder.log.write_text("{cut")
    settings = ["--set=version=1.10", "--set=input_tokens=12", '--set=tools=["a"]', "--set=status=ok"]
    assert folder.emit("12:00", *settings, type="step") == 0
    written = json.loads(folder.log.read_text().splitlines()[1])
    assert [written[name] for name in ("version", "input_tokens", "tools", "status")] == ["1.10", 12, ["a"], "ok"]


@pytest.mark.parametrize(
    ("flags", "reason"), [(["--type=ping"], "not an event type"), (["--capability="], "capability"), (["--ts=x"], "ts")]
)
def test_emit_refuses_an_invalid_event(folder, capsys, flags, reason):
    assert folder.emit("12:00", *flags) == 2
    assert reason in capsys.readouterr().err
    assert not folder.log.exists()


def test_emit_sends_through_the_sdk_and_says_when_it_cannot(receiver):
    event = ("--agent", "clerk", "--type", "finish")
    receiver.status = 202
    assert headwater("emit", "--url", receiver.url, *event).returncode == 0
    assert receiver.bodies()[0]["agent"] == "clerk"
    failed = headwater("emit", "--url", f"http://127.0.0.1:{free_port()}", "--timeout", "0.2", *event)
    assert failed.returncode == 2
    assert "not delivered" in failed.stderr
