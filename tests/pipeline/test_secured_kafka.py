"""A real broker with TLS, SCRAM, OAUTHBEARER and ACLs, set up from what `headwater topics` prints."""

import base64
import json
import subprocess
import time

import pytest
from confluent_kafka import admin as kafka_admin

from headwater_pipeline.doctor.broker import check_broker
from headwater_pipeline.kafka.broker.config import KafkaConfig
from headwater_pipeline.kafka.broker.outbox import DeliveryError, Outbox
from headwater_pipeline.kafka.broker.topics import KafkaSetupError, ensure_topics
from tests.pipeline.watched import Watched
from tests.support.kafka import LocalKafka, require_java
from tests.support.monitoring import Receiver
from tests.support.prerequisites import slow
from tests.support.processes import free_port, headwater, wait_for

pytestmark = pytest.mark.servers
PASSWORD = "kept-out-of-logs"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """Its usual port is the administrator's. `secured` is the one that asks for a login."""
    require_java()
    directory = tmp_path_factory.mktemp("secured")
    certificate, key, both = (directory / name for name in ("cert.pem", "key.pem", "both.pem"))
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    both.write_text(key.read_text() + certificate.read_text())
    broker, secured, controller = LocalKafka(directory), f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    security = "org.apache.kafka.common.security"
    broker.set(
        {
            "listeners": f"CLIENT://{broker.address},SECURED://{secured},CONTROLLER://{controller}",
            "advertised.listeners": f"CLIENT://{broker.address},SECURED://{secured}",
            "controller.quorum.voters": f"1@{controller}",
            "listener.security.protocol.map": "CLIENT:PLAINTEXT,SECURED:SASL_SSL,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": both,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
            "listener.name.secured.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
            "listener.name.secured.oauthbearer.sasl.jaas.config": (
                f'{security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
            ),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
        }
    )
    with broker:
        broker.secured, broker.certificate = secured, certificate
        broker.admin = kafka_admin.AdminClient(broker.client_settings)
        scram = kafka_admin.ScramCredentialInfo(kafka_admin.ScramMechanism.SCRAM_SHA_512, 4096)
        user = kafka_admin.UserScramCredentialUpsertion("headwater", scram, PASSWORD.encode())
        broker.admin.alter_user_scram_credentials([user])["headwater"].result()
        yield broker


def variables(broker, **sasl):
    settings = {"security_protocol": "SASL_SSL", "ssl_ca_location": str(broker.certificate)}
    settings |= {f"sasl_{name}": value for name, value in sasl.items()}
    return {f"HEADWATER_KAFKA_{name.upper()}": value for name, value in settings.items()}


def with_scram(broker):
    return variables(broker, mechanism="SCRAM-SHA-512", username="headwater", password=PASSWORD)


def administer(broker, prefix, without=None):
    plan = json.loads(headwater("topics", "--topic-prefix", prefix, "--partitions", 1, "--json").stdout)
    topics = [kafka_admin.NewTopic(each["name"], each["partitions"], config=each["needed"]) for each in plan["topics"]]
    acls = [
        kafka_admin.AclBinding(
            acl["kind"], acl["name"], acl["pattern"], acl["principal"], "*", name.replace("eCon", "e_Con"), "allow"
        )
        for acl in plan["acls"]
        for name in acl["operations"]
        if name != without
    ]
    for done in (*broker.admin.create_acls(acls).values(), *broker.admin.create_topics(topics).values()):
        done.result()


def assert_it_watches(broker, directory, env):
    with Watched(broker.secured, directory, login=broker.client_settings, env=env) as cluster:
        administer(broker, cluster.prefix)
        cluster.start().assert_watching()
        logs = cluster.working.output() + cluster.api.process.output()
    assert PASSWORD not in logs
    assert "lacks the right" not in logs


def test_tls_and_scram_with_only_the_rights_that_are_asked_for(broker, tmp_path):
    assert_it_watches(broker, tmp_path, with_scram(broker))


@slow
def test_oauthbearer(broker, tmp_path):
    """The token service is a stand-in, and its tokens are unsigned."""
    claims = {"sub": "headwater", "iat": int(time.time()) - 5, "exp": int(time.time()) + 3600}
    parts = [base64.urlsafe_b64encode(json.dumps(each).encode()).rstrip(b"=") for each in ({"alg": "none"}, claims)]
    with Receiver() as tokens:
        tokens.headers = {"content-type": "application/json"}
        tokens.answer = json.dumps({"access_token": b".".join([*parts, b""]).decode(), "expires_in": 3600}).encode()
        oidc = {"method": "oidc", "client_id": "headwater", "client_secret": PASSWORD, "token_endpoint_url": tokens.url}
        settings = {f"oauthbearer_{name}": value for name, value in oidc.items()}
        assert_it_watches(broker, tmp_path, variables(broker, mechanism="OAUTHBEARER", **settings))
    login = "Basic " + base64.b64encode(f"headwater:{PASSWORD}".encode()).decode()
    assert {(headers["authorization"], body) for headers, body in tokens.raw} == {
        (login, b"grant_type=client_credentials")
    }


def test_errors_name_the_missing_right(broker, monkeypatch):
    for name, value in with_scram(broker).items():
        monkeypatch.setenv(name, value)
    config = KafkaConfig(broker.secured, "unwritable", 1)
    with pytest.raises(KafkaSetupError, match=r"lacks the right Create on the topic unwritable\."):
        ensure_topics(config)
    administer(broker, config.prefix, without="Write")
    outbox = Outbox(config)
    outbox.send(ensure_topics(config)["events"].name, 0, b"{}")
    with pytest.raises(DeliveryError, match=r"lacks the right Write on the topic unwritable\.events"):
        wait_for(outbox.poll, 30)
    [rights] = [each for each in check_broker(config) if each.check == "rights"]
    assert rights.status == "fail"
    assert "Write on the topic unwritable." in rights.detail
    assert "Read" not in rights.detail
