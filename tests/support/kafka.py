"""Real Kafka for tests: a container where a Docker engine runs, else deploy/local/kafka."""

import contextlib
import logging
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.support.prerequisites import missing

LAUNCHER = Path(__file__).parents[2] / "deploy" / "local" / "kafka"
CONTAINER_IMAGE = "confluentinc/cp-kafka:7.6.0"
START_TIMEOUT_S = 240

# Refused connections are expected while a node starts.
_quiet = logging.getLogger(__name__)
_quiet.disabled = True


class LocalKafka:
    """One node on a free loopback port. It keeps its address and its data when started again."""

    def __init__(self, directory, *flags):
        self.directory = Path(directory)
        self.flags = [str(flag) for flag in flags]
        self.log = self.directory / "kafka.log"
        self.process = None
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def set(self, settings):
        """Broker settings, for the next start."""
        self.flags += [f"--set={name}={value}" for name, value in settings.items()]

    @property
    def client_settings(self):
        """What a confluent-kafka client needs to connect, with the SASL login if there is one."""
        settings = {"bootstrap.servers": self.address}
        if "--sasl-user" in self.flags:
            settings |= {
                "security.protocol": "SASL_PLAINTEXT",
                "sasl.mechanism": "PLAIN",
                "sasl.username": self.flags[self.flags.index("--sasl-user") + 1],
                "sasl.password": self.flags[self.flags.index("--sasl-password") + 1],
            }
        return settings

    def start(self):
        """Block until the broker answers. Raises RuntimeError, with its log, if it does not."""
        self.directory.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, LAUNCHER, "--port", str(self.port), "--dir", self.directory, *self.flags]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        admin = AdminClient({**self.client_settings, "reconnect.backoff.max.ms": 250, "logger": _quiet})
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(KafkaException):
                if admin.list_topics(timeout=1).brokers:
                    return self
            time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"Kafka did not start:\n{self.log.read_text()[-4000:]}")

    def stop(self):
        """Shut down cleanly, and block until the node has gone."""
        if self.process:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(60)
        self.kill()

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


def docker_runs():
    if not shutil.which("docker"):
        return False
    try:
        return subprocess.run(["docker", "info"], capture_output=True, timeout=20).returncode == 0
    except subprocess.TimeoutExpired:
        return False


def require_java():
    """Skip the test where Kafka cannot run; in CI, fail it."""
    if not (shutil.which("java") and shutil.which("mvn")):
        missing("Java or Maven, for Kafka without Docker,", "apt-get install default-jre-headless maven")


@contextlib.contextmanager
def kafka_server(directory):
    """Yield HOST:PORT of a broker that lasts as long as the block."""
    if docker_runs():
        from testcontainers.community.kafka import KafkaContainer

        with KafkaContainer(CONTAINER_IMAGE).with_kraft() as container:
            yield container.get_bootstrap_server()
    else:
        require_java()
        with LocalKafka(directory) as kafka:
            yield kafka.address
