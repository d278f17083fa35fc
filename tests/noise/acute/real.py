"""NOAA's real hourly tables, as they are and with a source planted in them."""

import numpy as np
from msgspec.structs import replace

from hydrowatch.core.times import DAY, HOUR, SECOND, WEEK
from hydrowatch.noise.acute.readings import imported_rows
from hydrowatch.sources.imported.levels import read_levels
from hydrowatch.tables.imported.rows import Choices
from tests.noise.acute.ocean import judged


def hourly_table(file):
    return read_levels(file, Choices([], 0.5, channel="XX.NOAA..HDH"), [], 1)


def site_years(table):
    return len(imported_rows(table).starts_ns) / 8766


def raised_within_3_hours(table, count, seed):
    """Add a source of 12 hours that is 20 dB over the median in three neighbouring bands, at random hours."""
    rng, rows, raised = np.random.default_rng(seed), imported_rows(table), 0
    starts_ns = rows.starts_ns
    onsets = 24 + np.flatnonzero(starts_ns[36:] - starts_ns[:-36] == 36 * HOUR)
    for at in rng.choice(onsets, count):
        onset_ns, first, planted = int(starts_ns[at]), rng.integers(len(rows.bands) - 2), []
        medians = np.nanmedian(rows.levels[starts_ns.searchsorted(onset_ns - 28 * DAY) : at], axis=0)
        source = dict(zip(rows.bands[first : first + 3], medians[first:] + 20, strict=False))
        for part in (part for part in table if onset_ns - 6 * WEEK < part.time_ns < onset_ns + DAY):
            age_ns = part.time_ns + np.frombuffer(part.offsets, "<u4").astype(int) * SECOND - onset_ns
            power = 10 ** (np.frombuffer(part.levels, "<i2") / 1000)
            power += 10 ** (source.get(part.band, -300) / 10) * ((age_ns >= 0) & (age_ns < 12 * HOUR))
            planted.append(replace(part, levels=np.rint(1000 * np.log10(power)).astype("<i2").tobytes()))
        raised += any(f.raised_ns <= onset_ns + 3 * HOUR <= (f.cleared_ns or 2**62) for f in judged(planted))
    return raised / count
