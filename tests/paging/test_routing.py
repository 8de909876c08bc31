import pytest
from msgspec.structs import replace

from headwater_schemas.rules import RulesError, parse_rules
from tests.paging.delivery import Delivery, after, incident_page
from tests.support.processes import headwater


@pytest.fixture
def room(chat, monkeypatch):
    def room(name, **filters):
        monkeypatch.setenv(f"ROOM_{name}", f"{chat.url}/{name}")
        return {"name": name, "type": "slack", "url": {"env": f"ROOM_{name}"}, **filters}

    return room


def rooms(chat):
    heard = sorted(path.strip("/") for path, _ in chat.requests)
    chat.requests.clear()
    return heard


@pytest.mark.parametrize(
    ("fields", "heard"),
    [
        ({"project": "shop-eu"}, ["shop"]),
        ({"services": ["search", "billing"]}, ["payments"]),
        ({"environment": "production"}, ["pager"]),
        ({"environment": "production", "severity": "warn"}, ["rest"]),
        ({"project": "shop", "environment": "production", "services": ["checkout"]}, ["pager", "payments", "shop"]),
        ({}, ["rest"]),
    ],
)
def test_an_incident_goes_to_each_destination_that_matches_and_to_the_flags(loop, chat, room, fields, heard):
    rules = [
        room("shop", project="shop*"),
        room("payments", service=["checkout", "billing"]),
        room("pager", environment="production", severity="alert"),
        room("rest", fallback=True),
    ]
    Delivery(loop, rules, webhook=f"{chat.url}/all").tell(incident_page(**fields))
    assert rooms(chat) == ["all", *heard]


def test_whoever_heard_of_an_incident_hears_of_its_end_and_no_one_twice(loop, chat, room):
    delivery = Delivery(loop, [room("pager", severity="alert"), room("rest", fallback=True)])
    delivery.tell(page := incident_page(severity="warn"))
    assert rooms(chat) == ["rest"]
    delivery.tell(page := replace(page, severity="alert"))
    assert rooms(chat) == ["pager", "rest"]
    delivery.configure([room("pager", project="other"), room("new")])
    delivery.tell()
    delivery.restart()
    delivery.tell()
    assert rooms(chat) == ["new"]
    delivery.tell(after(page, "recovered"))
    assert rooms(chat) == ["new", "pager"]


def test_a_missing_secret_is_named_holds_up_no_one_and_loses_nothing(loop, chat, room, tmp_path, caplog):
    path = tmp_path / "url"
    delivery = Delivery(loop, [room("good"), {"type": "slack", "url": {"file": str(path)}}])
    delivery.tell(incident_page())
    assert rooms(chat) == ["good"]
    assert f"the file {path} cannot be read" in caplog.text
    path.write_text(f"{chat.url}/late\r\n", encoding="utf-8-sig")
    delivery.tell()
    assert rooms(chat) == ["late"]
    assert chat.url.encode() not in delivery.checkpoint()


def test_a_missing_secret_stops_a_start(tmp_path):
    rules = tmp_path / "rules.yml"
    rules.write_text("destinations: {type: pagerduty, secret: {env: NO_SUCH_KEY}}")
    done = headwater("serve", "--port", "0", "--home", tmp_path, "--rules", rules)
    assert done.returncode == 2
    assert "pagerduty: the variable NO_SUCH_KEY is not set" in done.stderr


@pytest.mark.parametrize(
    ("entries", "problem"),
    [
        ({"type": "slack", "url": "https://chat.example/s3cret"}, "url: must be {env: VARIABLE} or {file: PATH}"),
        ({"type": "pagerduty", "secret": "s3cret"}, "secret: must be {env: VARIABLE}"),
        ({"type": "alertmanager", "url": "http://me:s3cret@host"}, "url: holds a password"),
        ({"type": "webhook", "url": "https://hook.example"}, "secret: is required"),
        ({"type": "teams"}, "type: must be one of alertmanager, slack"),
        ({"type": "alertmanager", "url": "http://a", "services": "x"}, "did you mean 'service'"),
        ([{"type": "alertmanager", "url": "http://a"}] * 2, "two destinations are named"),
    ],
)
def test_a_bad_destination_is_explained_without_its_secret(entries, problem):
    with pytest.raises(RulesError) as error:
        parse_rules({"destinations": entries})
    assert problem in str(error.value)
    assert "s3cret" not in str(error.value)
