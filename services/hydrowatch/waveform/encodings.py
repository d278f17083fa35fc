"""Decodes the samples of miniSEED records, and tells whether they are intact."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hydrowatch.core.compiled import inlined, inner, kernel
from hydrowatch.waveform.records import DAMAGED, Buffer, Bytes, Records, as_bytes, gather, signed, unsigned
from hydrowatch.waveform.segments import PIECE, Pieces, Series

Floats = NDArray[np.float64]
Words = NDArray[np.uint32]
Sums = NDArray[np.int32]

INT16, INT32, FLOAT32, FLOAT64, STEIM1, STEIM2 = 1, 3, 4, 5, 10, 11
COMPILED = (INT16, INT32, FLOAT32, FLOAT64, STEIM1, STEIM2)
_IS_COMPILED = np.isin(np.arange(256), COMPILED)
MOST_PER_BYTE = 2
"""The most samples that any encoding packs into a byte."""

# How a Steim word is divided, by its 2-bit code and its own top 2 bits: (differences, bits of each).
_NONE, _INVALID = (0, 8), (8, 8)
_STEIM1 = [_NONE] * 4 + [(4, 8)] * 4 + [(2, 16)] * 4 + [(1, 32)] * 4
_STEIM2 = [_NONE] * 4 + [(4, 8)] * 4 + [_INVALID, (1, 30), (2, 15), (3, 10), (5, 6), (6, 5), (7, 4), _INVALID]
_COUNTS, _DROPS = np.array([(n, 64 - bits) for n, bits in _STEIM1 + _STEIM2]).T.copy()
_LIFTS = np.array(
    [[1 << 64 - (n - k) * bits if k < n else 0 for k in range(8)] for n, bits in _STEIM1 + _STEIM2]
)
"""Multiplying a word by ``_LIFTS[layout, k]`` moves its k-th difference to the top of 64 bits, or gives 0 if
it has no such difference. Shifting right by ``_DROPS[layout]`` then leaves that difference with its sign."""
_SPARE = 128
"""Spare room in the output, as a record's last frame may unpack to more samples than its header states."""


def decode(data: Buffer, table: Records) -> Series:
    """Decode rows into a series that is not yet stitched. Those that fail get ``DAMAGED`` in ``table``."""
    legacy = [np.empty(0)]
    for i in np.flatnonzero(~_IS_COMPILED[table["encoding"]]):
        samples = _unpack_legacy(gather(data, table[i : i + 1]))
        if samples is None or len(samples) != table["count"][i]:
            table["flags"][i] |= DAMAGED
        else:
            legacy.append(samples)
    return Series(*_decode(as_bytes(data), table, np.concatenate(legacy)))


