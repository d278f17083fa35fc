import pytest

from tests.noise.acute import ocean


@pytest.fixture(scope="session")
def calm():
    return ocean.calm()


@pytest.fixture(scope="session")
def history(calm):
    """The first 25 hours at each hydrophone."""
    return [ocean.repeated(calm, number, 0, 1500) for number in range(3)]


@pytest.fixture(scope="session")
def later(calm):
    return [ocean.repeated(calm, number, 1500, 2020) for number in range(3)]
