"""Settings of the bus and the live sources."""

from typing import Annotated, Literal

from msgspec import Meta

from hydrowatch.core.config.base import Positive, Section


class KafkaSettings(Section, frozen=True):
    servers: str = ""
    """Bootstrap servers as ``HOST:PORT``, separated by commas."""
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{0,100}\Z")] = "hydrowatch."
    """Starts the name of every topic and consumer group. A backtest takes one of its own."""
    partitions: Annotated[int, Meta(ge=1, le=1000)] = 6
    """The partitions of each topic, and so the most workers of a service. Fixed once the topics exist."""
    replicas: Annotated[int, Meta(ge=1, le=100)] | None = None
    """The replicas of each new topic. By default 3, or the number of brokers if that is less."""
    packet_days: Positive = 7
    """How long new topics keep raw packets."""
    result_days: Positive = 90
    """How long new topics keep everything else."""
    checkpoint_s: Positive = 10
    """The time between checkpoints, in ``run`` too. After a crash, this much input is read again."""
    session_s: Annotated[float, Meta(ge=1, le=1800)] = 10
    """A worker that is not heard from for this long loses its partitions."""
    connect_s: Annotated[float, Meta(ge=1, le=3600)] = 30
    """How long a command waits for the bus when it starts. Once connected, services retry without end."""
    tls: bool = False
    """Turns TLS on. So does any of the files below, or a user name without ``cleartext_login``."""
    ca_file: str = ""
    """The certificates to trust, in PEM. By default the system's."""
    cert_file: str = ""
    """The client's certificate, in PEM, if the brokers ask for one."""
    key_file: str = ""
    """Its private key, unless ``cert_file`` holds that too."""
    username: str = ""
    """Turns SASL on."""
    password: str = ""
    """That user's password."""
    mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    cleartext_login: bool = False
    """Allows SASL without TLS."""

    def __post_init__(self) -> None:
        if bool(self.username) != bool(self.password):
            raise ValueError("username and password go together")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")

    def __repr__(self) -> str:
        return "KafkaSettings(...)"  # it holds a password


class IngestSettings(Section, frozen=True):
    seedlink: tuple[str, ...] = ()
    """SeedLink servers as ``HOST:PORT``. Port 18500 means TLS."""
    streams: tuple[str, ...] = ()
    """What to ask them for, as ``NET_STA`` or ``NET_STA:SELECTOR SELECTOR``, such as ``IM_H11*:EDH``.
    By default all that they have."""
    idle_s: Positive = 120
    """A SeedLink connection that brings no data for this long is opened anew."""
    watch: tuple[str, ...] = ()
    """Folders whose miniSEED files, at any depth, are read as they appear and grow."""
    scan_s: Positive = 1
    """The time between scans of those folders and the inventory. Large folders are scanned less often."""
