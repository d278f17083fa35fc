"""The same results however packets come, and what happens when some never do."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.core.messages.detections import BLOCK, SensorEffort
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.waveform import records as miniseed
from hydrowatch.waveform.responses import responses_of
from tests.support import Bench
from tests.whales.chain import Chain


def packets(records, size, keep=lambda channel: True):
    return [
        Packet(channel=channel, data=b"".join(found[at : at + size]))
        for channel, found in records.items()
        if keep(channel)
        for at in range(0, len(found), size)
    ]


def in_time_order(some):
    return sorted(some, key=lambda packet: miniseed.scan(packet.data)["start_ns"][0])


def held_bytes(chain):
    chain.restart()
    return sum(map(len, chain.detector.stored.values()))


def test_single_records_in_time_order_with_restarts(small):
    _, context, records, expected = small
    chain, stream = Chain(context), in_time_order(packets(records, 1))
    for at in range(0, len(stream), 50):
        chain.feed(stream[at : at + 50])
        if at % 1000 == 0:
            chain.restart()
    assert len(chain.blocks) == 2 * 3, "whole blocks are published without waiting for the end"
    chain.finish()
    assert chain.stored == expected.stored
    assert not any(isinstance(call, LocalizedCall) and call.retracted for call in chain.locator.results)


@pytest.mark.parametrize(("seed", "size"), [(0, 40), (1, 170), (2, 700)])
def test_shuffled_and_repeated_packets_with_waits_and_restarts(small, seed, size):
    _, context, records, expected = small
    rng, chain, stream = np.random.default_rng(seed), Chain(context), packets(records, size)
    order = rng.permutation(np.r_[np.arange(len(stream)), rng.integers(0, len(stream), len(stream) // 3)])
    for batch in np.array_split(order, 5):
        chain.feed([stream[at] for at in batch])
        [chain.restart, chain.finish, lambda: chain.wait(200)][rng.integers(3)]()
    chain.wait(200)
    chain.wait(600)
    assert chain.stored == expected.stored


def test_channels_in_separate_replays_and_then_part_of_one_again(small):
    _, context, records, expected = small
    chain = Chain(context)
    for code in ("GH1", "GDH", "GH2"):
        chain.feed(packets(records, 10_000, lambda channel, code=code: channel.endswith(code)))
        chain.finish()
        chain.restart()
    assert chain.stored == expected.stored
    chain.feed(packets({"XX.A..GDH": records["XX.A..GDH"][300:700]}, 100))
    chain.finish()
    assert chain.stored == expected.stored


def test_a_silent_sensor_holds_up_the_site_only_for_the_wait_and_counts_when_it_comes(small):
    _, context, records, expected = small
    chain = Chain(context)
    chain.feed(packets(records, 10_000, lambda channel: ".C." not in channel))
    chain.wait(179)
    assert not chain.calls
    chain.wait(2)
    chain.wait(600)
    assert {call.sensors for call in chain.calls} == {2}
    chain.feed(packets(records, 10_000, lambda channel: ".C." in channel))
    chain.wait(181)
    chain.wait(600)
    assert chain.stored == expected.stored


def test_only_open_blocks_are_held_and_not_for_ever(small):
    _, context, records, _ = small
    chain, total = Chain(context), sum(len(record) for found in records.values() for record in found)
    sizes = []
    for _ in range(2):
        chain.feed(packets(records, 10_000))
        chain.finish()
        sizes.append(held_bytes(chain))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.01)
    assert sizes[0] < 0.85 * total
    for _ in range(2):
        chain.wait(91 * 86_400)
    assert held_bytes(chain) < 1000


def test_a_damaged_record_is_a_gap_until_a_good_copy_comes(small):
    _, context, records, expected = small
    chain, good = Chain(context), records["XX.A..GDH"]
    at = len(good) * 3 // 8
    damaged = good[at][:200] + bytes([good[at][200] ^ 4]) + good[at][201:]
    chain.feed(packets(records | {"XX.A..GDH": [*good[:at], damaged, b"junk" * 32, *good[at + 1 :]]}, 10_000))
    chain.finish()
    assert 0.99 < chain.blocks[1].coverage < 1
    chain.feed([Packet(channel="XX.A..GDH", data=good[at])])
    chain.finish()
    assert chain.stored == expected.stored


@given(st.lists(st.tuples(st.integers(0, 20 * 512 - 1), st.integers(0, 255)), min_size=1, max_size=40))
def test_mutated_packets_cause_no_failure(small, changes):
    _, context, records, _ = small
    chain, data = Chain(context), bytearray(b"".join(records["XX.A..GDH"][:20]))
    for at, value in changes:
        data[at // 512 * 512 + at % 64] = value
    chain.feed([Packet(channel="XX.A..GDH", data=bytes(data))])
    chain.finish()
    assert not chain.dead


def test_packets_that_come_before_their_response_are_not_lost(small):
    _, context, records, expected = small
    live = Context(replace(context.settings, inventory=()), live=True)
    chain = Chain(live)
    chain.feed(packets(records, 10_000))
    chain.finish()
    assert all("no response" in block.problem and not block.coverage for block in chain.blocks)
    chain.restart()
    live.responses = responses_of(context)
    chain.wait(1)
    chain.wait(600)
    assert chain.stored == expected.stored


def test_a_site_without_positions_says_so_and_still_gives_exposure(small):
    _, context, records, expected = small
    chain = Chain(Context(replace(context.settings, calls=replace(context.settings.calls, sensors=""))))
    chain.feed(packets(records, 10_000))
    chain.finish()
    assert chain.dead == ["the site sim has no positions: set calls.sensors to the table of sensors"]
    assert chain.stored[2] == expected.stored[2]


def test_excluded_time_is_no_effort_and_gives_no_fix_until_the_event_is_taken_back(small):
    scene, context, _, expected = small
    chain, log = Chain(context), Bench("exclusions", context)
    span = scene.start_ns + BLOCK, scene.start_ns + 2 * BLOCK
    chain.locator.feed(expected.blocks)
    chain.finish()

    def logged(*events):
        chain.locator.feed(log.feed(events))
        working = [
            e.sensor for e in chain.locator.latest(SensorEffort) if e.time_ns == span[0] and e.locating
        ]
        return working, {call.sensors for call in chain.calls if span[0] < call.time_ns < span[1] - 30e9}

    first, second = Event.of("XX.A..GDH", "exclude", *span), Event.of("XX.B..GH1", "maintenance", span[0] + 9)
    assert logged(Event.of("XX.C..GDH", "note", *span)) == (list("ABC"), {2, 3})
    assert logged(first) == (list("BC"), {2})
    assert logged(second) == ([], set())
    logged(*(replace(event.withdrawn(), revision=1) for event in (first, second)))
    assert chain.calls == expected.calls


def test_a_clock_that_is_ahead_gives_no_detections(small):
    scene, context, records, _ = small
    chain = Chain(context)
    chain.detector.now = scene.start_ns - BLOCK
    chain.feed(packets(records, 10_000))
    chain.finish()
    assert not chain.blocks


def test_without_a_site_the_router_sends_nothing_and_loads_nothing():
    code = (
        "import sys; from hydrowatch.whales.detector.router import *;"
        "from hydrowatch.core.config import Settings;"
        "assert not Router('XX.A..GDH', None, Context(Settings())).handle([Packet(channel='', data=b'')], 0);"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('sensors.A = ["XX.A..GDH", "XX.A..GH1"]', "pressure and two of velocity"),
        ('sensors.A = "GDH"', "NET.STA.LOC.CHA"),
        ('sensors.A = "XX.A..GDH"\npreset = "fin"\nlow_hz = 40', "low_hz must be under high_hz"),
        ('sensors.A = "XX.A..GDH"\ntreshold_db = 4', "did you mean"),
    ],
)
def test_wrong_settings_are_named(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(f"[detector.sites.north]\n{text}\n")
    with pytest.raises(InputError, match=cause):
        config.load(tmp_path / "bad.toml")
