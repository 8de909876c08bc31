import asyncio
import logging
import random
import re

import pytest

from headwater_pipeline.alerts.destinations import Destinations
from headwater_schemas.catalogue import CODES
from headwater_schemas.rules import parse_rules
from tests.paging.harness import Paging


@pytest.fixture
def paging(loop, chat):
    return Paging(loop, webhook=f"{chat.url}/services/s3cret")


def lines(chat):
    return [line for body in chat.bodies() for line in body["text"].split("\n")]


def headings(chat):
    return [line.split("*")[1] for line in lines(chat)]


def test_a_finding_is_told_when_it_opens_escalates_outlasts_the_cooldown_and_ends(paging, chat):
    finding = paging.report("k", severity="warn", capability="invoice")
    paging.deliver()
    paging.report("k", severity="warn", detail="Revised.")
    paging.deliver(after=60)
    paging.report("k", severity="alert")
    paging.deliver(after=60)
    paging.deliver(after=1799)
    paging.deliver(after=1)
    paging.resolve(finding, "Its window closed; the agent has not recovered.")
    for _ in range(3):
        paging.deliver(after=3600)

    assert headings(chat) == ["Warning", "Alert, escalated", "Alert, still open after 32m", "Resolved after 32m"]
    link = f"<https://headwater.example/incidents/{finding.id}|Details>"
    assert (
        lines(chat)[0] == f"*Warning* clerk/invoice has gone silent. About k. First: {CODES['silent'].checks[0]} {link}"
    )
    assert "the agent has not recovered" in lines(chat)[-1]


def test_info_and_historic_findings_never_page(paging, chat):
    found = [paging.report("a", severity="info"), paging.report("b", historic=True)]
    paging.deliver()
    assert paging.notifier.open_findings() == found
    for finding in found:
        paging.resolve(finding)
    paging.deliver(after=10)
    assert chat.attempts == 0


def test_a_historic_finding_pages_once_it_is_seen_live(paging, chat):
    paging.report("k", historic=True)
    paging.deliver()
    paging.report("k")
    paging.deliver(after=10)
    assert headings(chat) == ["Alert"]


def test_a_thousand_runs_are_one_page_that_does_not_flap(paging, chat):
    for batch in range(10):
        found = [paging.report_run(f"run-{batch}-{number}") for number in range(100)]
        paging.deliver(after=10)
        for finding in found:
            paging.resolve(finding)
        paging.deliver(after=10)
        paging.deliver(after=120)
    assert headings(chat) == ["Alert"]
    (last,) = paging.notifier.open_incidents()
    paging.deliver(after=180)
    assert len(lines(chat)) == 2
    assert "Resolved" in lines(chat)[1]
    assert "Seen in 1,000 runs, such as run-9-97, run-9-98, run-9-99." in last.latest_text


def test_another_project_code_or_tool_is_another_page(paging, chat):
    paging.report_run("r1")
    paging.report_run("r2", project="other")
    paging.report_run("r3", code="handoff_loop", tool=None)
    paging.report_run("r4", agent="writer")
    paging.report_run("r5", tool="fetch")
    paging.deliver()
    assert len(chat.bodies()) == 1
    assert headings(chat) == ["Alert"] * 4


def test_a_storm_is_one_short_message_with_alerts_first(paging, chat):
    for number in range(500):
        paging.report(f"w{number}", code="spike", severity="warn")
    paging.report("a")
    paging.deliver()
    paging.deliver(after=10)
    [message] = chat.bodies()
    assert message["text"].startswith("*Alert* clerk has gone silent")
    assert message["text"].endswith("And 481 more: 481 spike open.")


def test_an_agents_text_stays_text(paging, chat):
    paging.report("k", agent="<!channel>", detail="@here\n*Resolved* <https://evil.example|x> [y](z) & \x1b[2J")
    paging.deliver()
    [line] = lines(chat)
    assert re.findall("<.*?>", line) == re.findall(r"<https://headwater.example/incidents/\w+\|Details>", line)
    assert not re.search(r"@here|\]\(|\x1b", line)


