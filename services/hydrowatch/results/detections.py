"""Stored detections with their verdicts: a period's, its latest, one by its id, and a random sample."""

from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sql
from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import BLOCK, CallCount, Detections, ImportedDetections
from hydrowatch.core.messages.review import Verdict, detection_id
from hydrowatch.core.names import matches
from hydrowatch.core.times import LATEST
from hydrowatch.results.export.rates import SERIES, counted_blocks
from hydrowatch.results.reader import Reader
from hydrowatch.whales.detector.export import detections_table
from hydrowatch.whales.review.imported import standing
from hydrowatch.whales.review.matching import LONGEST_CALL, CallIndex, judged


def read_blocks(reader: Reader, call_type: str | None = None, **equal: Any) -> list[Detections]:
    """Return the blocks that touch the period, with only the sounds that begin in it."""
    start_ns, end_ns = reader.start_ns, reader.end_ns
    if reader.patterns and "site" not in equal:
        stored = [
            *Reader(reader.database).keys(Detections),
            *Reader(reader.database).keys(ImportedDetections),
        ]
        if absent := [
            pattern for pattern in reader.patterns if not any(matches(s, [pattern]) for s in stored)
        ]:
            raise InputError(f"{reader.database.name} has no detections of {absent[0]}")
        equal["site"] = [site for site in stored if matches(site, reader.patterns)]
    touching = reader.between(start_ns // BLOCK * BLOCK, end_ns)
    return [
        replace(
            block,
            calls=[
                c
                for c in block.calls
                if start_ns <= c.time_ns < end_ns and (not call_type or c.call_type == call_type)
            ],
            pulses=[p for p in block.pulses if start_ns <= p.time_ns < end_ns and not call_type],
        )
        for block in standing(touching.read(Detections, **equal), touching.read(ImportedDetections, **equal))
    ]


def with_verdicts(reader: Reader, blocks: list[Detections]) -> pd.DataFrame:
    """Return a row for each call and airgun pulse of these blocks, in order of time."""
    starts = [block.start_ns for block in blocks] or [0]
    during = Reader(reader.database).between(min(starts), min(max(starts) + BLOCK + LONGEST_CALL, LATEST))
    verdicts = during.read(Verdict, site=sorted({block.site for block in blocks}))
    return detections_table(blocks, judged(blocks, verdicts))


def detections(reader: Reader, call_type: str | None = None, **equal: Any) -> pd.DataFrame:
    """Return the period's calls and airgun pulses. ``equal`` may name a ``site`` and a ``sensor``."""
    return with_verdicts(reader, read_blocks(reader, call_type, **equal))


def call_types(reader: Reader, **equal: str) -> list[str]:
    """Return the types that were ever searched for."""
    return sorted({count.call_type for count in reader.between().newest(CallCount, **equal)})


def latest(
    reader: Reader, count: int, offset: int = 0, call_type: str | None = None, **equal: Any
) -> tuple[pd.DataFrame, int]:
    """Return ``count`` calls that come ``offset`` before the period's end, and how many its blocks have."""
    whole = reader.between(reader.start_ns // BLOCK * BLOCK, reader.end_ns)
    typed = equal | ({"call_type": call_type} if call_type else {})
    counts = whole.query(CallCount, ["time_ns", "calls", "echoes"], **typed).subquery()
    heard = sql.func.sum(counts.c.calls + counts.c.echoes)
    total = int(reader.database.rows(sql.select(heard))[0][0] or 0)
    newest = sql.select(counts.c.time_ns, heard).group_by(counts.c.time_ns).having(heard > 0)
    rows = reader.database.rows(newest.order_by(counts.c.time_ns.desc()).limit(count + offset))
    times_ns, calls = np.array(list(map(tuple, rows)), np.int64).reshape(-1, 2).T
    passed = calls.cumsum() <= offset
    starts, skipped = (
        times_ns[~passed & (calls.cumsum() - calls < offset + count)].tolist(),
        calls[passed].sum(),
    )
    table = detections(whole, call_type, start_ns=starts, **equal).query("kind == 'call'")
    return table.iloc[::-1].iloc[offset - skipped :][:count].iloc[::-1], total


def find(reader: Reader, id: str) -> pd.Series:
    """Return the row of the call that this id names, or named before a replay."""
    point = Verdict.of(id, "true")
    before = reader.between(max(0, point.time_ns - LONGEST_CALL), point.time_ns + BLOCK)
    blocks = read_blocks(before, point.call_type, site=point.site, sensor=point.sensor)
    if not (call := CallIndex(blocks).find(point)):
        raise InputError(f"{reader.database.name} has no detection {id}")
    table = with_verdicts(reader, blocks)
    return table[table["id"] == detection_id(point.site, point.sensor, call)].iloc[0]


def sample(reader: Reader, size: int = 200, seed: int = 0, **equal: str | None) -> pd.DataFrame:
    """Draw calls to judge, in random order. ``equal`` may name a ``site``, a ``sensor`` and a ``call_type``.

    Each sensor and type gets a number that grows with the square root of its calls. These are cut, in order
    of time, into as many equal parts, and one call is drawn from each.
    """
    rng, counts = np.random.default_rng(seed), counted_blocks(reader, **equal)
    strata = list(counts.groupby(SERIES))
    totals = [int(own["calls"].sum()) for _, own in strata]
    claims = [
        ((n + 0.5) / total**0.5, at) for at, total in enumerate(totals) for n in range(min(total, size))
    ]
    sizes = np.bincount([at for _, at in sorted(claims)[:size]], minlength=len(strata))
    blocks = []
    for ((site, sensor, call_type), own), total, wanted in zip(strata, totals, sizes, strict=True):
        ranks = (np.arange(wanted) + rng.random(wanted)) * total / max(wanted, 1)
        calls, ends = own["calls"].to_numpy(), own["calls"].cumsum().to_numpy()
        rows = ends.searchsorted(ranks, "right")
        starts_ns, places = own["time_ns"].to_numpy()[rows], 1 - (ends[rows] - ranks) / calls[rows]
        where = {"site": site, "sensor": sensor, "start_ns": np.unique(starts_ns).tolist()}
        for block in read_blocks(reader.between(), call_type, **where):
            drawn = np.unique((places[starts_ns == block.start_ns] * len(block.calls)).astype(int))
            blocks.append((block, [block.calls[at] for at in drawn if block.calls]))
    ids = [detection_id(block.site, block.sensor, call) for block, drawn in blocks for call in drawn]
    table = with_verdicts(reader, [block for block, _ in blocks]).drop_duplicates("id")
    first_ns, last_ns = counts["time_ns"].agg(["min", "max"]) if len(counts) else (0, 0)
    table = table[table["id"].isin(ids)].assign(sample_start_ns=first_ns, sample_end_ns=last_ns + BLOCK)
    return table.sample(frac=1, random_state=rng).reset_index(drop=True)


def unmatched(reader: Reader, verdicts: list[Verdict]) -> int:
    """Count the verdicts that fit no stored detection."""
    times_ns = [verdict.time_ns for verdict in verdicts]
    period = reader.between(max(0, min(times_ns) - LONGEST_CALL), max(times_ns) + 1)
    starts = sorted({(time_ns // BLOCK - back) * BLOCK for time_ns in times_ns for back in (0, 1)})
    index = CallIndex(read_blocks(period, start_ns=starts) if len(starts) < 10_000 else read_blocks(period))
    return sum(index.find(verdict) is None for verdict in verdicts)
