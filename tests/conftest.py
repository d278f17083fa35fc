import os
import signal
from importlib import import_module
from pkgutil import walk_packages

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

import hydrowatch
from tests.servers import broker, db_url, postgres, prefix  # noqa: F401
from tests.support import SHARED_DATA, missing

# A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=30)
settings.load_profile("seeded")


def pytest_collection_finish(session):
    """Hypothesis draws on the constants of all imported source, which must not depend on the tests' order."""
    if any(item.get_closest_marker("hypothesis") for item in session.items):
        for module in walk_packages(hydrowatch.__path__, "hydrowatch."):
            if not module.name.endswith("__main__") and ".migrations" not in module.name:
                import_module(module.name)


@pytest.fixture(scope="session", autouse=True)
def _state_folder(tmp_path_factory):
    """A live feed into PostgreSQL keeps its sound there, and tests must leave the user's own alone."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings and published results, which lies beside the checkout."""
    if not SHARED_DATA.is_dir():
        missing(f"no real data in {SHARED_DATA}")
    return SHARED_DATA


@pytest.fixture
def on_bus(broker, prefix):  # noqa: F811
    """Settings for topics of the test's own."""
    return {"kafka_servers": broker.address, "kafka_prefix": prefix, "kafka_partitions": 3}
