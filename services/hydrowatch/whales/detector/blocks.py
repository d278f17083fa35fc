"""A sensor's records, held block by block until a block has all that it needs."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from hydrowatch.core import spans
from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.messages.stretches import Run
from hydrowatch.core.state import State
from hydrowatch.core.times import CLOCK_SLACK, HOUR, SECOND
from hydrowatch.waveform import copies, records
from hydrowatch.waveform.copies import Beginnings
from hydrowatch.waveform.records import Records
from hydrowatch.waveform.vetting import is_sound

MARGIN = 90 * SECOND
"""A block needs this much on either side, for the background, and to recognise an airgun survey."""
_LONGEST_RECORD = 6 * HOUR
_PART_BYTES = 2**19


def window(block: int) -> tuple[int, int]:
    return block * BLOCK - MARGIN, (block + 1) * BLOCK + MARGIN


class _Held(Struct):
    parts: int = 0
    """How many pieces of it are in the saved state."""
    spans: list[tuple[int, int]] = []
    began_ns: Beginnings = {}


class Contents(NamedTuple):
    """One channel's records in a block."""

    data: bytes
    began_ns: Beginnings


class Blocks:
    """A record goes to every block whose window it touches, so each block stands alone.

    Between checkpoints new records are in memory. After one they are only in the saved state.
    """

    def __init__(self, state: State, channels: list[str]) -> None:
        self._state, self._channels = state, channels
        self._runs = state.get("runs", dict[str, list[Run]]) or {}
        self._changed: dict[int, dict[str, _Held]] = {}
        self._unsaved: dict[tuple[int, str], list[bytes]] = {}

    def add(self, data: bytes, now_ns: int) -> set[int]:
        """Take the records of this sensor's channels, and return the blocks that they went to.

        Records that fail the vetting, or whose clock is ahead, are passed over. The levels service
        reports them.
        """
        touched = set()
        for channel, table in records.by_channel(data, records.scan(data)).items():
            short = table["end_ns"] - table["start_ns"] <= _LONGEST_RECORD
            timely = table["start_ns"] <= now_ns + CLOCK_SLACK
            table = records.with_samples(records.where(table, is_sound(table, now_ns) & short & timely))
            if channel not in self._channels or not len(table):
                continue
            runs = copies.find_runs(table)
            for here_ns, began_ns in copies.follow(self._runs.setdefault(channel, []), runs).items():
                table["began_ns"][table["began_ns"] == here_ns] = began_ns
            slack = max(run.slack_ns for run in runs)
            starts, ends = table["start_ns"].copy(), np.maximum.accumulate(table["end_ns"])
            for start, end in spans.union([(run.began_ns, run.end_ns) for run in runs], slack):
                for block in range((start - MARGIN) // BLOCK, (end - 1 + MARGIN) // BLOCK + 1):
                    low, high = window(block)
                    rows = table[
                        ends.searchsorted(max(low, start), "right") : starts.searchsorted(min(high, end))
                    ]
                    held = self._hold(block, channel, data, rows)
                    held.spans = spans.union([*held.spans, (start, end)], slack)
                    touched.add(block)
        return touched

    def held(self) -> set[int]:
        return {
            block for block in {*self._changed, *map(int, self._state.names("block"))} if self._index(block)
        }

    def is_whole(self, block: int) -> bool:
        """Tell whether the records' headers leave no gap in the block's window, on any channel."""
        (low, high), held = window(block), self._index(block)
        return all(
            channel in held and any(start <= low and end >= high for start, end in held[channel].spans)
            for channel in self._channels
        )

    def read(self, block: int) -> dict[str, Contents]:
        return {
            channel: Contents(
                b"".join(
                    [self._state.get(_part(block, channel, part), bytes) or b"" for part in range(held.parts)]
                    + self._unsaved.get((block, channel), [])
                ),
                held.began_ns,
            )
            for channel, held in self._index(block).items()
        }

    def drop_repeats(self, block: int, contents: dict[str, Contents]) -> None:
        """Keep a block that stays open from growing with each replay."""
        for channel, (data, _) in contents.items():
            if len(kept := records.distinct(data, records.with_samples(records.scan(data)))) < len(data):
                self._clear(block, channel)
                self._unsaved[block, channel] = [kept]

    def drop(self, block: int) -> None:
        for channel in self._index(block):
            self._clear(block, channel)
        self._changed[block] = {}

    def save(self) -> None:
        if self._changed:
            self._state.put("runs", self._runs)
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

    def _hold(self, block: int, channel: str, data: bytes, rows: Records) -> _Held:
        self._unsaved.setdefault((block, channel), []).append(records.gather(data, rows))
        held = self._index(block).setdefault(channel, _Held())
        if not set(np.unique(rows["began_ns"]).tolist()) <= set(held.began_ns.values()):
            held.began_ns |= copies.beginnings(rows)
        return held

    def _clear(self, block: int, channel: str) -> None:
        held = self._index(block)[channel]
        for part in range(held.parts):
            self._state.delete(_part(block, channel, part))
        held.parts = 0
        self._unsaved.pop((block, channel), None)


def _part(block: int, channel: str, part: int) -> str:
    return f"block/{block}/{channel}/{part}"
