"""Finds the channels that miniSEED bytes belong to, and cuts records into messages."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.stream import Packet
from hydrowatch.waveform import records

PACKET_BYTES = 256 << 10

_names: dict[int, str] = {}


def sole_channels(payloads: Sequence[bytes]) -> list[str | None]:
    """Return each payload's channel, or None unless it holds only whole records of one channel."""
    data = b"".join(payloads)
    table = records.scan(data)
    if not len(table):
        return [None] * len(payloads)
    edges = np.cumsum([0, *map(len, payloads)])
    starts = np.append(table["offset"], len(data))
    rows = np.searchsorted(starts[:-1], edges)
    first, last = np.minimum(rows[:-1], len(table) - 1), np.maximum(rows[1:] - 1, 0)
    # Rows share a run while they are whole and have one source.
    sources, broken = table["source"], table["flags"] >= records.JUNK
    run = np.cumsum(broken | np.append(True, broken[:-1] | (sources[1:] != sources[:-1])))
    aligned = starts[rows] == edges
    clean = aligned[:-1] & aligned[1:] & (rows[1:] > rows[:-1]) & (run[first] == run[last]) & ~broken[first]
    names = []
    for source, row, is_clean in zip(sources[first].tolist(), first.tolist(), clean.tolist(), strict=True):
        if is_clean and source not in _names:
            if len(_names) > 100_000:
                _names.clear()
            _names[source] = records.channel_of(data, table[row])
        names.append(_names[source] if is_clean else None)
    return names


def by_content(packet: Packet) -> list[Packet]:
    """Split a feeder's message into one packet for each channel in it, whatever its key said."""
    table = records.scan(packet.data)
    channels = records.by_channel(packet.data, table)
    if not channels:
        raise InputError(records.unreadable(table[:1])[0])
    # Unreadable bytes stay with the record before them, so that the levels service reports them.
    rows = np.arange(len(table))
    whole = table["flags"] < records.JUNK
    owner = table["offset"][np.maximum.accumulate(np.where(whole, rows, whole.argmax()))]
    return [
        replace(
            packet, channel=channel, data=records.gather(packet.data, table[np.isin(owner, own["offset"])])
        )
        for channel, own in channels.items()
    ]


def fitting(table: records.Records, cuts: NDArray[np.bool_] | bool = False) -> list[records.Records]:
    """Split the rows into runs that fit a message, and also wherever ``cuts`` is true between two rows."""
    full = np.diff((np.cumsum(table["length"]) - 1) // PACKET_BYTES) != 0
    return np.split(table, np.flatnonzero(full | cuts) + 1)


def fitting_packets(packet: Packet) -> list[Packet]:
    """Split a packet into packets that each fit a message."""
    runs = fitting(records.scan(packet.data))
    return [replace(packet, data=records.gather(packet.data, run)) for run in runs]
