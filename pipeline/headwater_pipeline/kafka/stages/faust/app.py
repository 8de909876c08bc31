"""Faust, set up so that it only assigns partitions, reads records and recovers tables."""

import ssl
from typing import Any

import faust
from faust.auth import OAuthCredentials
from faust.types.auth import CredentialsT

from headwater_pipeline.kafka.broker.config import SESSION_SECONDS, KafkaConfig
from headwater_pipeline.kafka.broker.topics import KafkaSetupError
from headwater_pipeline.kafka.stages.faust.oauth import ClientCredentials

_SASL_MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
# From each partition. aiokafka copies an answer several times, which costs less when it is small. Kafka still
# sends a larger record, whole.
_FETCH_BYTES = 2 * 1024 * 1024
_FETCH_WAIT_MS = 100
_FETCH_LEAST_BYTES = 64 * 1024


def create_app(config: KafkaConfig, partitions: int, data_directory: str) -> faust.App:
    """Raises KafkaSetupError for security settings that Faust cannot follow."""
    return faust.App(
        config.name("stages"),
        broker=[f"kafka://{server.strip().rpartition('://')[2]}" for server in config.servers.split(",")],
        broker_credentials=credentials(config.client()),
        broker_client_id="headwater",
        broker_session_timeout=SESSION_SECONDS,
        broker_heartbeat_interval=1,
        broker_rebalance_timeout=30,
        broker_check_crcs=False,
        consumer_auto_offset_reset="earliest",
        consumer_max_fetch_size=_FETCH_BYTES,
        datadir=data_directory,
        store="memory://",
        # Records are batches of up to half a megabyte.
        stream_buffer_maxsize=128,
        stream_recovery_delay=0,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        topic_partitions=partitions,
        # Its web server would show every table on every interface.
        web_enabled=False,
    )


def shorten_fetches(app: faust.App) -> None:
    """Call this before Faust starts, which has no setting for it.

    aiokafka has one fetch at a time with each broker, and leaves out the partitions whose records still wait here.
    So after a busy moment it asks only for idle ones, and Faust would let the broker hold that for 1.5 s.
    Each fetch also costs about a millisecond, so within that short wait the broker gathers small records.
    """
    thread = app.consumer._thread  # type: ignore[attr-defined]
    create = thread._create_consumer

    def create_impatient(**options: Any) -> Any:
        consumer = create(**options)
        consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
        consumer._fetch_min_bytes = _FETCH_LEAST_BYTES
        return consumer

    thread._create_consumer = create_impatient


def credentials(settings: dict[str, Any]) -> CredentialsT | None:
    """The librdkafka security properties, in the form that Faust's own Kafka client takes."""
    protocol = settings.get("security.protocol", "plaintext").upper()
    context = _tls_context(settings) if protocol.endswith("SSL") else None
    if not protocol.startswith("SASL"):
        return faust.SSLCredentials(context) if context else None
    mechanism = (settings.get("sasl.mechanism") or settings.get("sasl.mechanisms") or "").upper()
    if mechanism not in _SASL_MECHANISMS:
        raise KafkaSetupError(f"HEADWATER_KAFKA_SASL_MECHANISM must be one of {', '.join(_SASL_MECHANISMS)}")
    if mechanism == "OAUTHBEARER":
        return OAuthCredentials(oauth_cb=ClientCredentials(settings), ssl_context=context)
    user, password = settings.get("sasl.username"), settings.get("sasl.password")
    return faust.SASLCredentials(username=user, password=password, mechanism=mechanism, ssl_context=context)


def _tls_context(settings: dict[str, Any]) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.get("ssl.ca.location"), cadata=settings.get("ssl.ca.pem"))
    if certificate := settings.get("ssl.certificate.location"):
        context.load_cert_chain(certificate, settings.get("ssl.key.location"), settings.get("ssl.key.password"))
    verify = settings.get("enable.ssl.certificate.verification", "true").lower() != "false"
    context.check_hostname = verify and settings.get("ssl.endpoint.identification.algorithm", "").lower() != "none"
    context.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    return context
