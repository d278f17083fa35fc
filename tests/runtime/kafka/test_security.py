"""TLS and SASL against a real broker."""

import subprocess
import threading

import pytest
from kafka.admin import UserScramCredentialUpsertion

from deploy.local.broker import free_port
from hydrowatch.core.config import load
from hydrowatch.core.errors import HydrowatchError
from hydrowatch.core.messages.levels import ImportedWeek
from hydrowatch.runtime.deliver import deliver, subscribe
from hydrowatch.runtime.kafka.client import connect
from tests.runtime import scenario
from tests.runtime.harness import until
from tests.servers import new_broker

PASSWORD = "only-for-this-test"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    for name in ("own", "other"):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test"
        options = f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.pem"
        subprocess.run(f"{request} {options}".split(), cwd=folder, check=True, capture_output=True)
    (folder / "store.pem").write_text((folder / "own.key").read_text() + (folder / "own.pem").read_text())
    modules, listener = "org.apache.kafka.common.security", "listener.name.sasl_ssl"
    account = f'user_ada="{PASSWORD}"'
    extra = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "store.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "own.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        f"{listener}.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {account};",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
    }
    broker = new_broker(folder, listeners={"SSL": free_port(), "SASL_SSL": free_port()}, extra=extra)
    broker.start()
    try:
        with connect(load(kafka_servers=broker.address, kafka_partitions=1).kafka) as bus:
            bus.admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion("ada", "SCRAM-SHA-512", PASSWORD)]
            )
            until(lambda: "ada" in bus.admin.describe_user_scram_credentials())
        yield broker
    finally:
        broker.kill()


def settings_for(broker, listener, host="127.0.0.1", **kafka):
    files = {name: str(broker.folder / value) for name, value in kafka.items() if name.endswith("_file")}
    kafka = {"servers": f"{host}:{broker.listeners[listener]}"} | kafka | files
    return load(**{f"kafka_{name}": value for name, value in kafka.items()})


LOGIN = {"ca_file": "own.pem", "username": "ada", "password": PASSWORD}


@pytest.mark.parametrize(
    ("listener", "kafka"),
    [
        ("SSL", {"ca_file": "own.pem", "cert_file": "own.pem", "key_file": "own.key"}),
        ("SASL_SSL", LOGIN),
        ("SASL_SSL", LOGIN | {"mechanism": "PLAIN"}),
    ],
)
def test_messages_pass(secured, listener, kafka):
    settings, weeks = settings_for(secured, listener, **kafka), scenario.history(["XX.A..HDH"], weeks=1)
    assert deliver(settings, weeks).route == "published"
    assert next(subscribe(settings, ImportedWeek, from_start=True)).p10 == weeks[0].p10


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": PASSWORD + "x"}, "Authentication"),
        ({"ca_file": "other.pem"}, "CERTIFICATE_VERIFY_FAILED"),
        ({"host": "localhost"}, "mismatch"),
        ({"ca_file": "absent.pem"}, "absent.pem"),
    ],
)
def test_a_refusal_names_its_cause_and_not_the_password(secured, change, cause):
    settings = settings_for(secured, "SASL_SSL", connect_s=3, **LOGIN | change)
    threads = set(threading.enumerate())
    with pytest.raises(HydrowatchError, match=cause) as refusal:
        deliver(settings, [])
    assert PASSWORD not in str(refusal.value) + repr(settings) + repr(settings.kafka)
    until(lambda: set(threading.enumerate()) <= threads, 10)  # an outage means attempts without end
