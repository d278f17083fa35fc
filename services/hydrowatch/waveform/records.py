"""Finding miniSEED 2 and 3 records in bytes, and reading their headers into a table.

This is compiled here, and not left to libmseed, because health needs each record's own flags and
integrity: libmseed's bulk reader drops those, and its single-record reader costs more than the FFT.
"""

import re
from mmap import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inlined, inner, kernel
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import DAY, HOUR, MINUTE, SECOND
from hydrowatch.waveform.extra_headers import stated_faults

RECORD = np.dtype(
    [
        ("offset", "i8"),
        ("length", "i8"),
        ("source", "i8"),  # a hash of the channel's codes
        ("start_ns", "i8"),
        ("end_ns", "i8"),  # one period after the last sample
        ("rate_hz", "f8"),
        ("count", "i8"),
        ("began_ns", "i8"),  # when its unbroken run began, once ``copies.find_runs`` has looked
        ("payload", "i4"),  # where the samples start in the record
        ("encoding", "u1"),
        ("big_endian", "u1"),
        ("version", "u1"),
        ("flags", "u1"),
        ("rank", "u1"),  # the quality code, from 1 for R to 4 for M, or the publication version
    ],
    align=True,
)
Buffer = bytes | memoryview | mmap
Records = NDArray[Any]
Bytes = NDArray[np.uint8]

CALIBRATION, TIMING, CLIPPED, DAMAGED = 1, 2, 4, 8
JUNK, TORN = 16, 32
"""These flag bytes that are no record, and a record cut short. Such rows have only offset and length."""

QUALITY_CODES = b"RDQM"

_STEIM1 = 10
_LONGEST_NS = 366 * DAY
_UNPRINTABLE = re.compile(r"[^ -~]")


def as_bytes(data: Buffer) -> Bytes:
    """Return a read-only array, so that each kernel is compiled for only one type of array."""
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


def scan(data: Buffer) -> Records:
    """Return a row for each record, in the order found, and for each stretch of unreadable bytes."""
    table: Records = scan_bytes(as_bytes(data))
    return table


def where(table: Records, wanted: NDArray[np.bool_]) -> Records:
    """Return the wanted rows. A table that is wanted whole is not copied, as NumPy is slow at that."""
    return table if wanted.all() else table.compress(wanted)


def with_samples(table: Records) -> Records:
    """Return the rows that hold a time series, in time order."""
    table = where(table, table["end_ns"] > table["start_ns"])
    starts = table["start_ns"]
    if (starts[1:] > starts[:-1]).all():
        return table
    return table[np.lexsort((table["length"], -table["count"], starts))]


def channel_of(data: Buffer, record: Any) -> str:
    """Return the ``NET.STA.LOC.CHA`` of one row of a table."""
    offset = int(record["offset"])
    stop = offset + (20 if record["version"] == 2 else 140)
    head = _UNPRINTABLE.sub("_", bytes(memoryview(data)[offset:stop]).replace(b"\0", b" ").decode("latin-1"))
    if record["version"] == 2:
        return channel_name(f"{head[18:20]}.{head[8:13]}.{head[13:15]}.{head[15:18]}")
    source = head[40 : 40 + min(memoryview(data)[offset + 33], 100)]
    codes = source.removeprefix("FDSN:").split("_")
    if len(codes) != 6:
        return source.strip() or "..."
    short = all(len(code) == 1 for code in codes[3:])
    return channel_name(".".join([*codes[:3], ("" if short else "_").join(codes[3:])]))


def by_channel(data: Buffer, table: Records) -> dict[str, Records]:
    """Split a table's whole records by channel."""
    table = where(table, table["flags"] < JUNK)
    sources = table["source"]
    if len(table) and (sources == sources[0]).all():
        return {channel_of(data, table[0]): table}
    order = np.argsort(sources, kind="stable")
    groups: dict[str, list[Records]] = {}
    for rows in np.split(order, np.flatnonzero(np.diff(sources[order])) + 1) if len(table) else []:
        groups.setdefault(channel_of(data, table[rows[0]]), []).append(rows)
    return {channel: table[np.sort(np.concatenate(rows))] for channel, rows in groups.items()}


def unreadable(table: Records, base: int = 0) -> list[str]:
    """Return a sentence for each stretch of bytes that is not a whole record."""
    return [
        f"{row['length']} bytes at offset {base + row['offset']} are "
        + ("a record cut short" if row["flags"] == TORN else "not miniSEED")
        for row in table[table["flags"] >= JUNK]
    ]


