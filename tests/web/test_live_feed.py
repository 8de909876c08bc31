import asyncio
import json
import time

from headwater_pipeline.web.live_feed import MAX_BEHIND, Client, Feeds, ProjectFeed
from headwater_schemas.status import AgentStatus
from tests.support.pages import browse


def report(store, rate, project="p"):
    now = time.time()
    store.insert_outputs([AgentStatus(project=project, agent="a\n\nb", at=now, last_seen=now, token_rate=rate)])


def join(feed, last_id=0):
    client = Client(last_id)
    feed.clients.add(client)
    return client


def read(client):
    """The id, the kind and the rates of its next message."""
    fields = dict(line.split(": ", 1) for line in client.messages.get_nowait().decode().strip().split("\n"))
    return int(fields["id"]), fields["event"], [rate for _, _, rate in json.loads(fields["data"])["points"]]


def test_a_client_gets_each_point_once_across_a_drop_and_a_restart(store):
    feed = ProjectFeed(store, "p")
    client = join(feed)
    report(store, 1)
    report(store, 99, project="other")
    asyncio.run(feed.poll())
    assert read(client)[1:] == ("snapshot", [1])
    report(store, 2)
    asyncio.run(feed.poll())
    last_id, *update = read(client)
    assert update == ["update", [2]]

    report(store, 3)
    report(store, 4)
    for serving in (feed, ProjectFeed(store, "p")):
        resumed = join(serving, last_id)
        asyncio.run(serving.poll())
        assert read(resumed)[1:] == ("snapshot", [3, 4])


def test_a_slow_client_is_shed_and_the_others_go_on(store):
    feed = ProjectFeed(store, "p")
    slow, quick = join(feed), join(feed)
    for _ in range(MAX_BEHIND):
        slow.messages.put_nowait(b"unread")
    asyncio.run(feed.poll())
    assert feed.clients == {quick}
    assert slow.messages.get_nowait() is None
    assert read(quick)[1] == "snapshot"


def test_clients_share_one_poll_which_ends_with_the_last(store, monkeypatch):
    polls, poll = [], ProjectFeed.poll

    async def counted(feed):
        polls.append(len(feed.clients))
        await poll(feed)

    async def watch():
        feeds = Feeds(store, every=0.01)
        with feeds.watch("p", 0) as one, feeds.watch("p", 0) as other:
            assert await one.messages.get() == await other.messages.get()
        await asyncio.wait_for(asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}), 60)

    monkeypatch.setattr(ProjectFeed, "poll", counted)
    asyncio.run(watch())
    assert polls == [2]


def test_an_unknown_project_or_id_is_refused(store):
    assert browse(store).get("/api/live?project=nope").status_code == 404
    assert browse(store).get("/api/live", headers={"last-event-id": "x"}).status_code == 400
