"""A SeedLink 3 or 4 server as a source."""

import logging
import time
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from threading import Event
from typing import Any

import msgspec
from seedlink_client import Protocol, SeedLink, SeedLinkError, SeedLinkTimeout
from seedlink_client.protocol import HEADSIZE_V3, _RawFrame, parse_header_v3
from seedlink_client.streams import parse_streamlist

from hydrowatch.core import times
from hydrowatch.core.config.live import IngestSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message, wire
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.sources.contract import Batch
from hydrowatch.waveform import records

log = logging.getLogger(__name__)

_LAST_V3_NUMBER = 0xFFFFFF
_LONGEST_PAUSE_S = 30
_ATTEMPTS = 3
_USUAL_BYTES = 512
_SKEW_NS = 10 * times.MINUTE
"""How far the channels of a station are taken to run apart."""


class _Station(msgspec.Struct, array_like=True):
    number: int | None = None
    """The sequence number of its last packet."""
    ends_ns: dict[str, int] = {}
    """Where each channel's last record ended."""


class _Client(SeedLink):
    """Passes a damaged protocol 3 record on. Hanging up on it would meet it again at every resume."""

    def _recv_frame_v3(self) -> _RawFrame:
        header = parse_header_v3(self._peek(HEADSIZE_V3))
        if header.is_info:
            return super()._recv_frame_v3()
        self._take(HEADSIZE_V3)
        readable = records.scan(self._peek(64))[0]["flags"] != records.JUNK
        payload = self._read_mseed_payload() if readable else self._take(_USUAL_BYTES)
        return _RawFrame("", header.seqnum, "2", "D", payload, False)