@kernel
def _decode(data: Bytes, table: Records, legacy: Floats) -> tuple[Floats, Pieces]:
    """``legacy`` holds, back to back, the samples of the rows whose encoding is not compiled here."""
    total = longest = 0
    for row in table:
        if row.count > MOST_PER_BYTE * row.length:
            row.flags |= DAMAGED
        else:
            total, longest = total + row.count, max(longest, row.length)
    samples, words = np.empty(total), np.empty(longest // 4, np.uint32)
    sums = np.empty(MOST_PER_BYTE * longest + _SPARE, np.int32)
    pieces = np.empty(len(table), PIECE)
    filled = kept = taken = 0
    for row in table:
        if row.flags & DAMAGED:
            continue
        out = samples[filled : filled + row.count]
        if not _IS_COMPILED[row.encoding]:
            for i in range(row.count):
                out[i] = legacy[taken + i]
            taken += row.count
        elif not _unpack(data, row, out, words, sums):
            row.flags |= DAMAGED
            continue
        piece = pieces[kept]
        piece.first, piece.count, piece.start_ns, piece.end_ns = filled, row.count, row.start_ns, row.end_ns
        piece.rate_hz, piece.began_ns, piece.rank, piece.flags = (
            row.rate_hz,
            row.began_ns,
            row.rank,
            row.flags,
        )
        filled, kept = filled + row.count, kept + 1
    return samples[:filled], pieces[:kept]


def _crc_table() -> NDArray[np.int64]:
    table = np.arange(256)
    for _ in range(8):
        table = table >> 1 ^ 0x82F63B78 * (table & 1)
    return table


_CRC32C = _crc_table()


@inner
def _checksum_holds(record: Bytes) -> bool:
    """Check a miniSEED 3 record's CRC-32C, in which the checksum's own bytes count as zero."""
    crc = 0xFFFFFFFF
    for i in range(len(record)):
        byte = 0 if 28 <= i < 32 else np.int64(record[i])
        crc = _CRC32C[(crc ^ byte) & 0xFF] ^ crc >> 8
    return crc ^ 0xFFFFFFFF == unsigned(record, 28, 4, False)


@inlined
def _word(data: Bytes, index: int, big_endian: bool) -> int:
    at = np.uint64(4 * index)  # unsigned indices are not checked for counting from the end
    a, b = np.int64(data[at]), np.int64(data[at + np.uint64(1)])
    c, d = np.int64(data[at + np.uint64(2)]), np.int64(data[at + np.uint64(3)])
    return int(a << 24 | b << 16 | c << 8 | d if big_endian else d << 24 | c << 16 | b << 8 | a)


@inlined
def _steim(payload: Bytes, level: int, big_endian: bool, out: Floats, words: Words, sums: Sums) -> bool:
    """Decode a Steim record. It is intact if its differences add up to the last sample that it states."""
    for i in range(len(payload) // 4):  # in a loop of its own, so that it vectorizes
        words[i] = _word(payload, i, big_endian)
    count, found, total = len(out), 0, 0
    for frame in range(0, len(payload) // 64 * 16, 16):
        codes = np.int64(words[frame]) & (0x3FFFFFFF if frame else 0x03FFFFFF)
        for slot in range(1, 16):
            word, code = int(np.int64(words[np.uint64(frame + slot)])), codes >> (30 - 2 * slot) & 3
            if not big_endian and code == 1:  # bytes and half words keep their order in the file
                word = _word(payload, frame + slot, True)
            elif not big_endian and not level and code == 2:
                word = word << 16 & 0xFFFF0000 | word >> 16
            layout = np.uint64(level << 4 | code << 2 | word >> 30)
            n, drop = _COUNTS[layout], _DROPS[layout] & 63
            for k in range(3):  # written even if unused, as a branch here is mispredicted
                total += word * _LIFTS[layout, k] >> drop
                sums[np.uint64(found + k)] = total
            if n > 3:
                if n > 7 and found < count:
                    return False
                for k in range(3, 7):
                    total += word * _LIFTS[layout, k] >> drop
                    sums[np.uint64(found + k)] = total
            found += n
        if found >= count:
            break
    if found < count:
        return False
    before = words[1] - sums[0]
    for i in range(count):
        out[i] = np.int32(before + sums[i])
    return bool(np.int32(before + sums[count - 1]) == np.int32(words[2]))


@inlined
def _unpack(data: Bytes, row: Any, out: Floats, words: Words, sums: Sums) -> bool:
    """Decode a record into ``out``, and say if it is intact. ``words`` and ``sums`` are scratch."""
    record = data[row.offset : row.offset + row.length]
    if row.payload < 40 or (row.version == 3 and not _checksum_holds(record)):
        return False
    payload, big = record[row.payload :], row.big_endian > 0
    if row.encoding == STEIM2 and big:  # With constants, the usual case compiles to a quicker loop.
        return _steim(payload, 1, True, out, words, sums)
    if row.encoding in (STEIM1, STEIM2):
        return _steim(payload, row.encoding - STEIM1, big, out, words, sums)
    size = 2 if row.encoding == INT16 else 8 if row.encoding == FLOAT64 else 4
    if len(out) * size > len(payload):
        return False
    for i in range(len(out)):
        if row.encoding == INT16:
            out[i] = signed(payload, 2 * i, 2, big)
        elif row.encoding == INT32:
            out[i] = np.int32(_word(payload, i, big))
        elif row.encoding == FLOAT32:
            out[i] = np.uint32(_word(payload, i, big)).view(np.float32)
        else:
            out[i] = np.int64(unsigned(payload, 8 * i, 8, big)).view(np.float64)
    return True


def _unpack_legacy(record: bytes) -> Floats | None:
    """Decode an encoding older than Steim's through libmseed, or return None if that fails."""
    import pymseed

    try:
        parsed = pymseed.MS3Record.parse(record, unpack_data=True)
        return np.array(parsed.np_datasamples, np.float64)
    except (pymseed.PymseedError, ValueError):
        return None
