"""The demo's simulated site: three hydrophones in one ocean that falls quieter, and one of them fails."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from msgspec.structs import replace

from hydrowatch.core.messages.levels import ImportedWeek, MinuteLevels
from hydrowatch.core.spectra import pack_each, unpack
from hydrowatch.core.times import LATEST, MINUTE, WEEK
from hydrowatch.simulate.observatory import CHANNEL, Observatory

SITE = "Simulated triplet"
CHANNELS = (CHANNEL, "XX.SIMB..EDH", "XX.SIMC..EDH")
FAILING, LOSS_DB = CHANNELS[2], 5.0
HISTORY_YEARS = 5
_OFFSETS_DB = (0.0, 0.7, -0.5)
_OWN_NOISE_DB = 0.08


class Triplet:
    """The failing hydrophone loses its sensitivity two weeks before the ocean changes."""

    def __init__(self, now_ns: int) -> None:
        self.ocean = Observatory(now_ns)
        self.failure_ns = self.ocean.drop_ns - 2 * WEEK

    def history(self, until_ns: int) -> list[ImportedWeek]:
        weeks = [w for w in self.ocean.history(until_ns) if w.week_ns >= until_ns - HISTORY_YEARS * 52 * WEEK]
        return [
            replace(w, channel=name, site=SITE, p10=round((w.p10 or 0) + self._gain_db(name, w.week_ns), 2))
            for name in CHANNELS
            for w in weeks
        ]

    def recordings(
        self, channel: str, start_ns: int, end_ns: int, survey_ns: int = LATEST
    ) -> Iterator[bytes]:
        return self.ocean.recordings(
            start_ns, end_ns, channel, lambda at: self._gain_db(channel, at), survey_ns
        )

    def minutes(
        self, start_ns: int, end_ns: int, measure: Callable[[bytes], list[MinuteLevels]]
    ) -> Iterator[list[MinuteLevels]]:
        """Yield the minutes from a Monday on, for one hydrophone and week at a time.

        Weeks of sound would take too long to make. Ten minutes are made and measured for each week and
        density of traffic, and all other minutes are drawn from those.
        """
        for week_ns in range(start_ns, end_ns, WEEK):
            times_ns = range(week_ns, min(week_ns + WEEK, end_ns), MINUTE)
            blocks = [measure(block) for block in self.ocean.kinds_of_block(week_ns)]
            kinds = [replace(minute, decidecades=None) for block in blocks for minute in block]
            random = np.random.default_rng(week_ns)
            drawn = len(blocks[0]) * self.ocean.traffic(np.array(times_ns))
            drawn += random.integers(len(blocks[0]), size=len(drawn))
            for channel in CHANNELS:
                gain_db = self._gain_db(channel, week_ns)
                spectra = pack_each(unpack([minute.spectrum for minute in kinds]) + gain_db)
                levels = [{band: round(db + gain_db, 2) for band, db in m.levels.items()} for m in kinds]
                yield [
                    replace(kinds[i], channel=channel, time_ns=at_ns, levels=levels[i], spectrum=spectra[i])
                    for at_ns, i in zip(times_ns, drawn.tolist(), strict=True)
                ]

    def _gain_db(self, channel: str, time_ns: int) -> float:
        loss_db = LOSS_DB if channel == FAILING and time_ns >= self.failure_ns else 0
        return _usual_gain_db(CHANNELS.index(channel), (time_ns - self.failure_ns) // WEEK) - loss_db


@cache
def _usual_gain_db(number: int, week: int) -> float:
    return _OFFSETS_DB[number] + np.random.default_rng([number, week % 2**32]).normal(0, _OWN_NOISE_DB)
