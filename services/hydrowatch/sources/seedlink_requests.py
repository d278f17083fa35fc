"""Requests to a SeedLink server, in the forms that different servers understand."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from seedlink_client import Protocol, SeedLink, SeedLinkError, SeedLinkPacket

from hydrowatch.core import times

FAILURES = (SeedLinkError, OSError, ValueError)
NO_STATION = "No stations accepted"
_LISTING_S = 10
_IGNORES_STATION_TIMES = re.compile(r"RingServer/4\.([0-4]\.|5\.0\b)")

Connect = Callable[..., SeedLink]
"""Makes a client from options of ``SeedLink``."""


class RefusedError(SeedLinkError):
    """The server has rejected a request for past data."""


class Client(SeedLink):
    """Raises ``RefusedError``. In protocol 3 the library only logs a refusal, and then reads live data."""

    def _send_command(self, cmd: Any) -> Any:
        asks_for_past = self._dialup and cmd.role == "data"
        try:
            reply = super()._send_command(cmd)
        except SeedLinkError as error:
            if asks_for_past and self.is_connected and error.code:
                raise RefusedError(f"it refuses {cmd.text}") from None
            raise
        if asks_for_past and reply is not None and not reply:
            raise RefusedError(f"it refuses {cmd.text}")
        return reply


def listed_stations(connect: Connect) -> dict[str, dict[str, str]]:
    """Return what a protocol 3 server says of each station, by ``NET_STA``, or nothing if it will not say."""
    try:
        with connect(timeout=_LISTING_S) as client:
            listed = client.info_dict("STATIONS").get("seedlink", {}).get("station", [])
    except FAILURES:
        return {}
    return {f"{station.get('network')}_{station.get('name')}": station for station in listed}


@contextmanager
def past_data(
    connect: Connect, station: str, selectors: list[str], start_ns: int, end_ns: int
) -> Iterator[SeedLink]:
    """Yield a client that has asked for a station's records of this time. It may get others too."""
    window = times.to_datetime(start_ns), times.to_datetime(end_ns)
    with connect(dialup=True) as client:
        protocol = client.protocol
        if not (ignores_time := _IGNORES_STATION_TIMES.search(client.server_id or "")):
            client.add_stream(station, selectors)
            client.set_timewindow(*window)
            try:
                client.negotiate()
            except RefusedError:
                pass
            else:
                yield client
                return
    if ignores_time:  # ringserver before 4.5.1 keeps to a time only if no station is named.
        client = connect(dialup=True, protocol=Protocol.V3)
        client.set_all_stations(selectors)
        client.set_timewindow(*window)
    else:  # A server that takes no time may still send its whole buffer.
        client = connect(dialup=True)
        if protocol is Protocol.V4:
            client.add_stream(station, selectors, all_data=True)
        elif oldest := listed_stations(connect).get(station, {}).get("begin_seq"):
            client.add_stream(station, selectors, seqnum=int(oldest, 16) - 1)
        else:
            raise RefusedError("it takes no time, and does not say where its buffer begins")
    with client:
        client.negotiate()
        yield client


def packets(client: SeedLink, idle_s: float) -> Iterator[SeedLinkPacket]:
    """Yield the packets until the server ends the stream.

    The client counts its caller's time as the server's silence, so after a long wait for the caller its
    clock is started anew. The earlier iterators are kept, as closing one would hang up.
    """
    collections = [client.collect(reconnect=False)]
    while packet := next(collections[-1], None):
        given_at = time.monotonic()
        yield packet
        if time.monotonic() - given_at > idle_s / 2:
            collections.append(client.collect(reconnect=False))
