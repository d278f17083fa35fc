"""The levels table: measured minutes, and after them the rows that were imported."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.names import band_edges, matches
from hydrowatch.core.times import SECOND, WEEK, week_start
from hydrowatch.noise.percentiles.imported import standing_rows
from hydrowatch.results.export.levels import minute_frames
from hydrowatch.results.reader import EXCLUDED, Reader
from hydrowatch.tables.levels import levels_frame

_PAGE_NS = 13 * WEEK


def level_frames(reader: Reader, unusable: bool = False) -> Iterator[pd.DataFrame]:
    """Yield the table in parts. A pattern is a mistake only if it fits no channel of either kind."""
    everything = replace(reader, patterns=())
    imported = [name for name in everything.keys(ImportedLevels) if matches(name, reader.patterns or "*")]
    measured = everything.keys(MinuteLevels)
    patterns = [
        pattern
        for pattern in reader.patterns
        if any(matches(name, [pattern]) for name in measured)
        or not any(matches(name, [pattern]) for name in imported)
    ]
    if patterns or not reader.patterns:
        yield from minute_frames(replace(reader, patterns=patterns), unusable)
    else:
        yield levels_frame([])
    weeks = everything.between(max(0, week_start(reader.start_ns)), reader.end_ns)
    for channel in imported:
        starts_ns = {row.time_ns for row in weeks.rows(ImportedLevels, ["time_ns"], channel=channel)}
        for page in sorted({time_ns // _PAGE_NS for time_ns in starts_ns}):
            own = [time_ns for time_ns in starts_ns if time_ns // _PAGE_NS == page]
            frame = _frame(weeks.read(ImportedLevels, channel=channel, time_ns=own), reader)
            yield frame if unusable else frame[frame["quality"] != EXCLUDED]


def _frame(messages: list[ImportedLevels], reader: Reader) -> pd.DataFrame:
    """Return the rows that stand in the reader's span, by time and band."""
    groups = defaultdict(list)
    for message in sorted(messages, key=lambda message: band_edges(message.band)):
        groups[message.band, message.time_ns].append(message)
    parts = [rows for group in groups.values() for rows in standing_rows(group)]
    times_ns = np.concatenate([rows.message.time_ns + rows.offsets_s * SECOND for rows in parts])
    order = np.argsort(times_ns, kind="stable")
    order = order[(times_ns[order] >= reader.start_ns) & (times_ns[order] < reader.end_ns)]
    part = np.repeat(np.arange(len(parts)), [len(rows.steps) for rows in parts])[order]
    # Each part's first row is built as a minute's would be, so that the two kinds have the same columns.
    firsts = [(m.channel, 0, {m.band: 0}, np.nan, "imported", "", m.calibration) for m, _, _ in parts]
    frame = levels_frame(firsts).take(part).reset_index(drop=True)
    starts_ns = times_ns[order]
    ends_ns = starts_ns + SECOND * np.array([rows.message.step_s for rows in parts])[part]
    for start_ns, end_ns in reader.left_out(messages[0].channel):
        frame.loc[(starts_ns < end_ns) & (ends_ns > start_ns), "quality"] = EXCLUDED
    return frame.assign(
        time=pd.to_datetime(starts_ns, unit="ns", utc=True),
        spsdl_db=np.concatenate([rows.steps for rows in parts])[order] / 100,
    )
