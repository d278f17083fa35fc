import pytest

from tests.servers import broker, db_url, postgres, prefix  # noqa: F401


@pytest.fixture
def on_bus(broker, prefix):  # noqa: F811
    """Settings for topics of the test's own."""
    return {"kafka_servers": broker.address, "kafka_prefix": prefix, "kafka_partitions": 3}
