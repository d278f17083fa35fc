"""A sensor's records, held block by block until a block has all that it needs."""

import numpy as np
from msgspec import Struct

from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.service import State
from hydrowatch.core.times import HOUR, SECOND
from hydrowatch.waveform import records
from hydrowatch.waveform.records import Records
from hydrowatch.waveform.segments import tolerance_ns

MARGIN = 90 * SECOND
"""What a block needs on either side: for the background, and to recognise an airgun survey."""
MAX_RATE_HZ = 128_000
_LONGEST_RECORD = 6 * HOUR
_PART_BYTES = 2**19


def window(block: int) -> tuple[int, int]:
    return block * BLOCK - MARGIN, (block + 1) * BLOCK + MARGIN


class _Held(Struct):
    parts: int = 0
    """How many pieces of it are in the saved state."""
    spans: list[tuple[int, int]] = []


class Blocks:
    """A record goes to every block whose window it touches, so each block stands alone.

    Between checkpoints new records are in memory. After one they are only in the saved state.
    """

    def __init__(self, state: State, channels: list[str]) -> None:
        self._state, self._channels = state, channels
        self._changed: dict[int, dict[str, _Held]] = {}
        self._unsaved: dict[tuple[int, str], list[bytes]] = {}

    def add(self, data: bytes) -> set[int]:
        """Take the records of this sensor's channels, and return the blocks that they went to."""
        touched = set()
        for channel, table in records.by_channel(data, records.scan(data)).items():
            table = records.with_samples(table)
            sane = (table["end_ns"] - table["start_ns"] <= _LONGEST_RECORD) & (
                table["rate_hz"] <= MAX_RATE_HZ
            )
            if channel not in self._channels or not sane.any():
                continue
            table = table if sane.all() else table[sane]
            starts, ends = table["start_ns"].copy(), np.maximum.accumulate(table["end_ns"])
            slack = tolerance_ns(table["rate_hz"].min(), int((table["end_ns"] - starts).max()))
            runs = np.flatnonzero(starts[1:] > ends[:-1] + slack)
            for start, end in zip(
                starts[np.r_[0, runs + 1]].tolist(), ends[np.r_[runs, -1]].tolist(), strict=True
            ):
                for block in range(max(0, (start - MARGIN) // BLOCK), (end - 1 + MARGIN) // BLOCK + 1):
                    low, high = window(block)
                    rows = table[
                        ends.searchsorted(max(low, start), "right") : starts.searchsorted(min(high, end))
                    ]
                    self._hold(block, channel, data, rows, (start, end), slack)
                    touched.add(block)
        return touched

    def is_whole(self, block: int) -> bool:
        """By the records' headers."""
        (low, high), held = window(block), self._index(block)
        return all(
            channel in held and any(start <= low and end >= high for start, end in held[channel].spans)
            for channel in self._channels
        )

    def read(self, block: int) -> dict[str, bytes]:
        return {
            channel: b"".join(
                [self._state.get(_part(block, channel, part), bytes) or b"" for part in range(held.parts)]
                + self._unsaved.get((block, channel), [])
            )
            for channel, held in self._index(block).items()
        }

    def drop_repeats(self, block: int, contents: dict[str, bytes]) -> None:
        """Keep a block that stays open from growing with each replay."""
        for channel, data in contents.items():
            table = records.scan(data)
            if len(np.unique(table["start_ns"])) < len(table):
                self._clear(block, channel)
                places = table[["offset", "length"]].tolist()
                self._unsaved[block, channel] = list(dict.fromkeys(data[at : at + n] for at, n in places))

    def drop(self, block: int) -> None:
        for channel in self._index(block):
            self._clear(block, channel)
        self._changed[block] = {}

    def save(self) -> None:
        for (block, channel), pieces in self._unsaved.items():
            data, held = b"".join(pieces), self._changed[block][channel]
            for at in range(0, len(data), _PART_BYTES):
                self._state.put(_part(block, channel, held.parts), data[at : at + _PART_BYTES])
                held.parts += 1
        for block, index in self._changed.items():
            if index:
                self._state.put(f"block/{block}", index)
            else:
                self._state.delete(f"block/{block}")
        self._changed, self._unsaved = {}, {}

    def _index(self, block: int) -> dict[str, _Held]:
        if block not in self._changed:
            self._changed[block] = self._state.get(f"block/{block}", dict[str, _Held]) or {}
        return self._changed[block]

    def _hold(
        self, block: int, channel: str, data: bytes, rows: Records, span: tuple[int, int], slack: float
    ) -> None:
        self._unsaved.setdefault((block, channel), []).append(records.gather(data, rows))
        held = self._index(block).setdefault(channel, _Held())
        merged: list[tuple[int, int]] = []
        for start, end in sorted([*held.spans, span]):
            if merged and start - merged[-1][1] <= slack:
                start, end = merged[-1][0], max(end, merged.pop()[1])
            merged.append((start, end))
        held.spans = merged

    def _clear(self, block: int, channel: str) -> None:
        held = self._index(block)[channel]
        for part in range(held.parts):
            self._state.delete(_part(block, channel, part))
        held.parts = 0
        self._unsaved.pop((block, channel), None)


def _part(block: int, channel: str, part: int) -> str:
    return f"block/{block}/{channel}/{part}"