def gather(data: Buffer, table: Records) -> bytes:
    """Return the bytes of these rows back to back, in the order that they have in ``data``."""
    starts, ends = table["offset"], table["offset"] + table["length"]
    if (starts[1:] < starts[:-1]).any():
        starts, ends = np.sort(starts), np.sort(ends)
    cuts = np.flatnonzero(starts[1:] != ends[:-1])
    if isinstance(data, bytes) and not len(cuts) and table["length"].sum() == len(data):
        return data
    view = memoryview(data)
    spans = zip(
        [*starts[:1].tolist(), *starts[cuts + 1].tolist()],
        [*ends[cuts].tolist(), *ends[-1:].tolist()],
        strict=True,
    )
    return b"".join([view[start:end] for start, end in spans])


def distinct(data: bytes, table: Records) -> bytes:
    """Return the bytes of rows in time order, without the records that repeat another."""
    if (table["start_ns"][1:] > table["start_ns"][:-1]).all():
        return gather(data, table)
    spans = zip(table["offset"].tolist(), table["length"].tolist(), strict=True)
    return b"".join(dict.fromkeys(data[offset : offset + length] for offset, length in sorted(spans)))


@inlined
def unsigned(data: Bytes, at: int, size: int, big_endian: bool) -> int:
    value = 0
    for i in range(size):
        value = value << 8 | int(np.int64(data[at + (i if big_endian else size - 1 - i)]))
    return value


@inlined
def signed(data: Bytes, at: int, size: int, big_endian: bool) -> int:
    spare = 64 - 8 * size
    return unsigned(data, at, size, big_endian) << spare >> spare


@inlined
def _version(data: Bytes, at: int) -> int:
    """Return the miniSEED version of the header that starts here, or 0 if none does."""
    if at + 40 <= len(data) and data[at] == 77 and data[at + 1] == 83 and data[at + 2] == 3:  # "MS", 3
        return 3
    if at + 48 > len(data):
        return 0
    kind, spare = data[at + 6], data[at + 7]
    if not (kind == 68 or kind == 82 or kind == 81 or kind == 77) or not (spare == 32 or spare == 0):  # DRQM
        return 0
    for i in range(at, at + 6):
        if not (48 <= data[i] <= 57 or data[i] == 32 or data[i] == 0):
            return 0
    return 2 if data[at + 24] < 24 and data[at + 25] < 60 and data[at + 26] <= 60 else 0


@inner
def _next_header(data: Bytes, at: int, stop: int) -> int:
    while at < stop and not _version(data, at):
        at += 1
    return at


@inlined
def _is_date(data: Bytes, at: int, big_endian: bool) -> bool:
    return (
        1900 <= unsigned(data, at, 2, big_endian) <= 2200
        and 1 <= unsigned(data, at + 2, 2, big_endian) <= 366
    )


@inlined
def _time_ns(data: Bytes, at: int, big_endian: bool) -> int:
    """Read year, day, hour, minute and second. A leap second counts as the next minute's first."""
    years = unsigned(data, at, 2, big_endian) - 1
    days = (
        365 * years
        + years // 4
        - years // 100
        + years // 400
        - 719_163
        + unsigned(data, at + 2, 2, big_endian)
    )
    return days * DAY + int(data[at + 4]) * HOUR + int(data[at + 5]) * MINUTE + int(data[at + 6]) * SECOND


@inlined
def _hash(data: Bytes, start: int, stop: int) -> int:
    value = 0
    for i in range(start, min(stop, len(data))):
        value = (value ^ unsigned(data, i, 1, True)) * 0x100000001B3
    return value


