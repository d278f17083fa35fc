"""Saved state on a real broker: whatever old workers do, a successor gets the last checkpoint that counts."""

import random

import pytest
from kafka import TopicPartition

from hydrowatch.core.config import load
from hydrowatch.core.messages.checkpoints import StatePart
from hydrowatch.runtime.kafka import checkpoint_log
from hydrowatch.runtime.kafka.checkpoint_log import CheckpointLog, FencedError
from hydrowatch.runtime.kafka.client import connect
from hydrowatch.runtime.kafka.publisher import Publisher


@pytest.fixture
def bus(on_bus):
    with connect(load(**on_bus).kafka) as connected:
        yield connected


@pytest.fixture
def place(bus):
    return TopicPartition(bus.topics.state("test"), 1)


def test_values_larger_than_a_message_come_back(bus, place):
    large = random.Random(0).randbytes(3_000_000)
    CheckpointLog(bus, place).commit({("a", "large"): large, ("b", "empty"): b"", ("c", "gone"): None})
    successor = CheckpointLog(bus, place)
    assert (successor.keys(), successor.read("a", "large"), successor.read("b", "empty")) == (
        ["a", "b"],
        large,
        b"",
    )


def test_a_checkpoint_cut_short_does_not_count(bus, place):
    CheckpointLog(bus, place).commit({("a", "x"): b"whole"})
    publisher = Publisher(bus)
    publisher.send_to(place, StatePart(writer="crashed", epoch=0, part=0, parts=2, data=b"\x91"))
    publisher.flush()
    CheckpointLog(bus, place).commit({("a", "y"): b"next"})
    assert CheckpointLog(bus, place).values("a") == {"x": b"whole", "y": b"next"}


def test_old_workers_change_nothing_and_the_log_stays_short(bus, place, monkeypatch):
    monkeypatch.setattr(checkpoint_log, "SLACK_BYTES", 2000)
    monkeypatch.setattr(checkpoint_log, "PART_BYTES", 700)
    chance, truth, workers = random.Random(1), {}, [CheckpointLog(bus, place)]

    def changes():
        return {
            ("k", str(chance.randrange(30))): chance.choice([None, chance.randbytes(300)]) for _ in range(3)
        }

    workers[0].commit({("k", "never changed"): b"kept"})
    truth["never changed"] = b"kept"
    for _ in range(150):
        event = chance.random()
        if event < 0.1:
            workers.append(CheckpointLog(bus, place))
            assert workers[-1].values("k") == {name: v for name, v in truth.items() if v is not None}
        elif event < 0.3 and workers[:-1]:
            with pytest.raises(FencedError):
                chance.choice(workers[:-1]).commit(changes())
        else:
            workers[-1].commit(made := changes())
            truth |= {name: value for (_, name), value in made.items()}
    assert CheckpointLog(bus, place).values("k") == {name: v for name, v in truth.items() if v is not None}
    with pytest.raises(FencedError):
        workers[-1].verify()
    start, end = bus.starts([place])[place], bus.ends([place])[place]
    assert end - start < end / 3
