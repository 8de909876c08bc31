import base64

import pytest

from headwater_pipeline.alerts.channels.webhook import sign
from tests.paging.delivery import TEXT, Delivery, after, incident_page

OLD, NEW = b"o" * 32, b"n" * 24


@pytest.fixture
def secret(tmp_path):
    path = tmp_path / "secret"
    path.write_text(f"whsec_{base64.b64encode(OLD).decode()}\n")
    return path


@pytest.fixture
def delivery(loop, api, secret):
    return Delivery(loop, [{"type": "webhook", "url": api.url, "secret": {"file": str(secret)}}])


def is_signed(request, key):
    headers, body = request
    return sign(key, headers["webhook-id"], headers["webhook-timestamp"], body) in headers["webhook-signature"].split()


def test_the_signature_is_that_of_the_specifications_example():
    key = base64.b64decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    signature = sign(key, "msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", b'{"test": 2432232314}')
    assert signature == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_each_change_is_one_signed_message_with_an_id_of_its_own(delivery, api):
    delivery.tell(page := incident_page(services=["checkout"]))
    delivery.tell(after=1800)
    for action in ("ack", "worse", "ack", "recovered"):
        delivery.tell(page := after(page, action))
        delivery.tell(after=7200 if page.is_answered else 3)
    kinds = [body["type"].removeprefix("incident.") for body in api.bodies()]
    assert kinds == ["opened", "reminder", "answered", "called_again", "answered", "resolved"]
    assert all(is_signed(request, OLD) for request in api.raw)
    assert len({headers["webhook-id"] for headers, _ in api.raw}) == 6
    data = api.bodies()[0]["data"]
    assert (data["cause"], data["services"], data["text"]) == (
        {"kind": "provider", "name": "openai"},
        ["checkout"],
        TEXT,
    )


def test_a_retry_keeps_its_id_and_a_secret_can_be_replaced_without_a_restart(delivery, api, secret):
    api.status = 503
    delivery.tell(incident_page())
    secret.write_text(f"{base64.b64encode(NEW).decode()}\n{secret.read_text()}", encoding="utf-16")
    api.status = 204
    delivery.restart()
    delivery.tell(after=20)
    first, second = api.raw
    assert first[0]["webhook-id"] == second[0]["webhook-id"]
    assert (is_signed(first, NEW), is_signed(second, NEW), is_signed(second, OLD)) == (False, True, True)
