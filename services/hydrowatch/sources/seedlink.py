"""A SeedLink 3 or 4 server as a source."""

import logging
import time
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Event
from typing import Any

import msgspec
from msgspec.structs import replace
from seedlink_client import Protocol, SeedLink, SeedLinkError, SeedLinkPacket, SeedLinkTimeout

from hydrowatch.core import times
from hydrowatch.core.config.live import IngestSettings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages import Message, wire
from hydrowatch.core.messages.stream import DeadLetter, FeedGap, Packet
from hydrowatch.sources.contract import Batch
from hydrowatch.sources.seedlink_requests import (
    FAILURES,
    NO_STATION,
    Client,
    RefusedError,
    listed_stations,
    packets,
    past_data,
)
from hydrowatch.sources.seedlink_streams import Streams, is_pattern
from hydrowatch.waveform import records

log = logging.getLogger(__name__)

REFETCH = "refetch "
"""A position with this and a channel as its name asks for that channel again, from the time that it holds."""

_LAST_V3_NUMBER = 0xFFFFFF
_LONGEST_PAUSE_S, _LONGEST_GAP_PAUSE_S = 30, 300
_KEEPALIVE_S = 240
"""EarthScope allows a keepalive every four minutes."""
_GAP_ATTEMPTS, _MOST_GAP_FAILURES = 3, 6
_SKEW_NS = 10 * times.MINUTE
"""The channels of a station are taken to run at most this far apart."""


class _Gap(msgspec.Struct, array_like=True, frozen=True):
    """A span of time that the server still has to be asked for."""

    start_ns: int
    end_ns: int
    next_record: tuple[str, int] | None = None
    """The channel and start of the live record that showed the gap. All that was missed lies before it."""
    failures: int = 0


class _Station(msgspec.Struct, array_like=True):
    number: int | None = None
    """The sequence number of its last packet."""
    ends_ns: dict[str, int] = {}
    """Where each channel's last record ended."""
    gaps: list[_Gap] = []


@dataclass
class _Attempt:
    """How one request for a gap went."""

    start_ns: int
    ends_ns: dict[str, int] = field(default_factory=dict)
    """For each channel, the end of the latest record that came."""
    failure: Exception | None = None
    fell_silent: bool = False

    @property
    def reached_ns(self) -> int:
        return max([self.start_ns, *self.ends_ns.values()])


