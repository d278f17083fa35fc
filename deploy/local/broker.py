"""One Apache Kafka broker on loopback, from its Maven jars. Run as a module, this only fetches them."""

import os
import shutil
import socket
import subprocess
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from filelock import FileLock

POM = Path(__file__).with_name("pom.xml")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hydrowatch"
_JAVA = ["java", "-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def jars() -> Path:
    """The folder of the broker's jars, which Maven fills on first use."""
    folder = CACHE / f"kafka-{sha256(POM.read_bytes()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "kafka.lock"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            fetch = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            subprocess.run(["mvn", "-q", "-B", "-f", POM, *fetch], check=True)
            partial.rename(folder)
    return folder


def missing_programs() -> list[str]:
    return [name for name in ("java", "mvn") if not shutil.which(name)]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Broker:
    """Keeps its data in ``folder``, so that it can be stopped and started again.

    ``listeners`` names further ports by their security protocol, and ``extra`` further properties.
    """

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        listeners: dict[str, int] | None = None,
        extra: dict[str, object] | None = None,
    ) -> None:
        self.folder, self.port = folder.resolve(), port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.listeners = {"PLAINTEXT": self.port} | (listeners or {})
        self.process: subprocess.Popen[bytes] | None = None
        controller = f"127.0.0.1:{free_port()}"
        public = ",".join(f"{name}://127.0.0.1:{port}" for name, port in self.listeners.items())
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in self.listeners)]
            ),
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": (self.folder / "data").as_posix(),
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.heartbeat.interval.ms": 500,
            "broker.session.timeout.ms": 4000,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.index.size.max.bytes": 1 << 20,
        } | (extra or {})
        self.folder.mkdir(parents=True, exist_ok=True)
        self._file = self.folder / "server.properties"
        self._file.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))

    def __enter__(self) -> "Broker":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        java, log = [*_JAVA, "-cp", f"{jars()}/*"], self.folder / "broker.log"
        with log.open("wb") as output:
            if not (self.folder / "data" / "meta.properties").exists():
                cluster = urlsafe_b64encode(uuid4().bytes).decode().rstrip("=")
                prepare = ["kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", self._file]
                subprocess.run([*java, *prepare], stdout=output, stderr=output, check=True)
            self.process = subprocess.Popen(
                [*java, "kafka.Kafka", self._file], stdout=output, stderr=output, start_new_session=True
            )
        deadline = time.monotonic() + 180
        try:
            while b"Kafka Server started" not in log.read_bytes():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the broker did not start: see {log}")
                time.sleep(0.2)
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait()

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()


if __name__ == "__main__":
    print(jars())
