"""Connections to the bus."""

import logging
import re
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from threading import Thread
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition, errors
from kafka.net import KafkaNetClient

from hydrowatch.core.config.live import KafkaSettings
from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.runtime.kafka.topics import Topics

TIMEOUT_S = 15
_CLOSE_MS = 2000
_SERVER = re.compile(r"(\[[\w:.]+\]|[\w.-]+)(:\d{1,5})?")


class BusError(HydrowatchError):
    """The bus cannot be reached or has failed. The input is not at fault, and trying again may work."""


class _LastConnectionError(logging.Handler):
    """Keeps the reason that kafka-python logs for a failed connection, as its exception has none."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        found = re.match(r"Bootstrap \w+ to \S+ failed: (.*) \(backoff", record.getMessage())
        if found and not (self.text and re.search("Timeout|TimedOut", found[1])):  # merely cut short
            self.text = found[1]


_connection_error = _LastConnectionError(logging.WARNING)
logging.getLogger("kafka").addHandler(_connection_error)
logging.getLogger("kafka").propagate = False


class Bus:
    """Makes clients, and closes them when ``connect`` is left."""

    def __init__(self, settings: KafkaSettings, cleanup: ExitStack) -> None:
        self.settings, self.cleanup = settings, cleanup
        self._options = _options(settings)
        _connection_error.text = ""
        try:
            self.admin = self._client(KafkaAdminClient, lambda admin: admin.close())
        except errors.KafkaTimeoutError:
            cause = _connection_error.text or "no answer"
            if "disconnected" in cause:  # kafka-python can see the hang-up before the reason
                cause += ". Authentication or TLS may be at fault: check the user name, password and tls"
            raise BusError(f"cannot connect to Kafka at {settings.servers}: {cause}") from None
        self.topics = Topics(self.admin, settings)

    @cached_property
    def producer(self) -> KafkaProducer:
        return self._client(
            KafkaProducer,
            _close_producer,
            allow_auto_create_topics=False,
            metrics_enabled=False,
            linger_ms=5,
            batch_size=256 << 10,
            delivery_timeout_ms=2000 * TIMEOUT_S,
            max_block_ms=1000 * TIMEOUT_S,
        )

    @cached_property
    def reader(self) -> KafkaConsumer:
        """A consumer for offsets and state, which must not queue behind a fetch that waits for input."""
        return self.consumer(
            auto_offset_reset="none", fetch_max_wait_ms=10, max_partition_fetch_bytes=8 << 20
        )

    def starts(self, places: list[TopicPartition]) -> dict[TopicPartition, int]:
        return _offsets(self.reader.beginning_offsets, places)

    def ends(self, places: list[TopicPartition]) -> dict[TopicPartition, int]:
        return _offsets(self.reader.end_offsets, places)

    def consumer(self, **options: Any) -> KafkaConsumer:
        defaults = {
            "allow_auto_create_topics": False,
            "metrics_enabled": False,
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            "fetch_max_bytes": 16 << 20,
            "max_poll_records": 40_000,
        }
        return self._client(
            KafkaConsumer, lambda consumer: consumer.close(timeout_ms=_CLOSE_MS), **defaults | options
        )

    def network(self) -> KafkaNetClient:
        """Make a client that sends requests as they are given to it."""
        network = KafkaNetClient(**self._options, receive_message_max_bytes=64 << 20)
        self.cleanup.callback(network.close)
        network.check_version(timeout_ms=self._options["bootstrap_timeout_ms"])
        return network

    def _client(self, kind: type, close: Callable[[Any], None], **options: Any) -> Any:
        """Make a client. One that fails to connect leaves its thread and sockets, so they are closed here."""
        with ExitStack() as on_failure:

            def network(**config: Any) -> KafkaNetClient:
                made = KafkaNetClient(**config)
                on_failure.callback(made.close)
                return made

            client = kind(**self._options, **options, kafka_client=network)
            on_failure.pop_all()
        self.cleanup.callback(close, client)
        return client


@contextmanager
def connect(settings: KafkaSettings) -> Iterator[Bus]:
    """Connect to Kafka. Its errors within the block are raised as ``BusError`` or ``InputError``."""
    try:
        with ExitStack() as cleanup:
            yield Bus(settings, cleanup)
    except errors.KafkaError as error:
        refusals = ("AuthorizationFailed", "AuthenticationFailed", "PolicyViolation", "InvalidReplication")
        kind = InputError if any(word in type(error).__name__ for word in refusals) else BusError
        raise kind(f"Kafka at {settings.servers}: {str(error)[:300]}") from error


def _offsets(ask: Callable[..., Any], places: list[TopicPartition]) -> dict[TopicPartition, int]:
    """Ask for offsets until it works: kafka-python raises KeyError while it looks up a missing leader."""
    for _ in range(20 * TIMEOUT_S):
        with suppress(KeyError):
            return dict(ask(places))
        time.sleep(0.05)
    raise errors.KafkaTimeoutError("some partitions have no leader")


def _close_producer(producer: KafkaProducer) -> None:
    """Close without waiting for a dead broker. All that matters has been flushed and checked.

    A producer that still has messages is closed in the background, once those have timed out.
    """
    try:
        producer.close(timeout=_CLOSE_MS / 1000)
    except errors.KafkaTimeoutError:
        Thread(target=producer.close, name="closing producer", daemon=True).start()


def _options(settings: KafkaSettings) -> dict[str, Any]:
    servers = [server.strip() for server in settings.servers.split(",")]
    if not all(map(_SERVER.fullmatch, servers)):
        raise InputError("name the Kafka servers as --kafka HOST:PORT, or in the setting kafka.servers")
    tls = bool(
        settings.tls
        or settings.ca_file
        or settings.cert_file
        or (settings.username and not settings.cleartext_login)
    )
    protocols = ("SASL_PLAINTEXT", "SASL_SSL") if settings.username else ("PLAINTEXT", "SSL")
    return {
        "bootstrap_servers": servers,
        "client_id": "hydrowatch",
        "bootstrap_timeout_ms": int(1000 * settings.connect_s),
        "request_timeout_ms": 1000 * TIMEOUT_S,
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": protocols[tls],
        "ssl_context": _tls_context(settings) if tls else None,
        "sasl_mechanism": settings.mechanism if settings.username else None,
        "sasl_plain_username": settings.username or None,
        "sasl_plain_password": settings.password or None,
    }


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    files = settings.ca_file
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or None)
        if settings.cert_file:
            files = f"{settings.cert_file} {settings.key_file}".strip()
            context.load_cert_chain(settings.cert_file, settings.key_file or None, password="")
    except OSError as error:
        raise InputError(f"{files}: cannot be used for TLS: {error}") from None
    return context