class SeedLinkSource:
    """Resumes each station by sequence number, and checks that by record time.

    A server that does not know a number, as after its own restart, silently starts from the present.
    If the first record of a channel then leaves a gap, that time is asked for on a second connection.
    """

    def __init__(self, address: str, settings: IngestSettings) -> None:
        self._address, self._idle_s = address, settings.idle_s
        self._streams = parse_streamlist(",".join(settings.streams).upper()) or parse_streamlist("*_*")
        for stream in self._streams:
            stream.station_id = stream.station_id.replace(".", "_")
            words = [stream.station_id, *stream.selectors]
            if stream.station_id.count("_") != 1 or not all(map(_is_word, words)):
                raise InputError(
                    f"{' '.join(words)!r} is not a SeedLink stream: write IM_H11N1 or IM_H11*:EDH"
                )
        try:
            client = self._client()
        except ValueError as error:
            raise InputError(f"--seedlink {address}: {error}") from None
        self._server = f"seedlink {client.host}:{client.port}"
        # Other streams make another source: on the bus, two of one name would stand by for each other.
        self.name = " ".join([self._server, *sorted(settings.streams)])

    def batches(self, positions: Mapping[str, bytes], stop: Event) -> Iterator[Batch]:
        stations = {
            name.rpartition(" ")[2]: msgspec.msgpack.decode(saved, type=_Station)
            for name, saved in positions.items()
            if name.startswith(f"{self._server} ")
        }
        # Saved first: a station whose first packets are lost in a crash is asked for from this time.
        first_use = f"since {self._server}"
        since_ns = int(positions.get(first_use, 0)) or None
        started_ns = since_ns or time.time_ns()
        yield Batch([], {first_use: b"%d" % started_ns})
        pause_s = 1
        while not stop.is_set():
            try:
                for batch in self._session(stations, since_ns):
                    pause_s = 1
                    yield batch
                reason = "the server ended the stream"
            except (SeedLinkError, OSError, ValueError) as error:
                reason = str(error)
            log.warning("%s: %s. Connecting again in %d s", self._server, reason, pause_s)
            stop.wait(pause_s)
            pause_s, since_ns = min(2 * pause_s, _LONGEST_PAUSE_S), started_ns

    def _session(self, stations: dict[str, _Station], since_ns: int | None) -> Iterator[Batch]:
        with self._client(keepalive=self._idle_s / 4) as client:
            self._subscribe(client, stations)
            log.info("%s: connected, protocol %s", self._server, client.protocol and client.protocol.value)
            unchecked = {name: dict(station.ends_ns) for name, station in stations.items()}
            for packet in client.collect(reconnect=False):
                message, record = self._unpack(packet)
                if record is None:
                    yield Batch([message] if message else [], {})
                    continue
                assert isinstance(message, Packet)
                name = packet.station_id or "_".join(message.channel.split(".")[:2])
                start_ns, end_ns = int(record["start_ns"]), int(record["end_ns"])
                if name not in stations:
                    stations[name] = _Station()
                    unchecked[name] = {message.channel: since_ns} if since_ns else {}
                station, ends_ns = stations[name], unchecked[name]
                left_ns = ends_ns.pop(message.channel, start_ns)
                if start_ns > left_ns + times.SECOND // 10:
                    from_ns = min([left_ns, *(end for end in ends_ns.values() if end > left_ns - _SKEW_NS)])
                    yield from self._backfill(name, from_ns, end_ns + _SKEW_NS)
                    unchecked[name] = {channel: end for channel, end in ends_ns.items() if end < from_ns}
                station.number = packet.seqnum
                station.ends_ns[message.channel] = end_ns
                yield Batch([message], {f"{self._server} {name}": msgspec.msgpack.encode(station)})

    def _subscribe(self, client: SeedLink, stations: Mapping[str, _Station]) -> None:
        """Sequence numbers belong to stations, so each known one is named before any pattern.

        No time goes with a number: some servers would drop the records of a channel that runs behind.
        """
        for name, station in stations.items():
            if (selectors := self._selectors(name)) is not None:
                wraps = client.protocol is Protocol.V3 and (station.number or 0) >= _LAST_V3_NUMBER
                number = -1 if wraps else station.number  # the client asks for the one after
                client.add_stream(name, selectors, seqnum=number)
        for name in dict.fromkeys(stream.station_id for stream in self._streams):
            if name not in stations:
                client.add_stream(name, self._selectors(name))

    def _selectors(self, station: str) -> list[str] | None:
        """Empty for all channels, None if the station is not wanted."""
        matching = [stream.selectors for stream in self._streams if fnmatchcase(station, stream.station_id)]
        if not matching:
            return None
        return sorted({selector for some in matching for selector in some}) if all(matching) else []

    def _backfill(self, station: str, start_ns: int, end_ns: int) -> Iterator[Batch]:
        """A window that ends in the future would not end, and what is newer comes on the main connection."""
        log.info("%s: asking for %s again from %s", self._server, station, times.iso(start_ns))
        end_ns = max(min(end_ns, time.time_ns()), start_ns) + times.SECOND
        for attempt in range(_ATTEMPTS):
            time.sleep(attempt)
            try:
                with self._client(dialup=True, idle_timeout=min(10, self._idle_s)) as client:
                    client.add_stream(station, self._selectors(station))
                    client.set_timewindow(times.to_datetime(start_ns), times.to_datetime(end_ns))
                    for packet in client.collect(reconnect=False):
                        if message := self._unpack(packet)[0]:
                            yield Batch([message], {})
                return
            except SeedLinkTimeout:
                return  # not every server says when it has no more
            except SeedLinkError as error:
                failure = error
        log.warning("%s: the gap in %s stays: %s", self._server, station, failure)

    def _unpack(self, packet: Any) -> tuple[Message | None, Any]:
        """The message, if any, and its record's header."""
        if packet.payload_format not in ("2", "3"):
            return None, None
        data = bytes(packet.payload)
        origin = f"{self._server} packet {packet.seqnum}"
        table = records.scan(data)
        try:
            wire.check_size(data)
            if not len(table) or table[0]["flags"] >= records.JUNK:
                raise InputError("; ".join(records.unreadable(table[:1])) or "the packet is empty")
        except InputError as error:
            return DeadLetter.of("ingest", origin, str(error), data, time.time_ns()), None
        return Packet(channel=records.channel_of(data, table[0]), data=data, origin=origin), table[0]

    def _client(self, **options: Any) -> SeedLink:
        options = {"timeout": min(30, self._idle_s), "idle_timeout": self._idle_s} | options
        return _Client.from_server_string(self._address, clientname="hydrowatch", **options)


def _is_word(text: str) -> bool:
    """It goes into a command line."""
    return text.isascii() and text.isprintable() and " " not in text
