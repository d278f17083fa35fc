"""A small SeedLink 3 and 4 server for tests, after the FDSN's specification and SeisComP's manual."""

import re
import socket
import struct
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from typing import NamedTuple

import pymseed

from hydrowatch.core import times


class Stored(NamedTuple):
    station: str
    channel: str
    number: int
    start_ns: int
    end_ns: int
    data: bytes


@dataclass
class Request:
    station: str
    selectors: list = field(default_factory=list)
    number: int | None = None
    window: tuple | None = None
    whole_buffer: bool = False

    def selects(self, packet):
        """Negations filter nothing, as on ringserver's protocol 4 through this client."""
        chosen = [selector[-3:] for selector in self.selectors if not selector.startswith("!")]
        return not chosen or any(fnmatchcase(packet.channel, selector) for selector in chosen)


class SeedLinkServer:
    """Numbers each station's packets on their own. An unknown number silently means "from now".

    It behaves as ringserver does, unless it is given ``stations``. It then behaves as SeisComP's server: it
    takes only those exact names, and sends every channel after a selector that it has rejected.
    """

    def __init__(self, protocol, first_number=1, stations=None):
        self.protocol, self.commands, self.packets, self.stations = protocol, [], [], stations
        self.ends_windows, self.lists_stations = True, True
        self.window_limit = None
        """The link breaks after this many records of a time window."""
        self.version = "4.5.3"
        """ringserver from 4.0.1 to 4.5.0 accepts a station's time window, and sends no past packet."""
        self.takes_windows = True
        """False is SeisComP's ``window_extraction = disabled``."""
        self.stalls = []
        """For each coming reply to a window: after how many records it pauses, and for how many seconds."""
        self.sent = self.sessions = 0
        self._first, self._numbers = first_number, {}
        self._changed, self._connections = threading.Condition(), set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.open = True
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.hang_up()

    def add(self, records, like=None):
        """``like`` lends its header to bytes that have none."""
        with self._changed:
            for data in records:
                record = pymseed.MS3Record.parse(like or data)
                network, station, _, channel = pymseed.sourceid2nslc(record.sourceid)
                name = f"{network}_{station}"
                self.packets.append(
                    Stored(name, channel, self._number(name), record.starttime, record.endtime, data)
                )
            self._changed.notify_all()

    def renumber(self, first_number):
        """As a server does that has rebuilt its buffer."""
        with self._changed:
            self._first, self._numbers = first_number, {}
            self.packets = [packet._replace(number=self._number(packet.station)) for packet in self.packets]

    def hang_up(self):
        with self._changed:
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
            self._connections.clear()
            self._changed.notify_all()

    def _number(self, station):
        self._numbers[station] = self._numbers.get(station, self._first - 1) + 1
        return self._numbers[station] % 2 ** (24 if self.protocol == 3 else 64)

    def _accept(self):
        with suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                threading.Thread(target=self._talk, args=(connection,), daemon=True).start()

    def _talk(self, connection):
        requests, protocol = [], 3
        with connection, suppress(OSError):
            if not self.open:
                return
            with self._changed:
                self._connections.add(connection)
            for line in _lines(connection):
                self.commands.append(line)
                verb, *words = line.split()
                if verb == "HELLO":
                    hello = "v3.1 (2020.075 RingServer) :: SLPROTO:3.1 CAP NSWILDCARD"
                    if self.protocol == 4:
                        hello = f"v4.0 (RingServer/{self.version}) :: SLPROTO:4.0 SLPROTO:3.1 CAP"
                    hello = "v3.3 (2020.122)" if self.stations else hello
                    connection.sendall(f"SeedLink {hello}\r\nTests\r\n".encode())
                    continue
                if verb in ("END", "ENDFETCH"):
                    return self._stream(connection, requests, protocol) if requests else None
                if verb == "INFO":
                    connection.sendall(self._listing())
                    continue
                if self._rejects(verb, words):
                    connection.sendall(b"ERROR UNSUPPORTED\r\n" if protocol == 4 else b"ERROR\r\n")
                    continue
                if verb in ("SELECT", "TIME") and not requests:
                    requests.append(Request("*"))
                if verb == "SLPROTO":
                    protocol = 4
                elif verb == "STATION":
                    requests.append(Request(words[0] if protocol == 4 else f"{words[1]}_{words[0]}"))
                elif verb == "SELECT":
                    requests[-1].selectors.append(words[0].replace("_", ""))
                elif verb == "TIME":
                    requests[-1].window = [datetime(*map(int, word.split(","))) for word in words]  # noqa: DTZ001
                    if requests[-1].station == "*":  # Without a station, the data is the answer.
                        return self._stream(connection, requests, protocol)
                elif verb == "DATA" and len(words) == 3:
                    requests[-1].window = [datetime.fromisoformat(word) for word in words[1:]]
                elif verb == "FETCH" or words == ["ALL"]:
                    requests[-1].whole_buffer = verb == "DATA" or int(words[0], 16) == self._first
                elif verb == "DATA" and words:
                    if protocol == 3 and len(words[0]) > 6:
                        connection.sendall(b"ERROR\r\n")
                        continue
                    requests[-1].number = int(words[0], 16 if protocol == 3 else 10)
                connection.sendall(b"OK\r\n")

    def _rejects(self, verb, words):
        if verb == "TIME" or (verb == "DATA" and len(words) == 3):
            return not self.takes_windows
        if self.stations and verb == "STATION":
            return f"{words[1]}_{words[0]}" not in self.stations
        return (
            self.stations and verb == "SELECT" and not re.fullmatch(r"!?([\w?]{2})?[\w?]{3}(\.D)?", words[0])
        )

    def _listing(self):
        """The answer to INFO STATIONS is XML, in text records."""
        codes = [name.split("_") for name in self.stations if self.lists_stations]
        stations = "".join(
            f'<station name="{station}" network="{network}" begin_seq="{self._first:06X}"/>'
            for network, station in codes
        )
        record = pymseed.MS3Record(reclen=512, encoding=pymseed.DataEncoding.TEXT)
        record.sourceid, record.formatversion = "FDSN:SL_INFO__I_N_F", 2
        record.set_starttime_str("2024-01-01T00:00:00Z")
        *first, last = record.generate(f'<?xml version="1.0"?><seedlink>{stations}</seedlink>', "t")
        return b"".join([*(b"SLINFO *" + data for data in first), b"SLINFO  " + last])

    def _stream(self, connection, requests, protocol):
        def request_for(packet):
            request = next((r for r in requests if fnmatchcase(packet.station, r.station)), None)
            return request if request and request.selects(packet) else None

        with self._changed:
            backlog, resumed = list(self.packets), set()
            self.sessions += not (requests[0].window or requests[0].whole_buffer)
        if requests[0].whole_buffer:
            for packet in filter(request_for, backlog):
                self._send(connection, packet, protocol)
            return connection.sendall(b"END")
        if requests[0].window:
            start_ns, end_ns = map(times.from_datetime, requests[0].window)
            wanted = [p for p in backlog if request_for(p) and p.end_ns >= start_ns and p.start_ns < end_ns]
            if self.version < "4.5.1" and requests[0].station != "*":
                wanted = []
            stall_at, stall_s = self.stalls.pop(0) if self.stalls else (None, 0)
            for count, packet in enumerate(wanted[: self.window_limit]):
                time.sleep(stall_s * (count == stall_at))
                self._send(connection, packet, protocol)
            if self.window_limit is not None and len(wanted) > self.window_limit:
                return None
            return connection.sendall(b"END") if self.ends_windows else connection.recv(1)
        for packet in backlog:
            if any(r.station == packet.station and r.number == packet.number for r in requests):
                resumed.add(packet.station)
            if packet.station in resumed and request_for(packet):
                self._send(connection, packet, protocol)
        done = len(backlog)
        while connection in self._connections:
            with self._changed:
                self._changed.wait_for(lambda n=done: len(self.packets) > n, timeout=0.5)
                new, done = self.packets[done:], len(self.packets)
            for packet in filter(request_for, new):
                self._send(connection, packet, protocol)

    def _send(self, connection, packet, protocol):
        if protocol == 3:
            header = b"SL%06X" % (packet.number % 2**24)
        else:
            kind, name = b"3" if packet.data[:2] == b"MS" else b"2", packet.station.encode()
            header = (
                b"SE" + kind + b"D" + struct.pack("<IQB", len(packet.data), packet.number, len(name)) + name
            )
        connection.sendall(header + packet.data)
        self.sent += 1


def _lines(connection):
    pending = b""
    while chunk := connection.recv(4096):
        *lines, pending = re.split(rb"[\r\n]+", pending + chunk)
        yield from (line.decode() for line in lines if line)