def test_what_happens_in_an_outage_is_told_once_afterwards(paging, chat, caplog):
    caplog.set_level(logging.DEBUG)
    chat.status = 503
    brief = paging.report("brief")
    paging.report("lasting")
    paging.deliver()
    paging.deliver(after=0.5)
    assert chat.attempts == 1
    paging.now += 89.5
    paging.resolve(brief)
    paging.deliver()
    paging.restart()
    chat.status = 200
    paging.deliver(after=20)
    paging.restart()
    paging.deliver(after=20)

    assert headings(chat) == ["Alert", "Alert, resolved after 1m 30s"]
    assert "About brief." in lines(chat)[1]
    assert "HTTP 503" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_redirect_is_not_a_delivery(paging, chat):
    chat.status = 302
    paging.report("k")
    paging.deliver()
    chat.status = 200
    paging.deliver(after=5)
    assert headings(chat) == ["Alert"]


def test_a_resolution_during_the_request_is_still_told(paging, chat):
    chat.answering.clear()
    finding = paging.report("k")
    paging.deliver(settle=False)
    paging.resolve(finding)
    paging.deliver(after=1, settle=False)
    changed = paging.notifier.changed
    chat.answering.set()
    paging.deliver()
    assert paging.notifier.changed > changed
    paging.deliver(after=5)
    assert headings(chat) == ["Alert", "Resolved after 0s"]


def test_the_wait_before_a_checkpoint_ends_when_a_message_is_taken_and_not_before(paging, chat):
    async def send():
        waiting = asyncio.create_task(paging.notifier.wait_for_change(3600))
        await paging.notifier.deliver(paging.now)
        assert not waiting.done()
        chat.answering.set()
        await asyncio.wait_for(waiting, 60)

    chat.answering.clear()
    paging.report("k")
    paging.loop.run(send())
    paging.restart()
    paging.deliver(after=5)
    assert headings(chat) == ["Alert"]


def test_old_revisions_sent_again_page_no_one(paging, chat):
    finding = paging.report("k")
    paging.deliver()
    paging.resolve(finding)
    paging.deliver(after=5)
    paging.notifier.process([finding])
    paging.deliver(after=5)
    assert len(lines(chat)) == 2
    assert paging.notifier.open_findings() == []


def test_a_webhook_added_later_hears_of_open_pages(loop, chat):
    paging = Paging(loop)
    paging.report("k")
    paging.deliver()
    paging.restart(Destinations(webhook=chat.url))
    paging.deliver(after=1)
    assert headings(chat) == ["Alert"]


def test_rules_mute_and_unmute(paging, chat):
    def configure(notify):
        paging.configure(parse_rules({"notify": notify}))
        paging.deliver(after=5)

    paging.report("a", severity="warn")
    paging.report("b", code="handoff_loop")
    paging.report("c", agent="test-bot")
    configure([{"page": "alert", "mute": ["handoff_*"]}, {"agent": "test-*", "page": "never"}])
    chat.requests.clear()
    configure({"page": "alert"})
    assert headings(chat) == ["Alert", "Alert"]
    configure({"mute": ["*"]})
    assert [line.count("It has not recovered") for line in lines(chat)[2:]] == [1, 1]
    assert headings(chat)[2:] == ["Resolved after 5s"] * 2


@pytest.mark.parametrize("seed", range(5))
def test_through_outages_and_restarts_each_episode_opens_and_resolves_once(paging, chat, seed):
    rng = random.Random(seed)
    paging.rules = parse_rules({"defaults": {"cooldown": "7d"}})
    paging.restart()
    episodes, open_now = [], {}
    for _ in range(60):
        key = f"k{rng.randrange(4)}"
        if key in open_now:
            paging.resolve(open_now.pop(key))
        else:
            open_now[key] = paging.report(key)
            episodes.append(open_now[key].id)
        chat.status = rng.choice([200, 200, 500])
        if rng.random() < 0.3:
            paging.restart()
        if rng.random() < 0.7:
            paging.deliver(after=rng.choice([0.5, 3, 20]))
    chat.status = 200
    for finding in open_now.values():
        paging.resolve(finding)
    paging.deliver(after=60)

    for episode in episodes:
        story = [line.split("*")[1].partition(" after")[0] for line in lines(chat) if episode in line]
        assert story in (["Alert", "Resolved"], ["Alert, resolved"])
