"""The live sources give every record once, through reconnections and restarts."""

import os
import time
from contextlib import contextmanager

import msgspec
import numpy as np
import pymseed
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.config.live import IngestSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.corrections import Removal
from hydrowatch.core.messages.stream import DeadLetter, FeedGap, Packet
from hydrowatch.runtime import intake
from hydrowatch.runtime.intake import Intake
from hydrowatch.simulate.station import miniseed
from hydrowatch.sources import folder_reader, growing, split, watch
from hydrowatch.sources.seedlink import REFETCH, SeedLinkSource
from tests.runtime.harness import until
from tests.sources.seedlink_server import SeedLinkServer

START = time.time_ns() // times.MINUTE * times.MINUTE - times.HOUR


def recording(channel, seconds=60, start_ns=START, **options):
    counts = np.random.default_rng(list(channel.encode())).normal(0, 300, 250 * seconds)
    return miniseed(channel, start_ns, 250, counts, **options)


class Tap:
    """Takes from a source as a runner does, and can crash back to its last checkpoint."""

    def __init__(self, source):
        self.source, self.saved, self.messages = source, {}, []
        self.intake = Intake([source], {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.intake.close()

    def data(self):
        self.messages += self.intake.take()
        return b"".join(m.data for m in self.messages if isinstance(m, Packet))

    def letters(self):
        self.data()
        return [m for m in self.messages if isinstance(m, DeadLetter)]

    def expect(self, records):
        """Exactly these, in this order."""
        until(lambda: len(self.data()) >= sum(map(len, records)))
        assert self.data() == b"".join(records)

    def expect_set(self, records):
        """Exactly these, in any order and however often."""

        def found():
            data = self.data()
            return {data[at : at + 512] for at in range(0, len(data), 512)}

        until(lambda: found() >= set(records))
        assert found() == set(records)

    def gaps(self):
        self.checkpoint()
        stations = [saved for name, saved in self.saved.items() if name.startswith("seedlink")]
        return [gap for saved in stations for gap in msgspec.msgpack.decode(saved)[2]]

    def checkpoint(self):
        self.saved = {n: at for n, at in (self.saved | self.intake.positions()).items() if at is not None}
        self.intake.saved()

    def restart(self):
        self.intake.close()
        self.intake, self.messages = Intake([self.source], self.saved), []


@pytest.fixture(params=[3, 4], ids=["v3", "v4"])
def server(request):
    with SeedLinkServer(request.param, first_number=0xFFFFFF - 9) as running:
        yield running


def connected(server, **settings):
    tap = Tap(SeedLinkSource(server.address, IngestSettings(**settings)))
    until(lambda: server.sessions)
    return tap


def test_seedlink_resumes_from_the_checkpoint_and_not_from_what_was_received(server):
    one, two = recording("XX.ONE..HDH"), recording("XX.TWO.00.HDH", length=4096)
    with connected(server) as tap:
        server.add(one[:10] + two[:1])  # in protocol 3, the next number of ONE wraps to 0
        tap.expect(one[:10] + two[:1])
        tap.checkpoint()
        server.add(one[10:20])
        tap.expect(one[:10] + two[:1] + one[10:20])
        server.add(two[1:])
        tap.restart()
        tap.expect(one[10:20] + two[1:])


def test_seedlink_reconnects_without_loss_or_repeat(server):
    sent = recording("XX.ONE..HDH", version=3)
    with connected(server) as tap:
        server.add(sent[:5])
        tap.expect(sent[:5])
        server.hang_up()
        server.add(sent[5:])
        tap.expect(sent)


def test_seedlink_asks_by_time_when_the_server_has_forgotten_its_numbers(server):
    first, second = recording("XX.ONE..HDH"), recording("XX.ONE..EDH")
    with connected(server) as tap:
        server.add(first[:5] + second[:3])
        tap.expect(first[:5] + second[:3])
        server.hang_up()
        server.add(first[5:20] + second[3:20])
        server.renumber(1000)
        until(lambda: server.sessions == 2)
        server.add(first[20:] + second[20:])
        until(lambda: all(record in data for data in [tap.data()] for record in first + second))


def test_seedlink_recovers_a_station_whose_first_packets_no_checkpoint_covered(server):
    with connected(server) as tap:
        tap.data()
        tap.checkpoint()
        sent = recording("XX.ONE..HDH", seconds=3, start_ns=time.time_ns())
        server.add(sent[:-1])
        tap.expect(sent[:-1])
        tap.restart()
        until(lambda: server.sessions == 2)
        server.add(sent[-1:])
        until(lambda: all(record in data for data in [tap.data()] for record in sent[:1] + sent[-1:]))


def test_a_late_feed_that_is_fetched_again_loses_nothing_in_a_crash_before_its_first_live_record(server):
    sent = recording("XX.ONE..HDH")
    server.add(sent[:10])
    with connected(server, idle_s=1) as tap:
        tap.saved = {f"{REFETCH}XX.ONE..HDH": b"%d" % START}
        tap.restart()
        tap.expect_set(sent[:10])
        until(lambda: tap.data() and not tap.gaps())
        tap.intake.close()
        server.add(sent[10:20])
        tap.restart()
        until(lambda: all(record in tap.data() for record in sent[10:20]), 20)


def test_seedlink_sends_only_the_chosen_streams_and_survives_a_broken_record(server):
    wanted = recording("IM.H11N1..EDH", 10)
    with connected(server, streams=("im_h11*:EDH",)) as tap:
        server.add(recording("IM.H11N1..BHZ", 5) + recording("IM.H08S1..EDH", 5) + wanted[:2])
        server.add([b"\xff" * 512], like=wanted[1])
        server.add(wanted[2:])
        tap.expect_set(wanted)
        assert len({letter.id for letter in tap.letters()}) == 1
        assert "miniSEED" in tap.letters()[0].reason


@contextmanager
def after_a_gap(server, sent, idle_s=0.6):
    """Yield a tap that is about to find that the server has all but the first record under new numbers."""
    with connected(server, idle_s=idle_s) as tap:
        server.add(sent[:1])
        tap.expect(sent[:1])
        tap.checkpoint()
        tap.intake.close()
        server.hang_up()
        server.add(sent[1:-1])
        server.renumber(1000)
        sessions, first = server.sessions, tap.messages
        tap.restart()
        tap.messages = first
        until(lambda: server.sessions > sessions)
        server.add(sent[-1:])
        yield tap


@pytest.mark.parametrize("ends_windows", [True, False])
def test_a_backfill_outlasts_a_runner_that_stalls(server, monkeypatch, ends_windows):
    monkeypatch.setattr(intake, "_MOST_WAITING_BYTES", 20_000)
    sent, server.ends_windows = recording("XX.ONE..HDH", 200), ends_windows
    with after_a_gap(server, sent) as tap:
        until(lambda: tap.intake.lag() > len(sent))  # The recording is an hour old.
        time.sleep(1)
        tap.expect_set(sent)
        # In protocol 4, silence never means that the server has no more.
        until(lambda: tap.data() and bool(tap.gaps()) == (server.protocol == 4 and not ends_windows))


@pytest.mark.parametrize("version", ["4.1.2", "4.5.0"])
def test_a_ringserver_that_ignores_a_stations_time_is_asked_without_the_station(version):
    sent = recording("XX.ONE..HDH", 200)
    with SeedLinkServer(4) as server:
        server.version = version
        server.add(recording("XX.OTHER..HDH", 200))
        with after_a_gap(server, sent, idle_s=60) as tap:
            tap.expect_set(sent)
            until(lambda: tap.data() and not tap.gaps())


@pytest.mark.parametrize("stalls", [[(5, 2.5)] * 2, [(0, 2.5)] * 2], ids=["midway", "at first"])
def test_a_reply_that_stalls_twice_is_asked_for_again(server, stalls):
    sent, server.stalls = recording("XX.ONE..HDH", 200), list(stalls)
    with after_a_gap(server, sent) as tap:
        tap.expect_set(sent)


def test_a_reply_that_takes_twelve_seconds_is_awaited():
    sent = recording("XX.ONE..HDH", 200)
    with SeedLinkServer(3) as server:
        server.stalls = [(0, 12)]
        with after_a_gap(server, sent, idle_s=IngestSettings().idle_s) as tap:
            tap.expect_set(sent)
        assert sum(command.startswith("TIME") for command in server.commands) == 1


@pytest.mark.parametrize("protocol", [3, 4])
def test_a_server_that_refuses_a_time_is_asked_for_its_whole_buffer(protocol):
    sent = recording("XX.ONE..HDH", 200)
    with SeedLinkServer(protocol, stations=["XX_ONE"] if protocol == 3 else None) as server:
        server.takes_windows = False
        with after_a_gap(server, sent, idle_s=60) as tap:
            tap.expect_set(sent)
            until(lambda: tap.data() and not tap.gaps())


def test_every_gap_in_a_stream_is_reported(server):
    sent = recording("XX.ONE..HDH", 200)
    with connected(server) as tap:
        server.add(sent[:5] + sent[50:])
        tap.expect(sent[:5] + sent[50:])
    (gap,) = [message for message in tap.messages if isinstance(message, FeedGap)]
    assert [gap.start_ns, gap.end_ns] == [pymseed.MS3Record.parse(sent[n]).starttime for n in (5, 50)]


def test_a_station_code_in_small_letters(server):
    sent = [record.replace(b"BAY", b"bay", 1) for record in recording("XX.BAY..HDH", 5)]
    with connected(server, streams=("XX_bay",)) as tap:
        server.add(sent)
        tap.expect(sent)


def test_a_gap_stays_on_record_through_a_restart_and_a_link_that_keeps_breaking(server):
    sent, server.window_limit = recording("XX.ONE..HDH", 400), 0
    with after_a_gap(server, sent) as tap:
        until(lambda: sent[-1] in tap.data())
        assert tap.gaps()
        server.window_limit = len(sent) * 2 // 3
        before = tap.messages
        tap.restart()
        tap.messages = before
        tap.expect_set(sent)
        until(lambda: tap.data() and not tap.gaps())


@pytest.mark.parametrize(
    ("streams", "wanted"),
    [
        ((), "all"),
        (("IM_H11*:EDH",), ["IM.H11N1..EDH", "IM.H11N2.10.EDH"]),
        (("IM_*:*DH",), ["IM.H11N1..EDH", "IM.H11N2.10.EDH", "IM.H08S1..EDH"]),
        (("IM_H11N?:--EDH",), ["IM.H11N1..EDH"]),
        (("IM_H11N1:!BHZ", "IM_H11N2:10_E_D_H.D"), ["IM.H11N1..EDH", "IM.H11N2.10.EDH"]),
    ],
)
@pytest.mark.parametrize("kind", ["seiscomp", "ringserver"])
def test_patterns_and_selectors_mean_the_same_on_either_server(kind, streams, wanted):
    channels = ["IM.H11N1..BHZ", "IM.H08S1..EDH", "IM.H11N2.10.EDH", "IM.H11N1..EDH"]
    stations = ["IM_H11N1", "IM_H11N2", "IM_H08S1", *(f"GE_S{number}" for number in range(30))]
    made = SeedLinkServer(3, stations=stations) if kind == "seiscomp" else SeedLinkServer(4)
    with made as server, connected(server, streams=streams) as tap:
        sent = {channel: recording(channel, 2) for channel in channels}
        server.add(record for records in sent.values() for record in records)
        tap.expect([r for channel in channels if wanted == "all" or channel in wanted for r in sent[channel]])
        assert tap.intake.problem is None


@pytest.mark.parametrize(("lists", "cause"), [(True, "has GE_WLF"), (False, "name each one")])
def test_a_server_that_accepts_no_station_is_a_problem(lists, cause):
    with SeedLinkServer(3, stations=["GE_WLF"]) as server:
        server.lists_stations = lists
        with Tap(SeedLinkSource(server.address, IngestSettings(streams=("IM_H11*:EDH",)))) as tap:
            until(lambda: cause in tap.intake.problem)
            assert "IM_H11*: No stations accepted" in tap.intake.problem


@pytest.mark.parametrize("stream", ["H11N1", "IM_H11N1\r\nBYE", "IM_Hé"])
def test_a_stream_that_would_garble_the_command_is_refused(stream):
    with pytest.raises(InputError, match="is not a SeedLink stream"):
        SeedLinkSource("127.0.0.1:1", IngestSettings(streams=(stream,)))


def watched(folder, **options):
    return watch.WatchedFolder(folder, Settings(ingest=IngestSettings(scan_s=0.02), **options))


def test_a_growing_file_is_read_once_in_whole_records(tmp_path):
    sent, file = recording("XX.ONE..HDH"), tmp_path / "2026" / "XX.ONE..HDH.D.2026.001"
    data = b"".join(sent)
    file.parent.mkdir()
    file.write_bytes(data[: 512 * 3 + 20])
    (tmp_path / ".copying").write_bytes(data)
    with Tap(watched(tmp_path)) as tap:
        tap.expect(sent[:3])
        with file.open("ab") as stream:
            stream.write(data[512 * 3 + 20 : 512 * 8 + 300])
        tap.expect(sent[:8])
        tap.checkpoint()
        (tmp_path / ".copying").replace(file)  # as rsync ends
        tap.expect(sent)
        tap.restart()
        tap.expect(sent[8:])
        assert not tap.letters()


def test_a_corrected_file_is_read_again_and_a_deleted_one_forgotten(tmp_path):
    sent, file = recording("XX.ONE..HDH"), tmp_path / "day"
    file.write_bytes(b"".join(sent))
    (tmp_path / "empty").touch()
    with Tap(watched(tmp_path)) as tap:
        tap.expect(sent)
        corrected = [sent[1], sent[0], *sent[2:]]
        with file.open("r+b") as stream:
            stream.write(b"".join(corrected[:2]))
        until(lambda: tap.data() and any(isinstance(message, Removal) for message in tap.messages))
        tap.expect(sent + corrected + corrected)  # once before the earlier minutes are taken back, once after
        file.unlink()
        until(lambda: tap.data() and None in tap.intake.positions().values())


@pytest.mark.parametrize("restart", [False, True])
def test_a_file_that_was_repaired_in_place_and_also_grew_is_read_again(tmp_path, monkeypatch, restart):
    monkeypatch.setattr(folder_reader, "_RECHECK_S", 1000 if restart else 0.1)
    sent, file = recording("XX.ONE..HDH"), tmp_path / "day"
    file.write_bytes(b"".join([*sent[:5], bytes(512 * 3), *sent[8:20]]))
    with Tap(watched(tmp_path)) as tap:
        tap.expect(sent[:5] + sent[8:20])
        with file.open("r+b") as stream:
            stream.write(b"".join(sent))
        until(lambda: sent[-1] in tap.data())
        if restart:
            tap.checkpoint()
            tap.restart()
        tap.expect_set(sent)


def test_a_vanished_folder_is_a_problem_until_it_is_back(tmp_path):
    sent, folder = recording("XX.ONE..HDH"), tmp_path / "incoming"
    folder.mkdir()
    (folder / "day").write_bytes(b"".join(sent))
    with Tap(watched(folder)) as tap:
        tap.expect(sent)
        folder.rename(tmp_path / "away")
        assert "incoming: No such file" in until(lambda: tap.intake.problem)
        (tmp_path / "away").rename(folder)
        until(lambda: not tap.intake.problem)
        tap.expect(sent)


def test_large_files_junk_and_the_database_in_a_watched_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(growing, "CHUNK_BYTES", 10_000)
    sent = recording("XX.ONE..HDH", 200)
    (tmp_path / "a").write_bytes(b"".join(sent[:30]) + b"\xff" * 25_000 + b"".join(sent[30:]) + sent[0][:100])
    (tmp_path / "notes.txt").write_text("not a recording")
    (tmp_path / "own.db-wal").write_bytes(sent[0])
    os.mkfifo(tmp_path / "pipe")
    for name in ("a", "notes.txt"):
        os.utime(tmp_path / name, (0, 0))
    with Tap(watched(tmp_path, db=str(tmp_path / "own.db"))) as tap:
        until(lambda: len(tap.letters()) >= 3)
        tap.expect(sent)
        time.sleep(0.2)
        found = [
            (letter.origin.rpartition("/")[2], letter.reason.split(" are ")[1]) for letter in tap.letters()
        ]
        assert found == [("a", "not miniSEED"), ("a", "a record cut short"), ("notes.txt", "not miniSEED")]


RECORDS = [*recording("XX.ONE..HDH", 3), *recording("XX.TWO..HDH", 3, version=3)]
PIECES = st.sampled_from([*RECORDS, b"junk", RECORDS[0][:200], RECORDS[0][200:]])


@given(st.lists(st.lists(PIECES, max_size=3), min_size=1, max_size=8))
def test_a_message_gets_a_channel_only_if_all_of_it_is_that_channel(messages):
    found = split.sole_channels([b"".join(pieces) for pieces in messages])
    for pieces, channel in zip(messages, found, strict=True):
        whole = [piece for piece in pieces if piece in RECORDS]
        names = {".".join(pymseed.sourceid2nslc(pymseed.MS3Record.parse(r).sourceid)) for r in whole}
        if whole == pieces and all(piece in RECORDS for other in messages for piece in other):
            assert channel == (names.pop() if len(names) == 1 else None)
        elif channel:
            assert names <= {channel}
        if whole:
            data = b"".join(pieces)
            parts = split.by_content(Packet(channel="", data=data))
            assert sum(len(part.data) for part in parts) == len(data)