class SeedLinkSource:
    """Resumes each station by sequence number, and checks that by record time.

    A server that does not know a number, as after its own restart, silently starts from the present. If the
    first record of a channel then leaves a gap, the gap is saved with the station's position, and is asked
    for on a second connection until the server has sent all that it has. Every gap is also reported, so that
    it is shown for as long as its minutes are missing.
    """

    def __init__(self, address: str, settings: IngestSettings) -> None:
        self._address, self._idle_s = address, settings.idle_s
        self._streams = Streams(settings.streams)
        self._wants = lru_cache(100_000)(self._streams.wants)
        if "/" in address or ("@" in address and not address.rpartition("@")[2].isdigit()):
            raise InputError("--seedlink takes HOST:PORT, without a scheme, a user name or a password")
        try:
            client = self._client()
        except ValueError as error:
            raise InputError(f"--seedlink: {error}") from None
        self._server = f"seedlink {client.host}:{client.port}"
        # Other streams make another source: on the bus, two of one name would stand by for each other.
        self.name = " ".join([self._server, *sorted(settings.streams)])
        self.problem: str | None = f"{self._server}: connecting"
        self._behind: dict[str, int] = {}
        self._gaps_due_at, self._gap_pause_s = 0.0, 1

    def unread(self) -> int:
        """Estimate the records between each channel's latest one and the present."""
        return sum(list(self._behind.values()))

    def batches(self, positions: Mapping[str, bytes], stop: Event) -> Iterator[Batch]:
        stations = {
            name.rpartition(" ")[2]: msgspec.msgpack.decode(saved, type=_Station)
            for name, saved in positions.items()
            if name.startswith(f"{self._server} ")
        }
        refetch = {n.removeprefix(REFETCH): int(at) for n, at in positions.items() if n.startswith(REFETCH)}
        # This is saved first, so a station whose first packets are lost in a crash is asked for from then on.
        first_use = f"since {self._server}"
        since_ns = int(positions.get(first_use, 0)) or None
        started_ns = since_ns or time.time_ns()
        yield Batch([], {first_use: b"%d" % started_ns})
        pause_s, nothing_came = 1, None
        while not stop.is_set():
            subscribed = False
            try:
                with self._client(keepalive=_KEEPALIVE_S) as client:
                    self._subscribe(client, stations)
                    subscribed, self.problem = True, nothing_came
                    yield from self._refetch(stations, refetch)
                    for batch in self._session(client, stations, since_ns):
                        pause_s, nothing_came, self.problem = 1, None, None
                        yield batch
                reason = "the server ended the stream"
            except FAILURES as error:
                if stop.is_set():  # The source may have been started again since, and then has its own say.
                    return
                reason = str(error)
                if subscribed and _is_unreadable_record(error):  # Resuming by number would meet it again.
                    yield Batch([_letter(self._server, reason)], {})
                    for station in stations.values():
                        station.number = None
                elif not subscribed or not isinstance(error, SeedLinkTimeout):
                    self.problem = f"{self._server}: {reason}"
                elif not stations:
                    wanted = ", ".join(self._streams.stations)
                    self.problem = nothing_came = f"{self._server} has never sent anything of {wanted}"
            log.warning("%s: %s. Connecting again in %d s", self._server, reason, pause_s)
            stop.wait(pause_s)
            pause_s, since_ns = min(2 * pause_s, _LONGEST_PAUSE_S), started_ns

    def _subscribe(self, client: SeedLink, stations: Mapping[str, _Station]) -> None:
        """Sequence numbers belong to stations, so each known one is named before any pattern.

        No time goes with a number: some servers would drop the records of a channel that runs behind.
        """
        numbers = {name: station.number for name, station in stations.items() if station.number is not None}
        names, hint = self._station_names(client)
        for name in filter(self._streams.wants_station, dict.fromkeys([*numbers, *names])):
            number = numbers.get(name)
            if client.protocol is Protocol.V3 and (number or 0) >= _LAST_V3_NUMBER:
                number = -1  # The client asks for the number after this one, which wraps to 0.
            client.add_stream(name, self._streams.selectors(name), seqnum=number)
        try:
            if not client.streams:
                raise SeedLinkError(NO_STATION)
            client.negotiate()
        except SeedLinkError as error:
            raise SeedLinkError(f"asked for {', '.join(self._streams.stations)}: {error}{hint}") from None
        log.info("%s: connected, protocol %s", self._server, client.protocol and client.protocol.value)

    def _station_names(self, client: SeedLink) -> tuple[list[str], str]:
        """Return what to ask for, and a hint in case none is accepted. SeisComP takes no patterns."""
        wanted = self._streams.stations
        takes_patterns = client.protocol is Protocol.V4 or client.server_capabilities.get("NSWILDCARD")
        if takes_patterns or not any(map(is_pattern, wanted)):
            return wanted, ""
        if not (names := list(listed_stations(self._client))):
            return wanted, ". The server does not list its stations, so name each one with --stream"
        return names, f". The server has {', '.join(names[:10])}{' and more' * (len(names) > 10)}"

    def _refetch(self, stations: dict[str, _Station], refetch: dict[str, int]) -> Iterator[Batch]:
        """Turn these channels' times into gaps, and those of the stations that have no number to resume by.

        The main connection is open, so the gaps can end at present.
        """
        positions: dict[str, bytes | None] = {REFETCH + name: None for name in refetch}
        for station in stations.values():
            if station.number is None and not station.gaps:
                refetch |= _recent(station.ends_ns) | refetch
        now_ns, found = time.time_ns(), list[Message]()
        for channel in sorted(filter(self._wants, refetch), key=refetch.__getitem__):
            station = stations.setdefault(name := _station_of(channel), _Station())
            if not any(gap.end_ns == now_ns for gap in station.gaps):
                station.gaps.append(_Gap(refetch[channel], now_ns))
            station.ends_ns[channel] = refetch[channel]
            found += _reported(channel, refetch[channel], now_ns)
            positions |= self._position(name, station)
        refetch.clear()
        if positions:
            yield Batch(found, positions)

    def _session(
        self, client: SeedLink, stations: dict[str, _Station], since_ns: int | None
    ) -> Iterator[Batch]:
        yield from self._fill_gaps(stations)
        unchecked = {name: dict(station.ends_ns) for name, station in stations.items()}
        newest_ns = {channel: end for ends_ns in unchecked.values() for channel, end in ends_ns.items()}
        for packet in packets(client, self._idle_s):
            message, record = self._unpack(packet)
            if not isinstance(message, Packet):
                yield Batch([message] if message else [], {})
                continue
            name = packet.station_id or _station_of(message.channel)
            start_ns, end_ns, now_ns = int(record["start_ns"]), int(record["end_ns"]), time.time_ns()
            if name not in stations:
                stations[name] = _Station()
                unchecked[name] = {message.channel: since_ns} if since_ns else {}
            station, ends_ns = stations[name], unchecked[name]
            left_ns = ends_ns.pop(message.channel, start_ns)
            found = _reported(message.channel, newest_ns.get(message.channel, start_ns), start_ns)
            if end_ns < now_ns + _SKEW_NS:
                newest_ns[message.channel] = max(end_ns, newest_ns.get(message.channel, end_ns))
            if start_ns > left_ns + times.SECOND // 10:
                from_ns = min([left_ns, *(end for end in ends_ns.values() if end > left_ns - _SKEW_NS)])
                # A window that ends in the future would not end, and newer records come on this connection.
                until_ns = max(min(end_ns + _SKEW_NS, now_ns), from_ns)
                station.gaps.append(_Gap(from_ns, until_ns, (message.channel, start_ns)))
                unchecked[name] = {channel: end for channel, end in ends_ns.items() if end < from_ns}
                yield Batch([], self._position(name, station))
            if time.monotonic() >= self._gaps_due_at and (station.gaps or self._gaps_due_at):
                yield from self._fill_gaps(stations)
            station.number = packet.seqnum
            station.ends_ns[message.channel] = end_ns
            self._behind[message.channel] = max(0, now_ns - end_ns) // max(end_ns - start_ns, 1_000_000)
            yield Batch([*found, message], self._position(name, station))

    def _fill_gaps(self, stations: Mapping[str, _Station]) -> Iterator[Batch]:
        """Ask for the gaps. Live data waits meanwhile, so after failures the rest is left for later."""
        failures = 0
        while waiting := [name for name, station in stations.items() if station.gaps]:
            station = stations[name := min(waiting, key=lambda name: stations[name].gaps[0].failures)]
            attempt = yield from self._ask(name, station.gaps[0])
            station.gaps[:1] = _left_of(station.gaps[0], attempt)
            if station.number is None:  # Only these times can show what its first live record has skipped.
                for channel in station.ends_ns.keys() & attempt.ends_ns.keys():
                    station.ends_ns[channel] = max(station.ends_ns[channel], attempt.ends_ns[channel])
            unreadable = attempt.failure and _is_unreadable_record(attempt.failure)
            letters: list[Message] = [_letter(self._server, str(attempt.failure))] if unreadable else []
            yield Batch(letters, self._position(name, station))
            if attempt.failure and not unreadable:
                log.warning("%s: a gap in %s was not filled: %s", self._server, name, attempt.failure)
                failures += bool(station.gaps)
                if attempt.fell_silent or failures == _GAP_ATTEMPTS:
                    self._gaps_due_at = time.monotonic() + self._gap_pause_s
                    self._gap_pause_s = min(4 * self._gap_pause_s, _LONGEST_GAP_PAUSE_S)
                    return
                time.sleep(failures)
        self._gaps_due_at, self._gap_pause_s = 0.0, 1

    def _ask(self, station: str, gap: _Gap) -> Generator[Batch, None, _Attempt]:
        """Yield the gap's records. The attempt has failed unless the server has shown that it has no more.

        In protocol 4 only ``END`` shows that. Protocol 3 ends a reply only when every stream has gone past
        the window, so there it is also whole at the record that showed the gap, or at the window's end.
        """
        log.info("%s: asking for %s again from %s", self._server, station, times.iso(gap.start_ns))
        attempt, until_ns, may_not_end = _Attempt(gap.start_ns), gap.end_ns + times.SECOND, False
        selectors, live_ns = self._streams.selectors(station), min(time.time_ns(), until_ns + _SKEW_NS)
        try:
            with past_data(self._client, station, selectors, gap.start_ns, until_ns) as client:
                may_not_end = client.protocol is Protocol.V3
                for packet in packets(client, self._idle_s):
                    if (packet.station_id or station).upper() != station.upper():
                        continue
                    message, record = self._unpack(packet)
                    if not isinstance(message, Packet):
                        yield Batch([message] if message else [], {})
                        continue
                    if record["end_ns"] >= gap.start_ns - times.MINUTE and record["start_ns"] <= until_ns:
                        before_ns = attempt.ends_ns.get(message.channel, 0)
                        attempt.ends_ns[message.channel] = max(before_ns, int(record["end_ns"]))
                        yield Batch([message], {})
                    if may_not_end and (message.channel, record["start_ns"]) == gap.next_record:
                        break
                    if record["start_ns"] > max(live_ns, until_ns):  # The server has gone on to live data.
                        break
        except FAILURES as error:
            attempt.fell_silent = isinstance(error, SeedLinkTimeout)
            is_whole = attempt.fell_silent and may_not_end and attempt.reached_ns >= gap.end_ns
            attempt.failure = None if is_whole or str(error) == NO_STATION else error
        return attempt

    def _position(self, name: str, station: _Station) -> dict[str, bytes | None]:
        return {f"{self._server} {name}": msgspec.msgpack.encode(station)}

    def _unpack(self, packet: SeedLinkPacket) -> tuple[Message | None, Any]:
        """Return the message, unless it is of no interest, and the header of its record."""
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
            return _letter(origin, str(error), data), None
        channel = records.channel_of(data, table[0])
        return (Packet(channel=channel, data=data, origin=origin) if self._wants(channel) else None), table[0]

    def _client(self, **options: Any) -> SeedLink:
        options = {"timeout": min(30, self._idle_s), "idle_timeout": self._idle_s} | options
        return Client.from_server_string(self._address, clientname="hydrowatch", **options)


