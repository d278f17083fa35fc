"""Checks the headers of a channel's packets, and writes a dead letter for whatever is set aside."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core import times
from hydrowatch.core.messages.stream import DeadLetter, Packet
from hydrowatch.waveform import records
from hydrowatch.waveform.encodings import MOST_PER_BYTE
from hydrowatch.waveform.records import JUNK, Records

EARLIEST_NS = times.parse("1981-01-01")
"""Clocks that have lost their time start from 1970, or from GPS's 1980."""
AHEAD_NS = times.DAY
FASTEST_HZ = 1_000_000


class Vetted(NamedTuple):
    data: bytes
    table: Records
    """The rows of ``data`` that hold samples, in time order."""
    letters: list[DeadLetter]
    rejects: dict[str, int]


def vet(channel: str, packets: Sequence[Packet], now_ns: int, headers: Records | None = None) -> Vetted:
    """Return the packets' records that can be believed, and a dead letter for each of the others.

    A caller that has scanned the packets already can pass their rows as ``headers``, to save a second scan.
    """
    data = b"".join([packet.data for packet in packets])
    table = records.scan(data) if headers is None else headers
    if headers is not None:
        table["offset"] = table["length"].cumsum() - table["length"]
    if is_sound(table, now_ns).all() and records.by_channel(data, table).keys() <= {channel}:
        return Vetted(data, records.with_samples(table), [], {})
    parts, letters, rejects = [], [], {"damaged": 0, "stray": 0}
    for packet in packets:
        table = records.scan(packet.data)
        faults = [(reason, packet.data) for reason in records.unreadable(table)[:1]]
        rejects["damaged"] += len(faults)
        for name, rows in records.by_channel(packet.data, table).items():
            if name != channel:
                faults.append(
                    (f"records of {name} came under the key {channel}", records.gather(packet.data, rows))
                )
                continue
            for kind, bad, what in (
                ("stray", is_stray(rows, now_ns), "is out of range"),
                ("damaged", _is_impossible(rows), "has a damaged header"),
            ):
                if count := int(bad.sum()):
                    rejects[kind] += count
                    more = f", like {count - 1} more" if count > 1 else ""
                    reason = f"a record of {name} dated {times.iso(rows[bad]['start_ns'][0])} {what}{more}"
                    sample = rows[bad][:1] if kind == "stray" else rows[bad]
                    faults.append((reason, records.gather(packet.data, sample)))
            parts.append(records.gather(packet.data, rows[is_sound(rows, now_ns)]))
        letters += [DeadLetter.of("levels", packet.origin or channel, *fault, now_ns) for fault in faults]
    data = b"".join(parts)
    return Vetted(data, records.with_samples(records.scan(data)), letters, rejects)


def is_sound(table: Records, now_ns: int) -> NDArray[np.bool_]:
    """Tell which rows are whole records with a header that can be believed."""
    return ~((table["flags"] >= JUNK) | is_stray(table, now_ns) | _is_impossible(table))


def is_stray(table: NDArray[Any], now_ns: int) -> NDArray[np.bool_]:
    """Tell which records or pieces have a date that no working clock gives."""
    return (table["start_ns"] < EARLIEST_NS) | (table["end_ns"] > now_ns + AHEAD_NS)


def _is_impossible(table: Records) -> NDArray[np.bool_]:
    return (table["count"] > MOST_PER_BYTE * table["length"]) | (table["rate_hz"] > FASTEST_HZ)


def damage_letters(channel: str, data: bytes, damaged: Records, now_ns: int) -> list[DeadLetter]:
    """Write a letter for each minute in which records failed to decode, as their packets are not known."""
    if not len(damaged):
        return []
    minutes_ns = damaged["start_ns"] // times.MINUTE * times.MINUTE
    return [
        DeadLetter.of(
            "levels",
            f"{channel} at {times.iso(minute_ns)}",
            "a damaged record fails its integrity check, and is left out",
            records.gather(data, damaged[minutes_ns == minute_ns]),
            now_ns,
        )
        for minute_ns in np.unique(minutes_ns).tolist()
    ]
