"""Stored detections with their verdicts: a period's, one by its id, and a random sample to judge."""

import pandas as pd
from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import BLOCK, Detections
from hydrowatch.core.messages.review import Verdict, detection_id
from hydrowatch.core.times import LATEST
from hydrowatch.results.reader import Reader
from hydrowatch.whales.detector.export import detections_table
from hydrowatch.whales.review.matching import LONGEST_CALL, CallIndex, judged


def read_blocks(reader: Reader, call_type: str | None = None, **equal: object) -> list[Detections]:
    """Return the blocks that touch the period, with only the sounds that begin in it."""
    start_ns, end_ns = reader.start_ns, reader.end_ns
    return [
        replace(
            block,
            calls=[
                c for c in block.calls if start_ns <= c.time_ns < end_ns and call_type in (None, c.call_type)
            ],
            pulses=[p for p in block.pulses if start_ns <= p.time_ns < end_ns and call_type is None],
        )
        for block in reader.between(start_ns // BLOCK * BLOCK, end_ns).read(Detections, **equal)
    ]


def with_verdicts(reader: Reader, blocks: list[Detections]) -> pd.DataFrame:
    """Return a row for each call and airgun pulse of these blocks, in order of time."""
    starts = [block.start_ns for block in blocks] or [0]
    during = Reader(reader.database).between(min(starts), min(max(starts) + BLOCK + LONGEST_CALL, LATEST))
    verdicts = during.read(Verdict, site=sorted({block.site for block in blocks}))
    return detections_table(blocks, judged(blocks, verdicts))


def detections(reader: Reader, call_type: str | None = None, **equal: object) -> pd.DataFrame:
    """Return the period's calls and airgun pulses. ``equal`` may name a ``site`` and a ``sensor``."""
    return with_verdicts(reader, read_blocks(reader, call_type, **equal))


def find(reader: Reader, id: str) -> pd.Series:
    """Return the row of the call that this id names, or named before a replay."""
    point = Verdict.of(id, "true")
    before = reader.between(max(0, point.time_ns - LONGEST_CALL), point.time_ns + BLOCK)
    blocks = read_blocks(before, point.call_type, site=point.site, sensor=point.sensor)
    if not (call := CallIndex(blocks).find(point)):
        raise InputError(f"{reader.database.name} has no detection {id}")
    table = with_verdicts(reader, blocks)
    return table[table["id"] == detection_id(point.site, point.sensor, call)].iloc[0]


def latest(
    reader: Reader, count: int, offset: int = 0, call_type: str | None = None, **equal: object
) -> tuple[pd.DataFrame, int]:
    """Return ``count`` calls that come ``offset`` before the period's end, and how many the period has."""
    calls = detections(reader, call_type, **equal).query("kind == 'call'")
    return calls.iloc[max(0, len(calls) - offset - count) : max(0, len(calls) - offset)], len(calls)