def _left_of(gap: _Gap, attempt: _Attempt) -> list[_Gap]:
    """Return what must still be asked for after this attempt."""
    if not attempt.failure or isinstance(attempt.failure, RefusedError):
        return []
    reached_ns = attempt.reached_ns
    if _is_unreadable_record(attempt.failure):
        return [replace(gap, start_ns=reached_ns + times.SECOND)] if reached_ns < gap.end_ns else []
    if attempt.fell_silent and reached_ns - _SKEW_NS > gap.start_ns:
        return [replace(gap, start_ns=reached_ns - _SKEW_NS)]
    # Records need not come in time order, so all is asked for again, but in parts that the link can carry.
    middle_ns = (gap.start_ns + min(reached_ns, gap.end_ns)) // 2
    if middle_ns > gap.start_ns + times.MINUTE and not attempt.fell_silent:
        return [_Gap(gap.start_ns, middle_ns), replace(gap, start_ns=middle_ns)]
    hopeless = attempt.fell_silent and gap.failures >= _MOST_GAP_FAILURES
    return [] if hopeless else [replace(gap, failures=gap.failures + 1)]


def _reported(channel: str, start_ns: int, end_ns: int) -> list[Message]:
    """Report a gap, unless it is under a second or comes of a clock that has jumped."""
    now_ns = time.time_ns()
    if not times.SECOND < end_ns - start_ns < 365 * times.DAY or start_ns < 0 or end_ns > now_ns + _SKEW_NS:
        return []
    return [FeedGap(channel=channel, start_ns=start_ns, end_ns=end_ns, found_ns=now_ns)]


def _is_unreadable_record(error: Exception) -> bool:
    """Protocol 3 gives no length, so the client cannot go on after a record whose header is damaged."""
    return "miniSEED" in str(error)


def _recent(ends_ns: Mapping[str, int]) -> dict[str, int]:
    """Leave out the channels that stopped long before the station's others."""
    return {channel: end for channel, end in ends_ns.items() if end > max(ends_ns.values()) - _SKEW_NS}


def _station_of(channel: str) -> str:
    return "_".join(channel.split(".")[:2])


def _letter(origin: str, reason: str, payload: bytes = b"") -> DeadLetter:
    return DeadLetter.of("ingest", origin, reason, payload, time.time_ns())