@inlined
def _read_v2(data: Bytes, at: int, row: Any) -> bool:
    big = _is_date(data, at + 20, True)
    if not big and not _is_date(data, at + 20, False):
        return False
    row.source = _hash(data, at + 8, at + 20)
    for i in range(len(QUALITY_CODES)):
        if data[at + 6] == QUALITY_CODES[i]:
            row.rank = i + 1
    row.start_ns = _time_ns(data, at + 20, big) + unsigned(data, at + 28, 2, big) * 100_000
    row.count = unsigned(data, at + 30, 2, big)
    factor, multiplier = signed(data, at + 32, 2, big), signed(data, at + 34, 2, big)
    row.rate_hz = factor if factor >= 0 else -1 / factor
    if multiplier:
        row.rate_hz = row.rate_hz * multiplier if multiplier > 0 else row.rate_hz / -multiplier
    activity, quality = data[at + 36], data[at + 38]
    if not activity & 2:  # the time correction is not applied yet
        row.start_ns += signed(data, at + 40, 4, big) * 100_000
    row.flags = CALIBRATION * (activity & 1) | TIMING * (quality >> 7) | CLIPPED * (quality & 3 > 0)
    row.payload = unsigned(data, at + 44, 2, big)
    row.encoding, row.big_endian, row.length = _STEIM1, big, 0

    previous, offset = 47, unsigned(data, at + 46, 2, big)
    while previous < offset and at + offset + 8 <= len(data):
        blockette = at + offset
        kind = unsigned(data, blockette, 2, big)
        if kind == 1000:
            if not 6 <= data[blockette + 6] <= 20:
                return False
            row.encoding, row.big_endian = data[blockette + 4], data[blockette + 5] > 0
            row.length = 1 << np.int64(data[blockette + 6])
        elif kind == 1001:
            row.start_ns += signed(data, blockette + 5, 1, big) * 1000
        elif kind == 100:
            row.rate_hz = np.uint32(unsigned(data, blockette + 4, 4, big)).view(np.float32)
        elif kind in (300, 310, 320, 390):  # a step, sine, random or other calibration
            row.flags |= CALIBRATION
        previous, offset = offset, unsigned(data, blockette + 2, 2, big)
    shorter = 128
    while shorter < min(row.length, len(data) - at):  # a damaged length must not swallow the next records
        if _version(data, at + shorter) == 2 and _is_date(data, at + shorter + 20, big):
            row.length = shorter
        shorter *= 2
    if not row.length:  # no blockette 1000: the record ends where the next begins
        row.length = _next_header(data, at + 64, min(len(data), at + 2**16)) - at
    return True


@inner
def _read_v3(data: Bytes, at: int, row: Any) -> bool:
    if not _is_date(data, at + 8, False):
        return False
    name_length = unsigned(data, at + 33, 1, True)
    row.source = _hash(data, at + 40, at + 40 + name_length)
    row.start_ns = _time_ns(data, at + 8, False) + unsigned(data, at + 4, 4, False)
    rate = np.int64(unsigned(data, at + 16, 8, False)).view(np.float64)
    row.rate_hz = -1 / rate if rate < 0 else rate
    row.count = unsigned(data, at + 24, 4, False)
    row.flags = data[at + 3] & (CALIBRATION | TIMING)
    row.encoding, row.rank = data[at + 15], data[at + 32]
    row.big_endian = row.encoding >= _STEIM1
    row.payload = 40 + name_length + unsigned(data, at + 34, 2, False)
    row.length = row.payload + unsigned(data, at + 36, 4, False)
    clipped, calibrating = stated_faults(data, at + 40 + name_length, min(at + row.payload, len(data)))
    row.flags |= CLIPPED * clipped | CALIBRATION * calibrating
    return True


@kernel
def scan_bytes(data: Bytes) -> Records:
    table = np.zeros(len(data) // 512 + 1, RECORD)
    rows = at = 0
    while at < len(data):
        if rows == len(table):
            table, full = np.zeros(2 * rows, RECORD), table
            for i in range(rows):
                table[i] = full[i]
        row = table[rows]
        rows += 1
        row.offset, row.version = at, _version(data, at)
        if (row.version == 2 and _read_v2(data, at, row)) or (row.version == 3 and _read_v3(data, at, row)):
            end = at + row.length
            if end != len(data) and not _version(data, min(end, len(data))):
                resumes = _next_header(data, at + 1, min(end, len(data)))
                if resumes < end:
                    row.flags, row.length = TORN, resumes - at
        else:
            row.flags, row.length = JUNK, _next_header(data, at + 1, len(data)) - at
        row.began_ns = row.end_ns = row.start_ns
        if row.flags < JUNK and row.encoding and row.rate_hz > 0:
            duration_ns = row.count * SECOND / row.rate_hz
            if duration_ns < _LONGEST_NS:
                row.end_ns += round(duration_ns)
        at += row.length
    return table[:rows]
