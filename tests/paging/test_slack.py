"""Incidents in chat, and a chat service that refuses or slows messages."""

import asyncio
from email.utils import formatdate

import pytest

from headwater_pipeline.alerts.channels.slack import post_lines
from tests.paging.delivery import TEXT, TITLE, Delivery, after, incident_page


@pytest.fixture
def delivery(loop, chat):
    return Delivery(loop, webhook=chat.url)


def texts(chat):
    return [body["text"] for body in chat.bodies()]


def like_discord(body):
    return len(body["text"].encode("utf-16-le")) > 4000


def test_an_incident_is_told_whole_with_its_title_once(delivery, chat):
    page = incident_page(text=f"{TEXT} {'More words. ' * 75}The end.")
    delivery.tell(page)
    delivery.tell(after(page, "recovered"))
    opened, resolved = texts(chat)
    assert opened == f"*Alert* {page.text} <https://headwater.example/incidents/i1|Details>"
    assert resolved.startswith(f"*Resolved after 0s* {TITLE}. <")


@pytest.mark.parametrize("answer", ["ack", "snooze"])
def test_an_answered_incident_gets_no_reminder_until_it_speaks_again(delivery, chat, answer):
    delivery.tell(page := incident_page())
    changed = delivery.dispatcher.changed
    delivery.tell(page := after(page, answer))
    assert delivery.dispatcher.changed > changed
    delivery.tell(after=7200)
    delivery.restart()
    delivery.tell(after=7200)
    assert len(texts(chat)) == 1
    delivery.tell(after(page, "worse"))
    delivery.restart()
    delivery.tell()
    delivery.tell(after=1800)
    assert [text.split("*")[1].partition(" after")[0] for text in texts(chat)[1:]] == [
        "Alert, needs attention again",
        "Alert, still open",
    ]


@pytest.mark.parametrize("filler", ["word ", "<&>", "🔥"])
def test_a_service_with_discords_limit_hears_of_every_incident_once(delivery, chat, filler):
    chat.refuses = like_discord
    delivery.tell(*(incident_page(f"i{number}", text=TEXT + filler * 900) for number in range(6)))
    for _ in range(10):
        delivery.tell(after=20)
    assert [sum(f"/i{number}|" in text for text in texts(chat)) for number in range(6)] == [1] * 6
    assert chat.attempts <= len(texts(chat)) + 1


def test_a_message_that_is_never_taken_blocks_no_other_and_is_given_up_once_it_ends(delivery, chat):
    chat.refuses = lambda body: "cursed" in body["text"]
    delivery.tell(cursed := incident_page("cursed"), incident_page("later", severity="warn"))
    for _ in range(4):
        delivery.tell(after=8)
    assert ["/later|" in text for text in texts(chat)] == [True]
    delivery.tell(after(cursed, "recovered"), after=20)
    for _ in range(3):
        delivery.tell(after=20)
    attempts = chat.attempts
    delivery.tell(after=100)
    assert chat.attempts == attempts


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_obeyed(delivery, chat, form):
    chat.status = 429
    chat.headers = {"Retry-After": "120" if form == "seconds" else formatdate(delivery.now + 120, usegmt=True)}
    delivery.tell(incident_page())
    chat.status = 200
    delivery.tell(after=100)
    assert chat.attempts == 1
    delivery.tell(after=21)
    assert len(texts(chat)) == 1


def test_checks_long_message_is_sent_in_parts_where_it_is_refused(chat):
    chat.refuses = like_discord
    lines = [f"line {number} {'x' * 300}" for number in range(15)]
    asyncio.run(post_lines(chat.url, lines, 10))
    assert "\n".join(texts(chat)).split("\n") == lines
