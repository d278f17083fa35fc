import pytest

from hydrowatch.core import config
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.simulate.array import Scene, strip
from tests.whales.chain import Chain


class Small(tuple):
    def __repr__(self):
        return "small"  # hypothesis would print every record


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Three directional sensors for 20 minutes, their records by channel, and what they give in order."""
    scene = Scene(seconds=1200, seed=11, places=strip(3), rate_hz=400, reach_m=15_000, density=0.003)
    context = Context(config.load(scene.describe(tmp_path_factory.mktemp("small"))))
    records = {channel: found for sensor in range(3) for channel, found in scene.records(sensor)}
    chain = Chain(context)
    chain.feed([Packet(channel=channel, data=b"".join(found)) for channel, found in records.items()])
    chain.finish()
    assert len(chain.calls) > 30
    return Small((scene, context, records, chain))
