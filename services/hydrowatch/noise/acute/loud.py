"""The patterns ``loud``, far above the usual range, and ``limit``, over the operator's rule."""

import logging
from functools import cache
from typing import Any

import numpy as np

from hydrowatch.core.config.acute import AcuteSettings, Limit
from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.names import band_edges, band_name, read_band
from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.noise.acute.readings import Readings, finest
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.usual import ByBand, Usual, in_order, level_in

_SHORTEST_NS, _FEWEST_ROWS = 5 * MINUTE, 3
"""One ship can raise two imported rows of an hour, so a loud event needs three."""
_PATIENCE_NS = 10 * MINUTE
warn_once = cache(logging.getLogger(__name__).warning)


class Loud(Spell, kw_only=True):
    pattern = "loud"

    median: ByBand
    thresholds: ByBand
    """These and the medians stay as they were at the onset."""
    sums: dict[str, tuple[float, int, int]] = {}
    """For each band, the sum and the number of its levels in the loud rows, and how many were loud."""
    confirmed_ns: int | None = None

    @property
    def rows(self) -> int:
        """The number of rows in which the most telling band was loud."""
        return max(loud for _, _, loud in self.sums.values())

    def describe(self) -> tuple[str, dict[str, Any]]:
        """The event's band is the widest run of those that were loud at least half as often as any."""
        often = finest(band for band, (_, _, loud) in self.sums.items() if 2 * loud >= self.rows)
        edges = np.array([band_edges(band) for band in often])
        run = max(np.split(edges, 1 + np.flatnonzero(edges[1:, 0] > 1.3 * edges[:-1, 1])), key=len)
        low_hz, high_hz = run.min(), run.max()
        inside = [b for b in self.sums if low_hz <= band_edges(b)[0] and band_edges(b)[1] <= high_hz]
        level_db = level_in({b: self.sums[b][0] / self.sums[b][1] for b in inside}, low_hz, high_hz)
        shift_db = round(level_db - level_in({b: self.median[b] for b in inside}, low_hz, high_hz), 2)
        band = band_name(low_hz, high_hz)
        sentence = f"Loud sound at {self.channel}: {shift_db:.0f} dB above the usual level at {band} Hz."
        return sentence, {"band": band, "shift_db": shift_db, "level_db": level_db} | {
            "confirmed_ns": self.confirmed_ns
        }


def watch_loud(
    spell: Loud | None,
    channel: str,
    rows: Readings,
    usual: Usual,
    settings: AcuteSettings,
    ended: list[Finding],
) -> Loud | None:
    """Return the spell that is going on after these rows, and add the findings of those that ended."""
    margin = settings.loud_db
    thresholds = {band: max(top + margin, usual.median[band] + 2 * margin) for band, top in usual.top.items()}
    marked = (rows.levels > in_order(thresholds, rows.bands)).any(axis=1)
    marked &= ~rows.clipped & (rows.starts_ns >= usual.ready_ns)
    if not (spell or marked.any()):
        return None
    for i, (start_ns, end_ns) in enumerate(zip(rows.starts_ns.tolist(), rows.ends_ns.tolist(), strict=True)):
        if not (spell or marked[i]) or rows.clipped[i]:
            continue
        levels = [(b, db) for b, db in zip(rows.bands, rows.levels[i].tolist(), strict=True) if db == db]
        if spell:
            heard = any(db > spell.thresholds.get(band, np.inf) for band, db in levels)
            if not spell.goes_on(
                heard, start_ns, end_ns, HOUR // 2 if spell.confirmed_ns else _PATIENCE_NS, ended
            ):
                spell = None
        if not spell and marked[i]:
            spell = Loud(
                channel=channel, onset_ns=start_ns, last_ns=end_ns, median=usual.median, thresholds=thresholds
            )
        if spell and spell.last_ns == end_ns:
            for band, db in levels:
                if band in spell.thresholds:
                    total, count, loud = spell.sums.get(band, (0.0, 0, 0))
                    spell.sums[band] = total + db, count + 1, loud + (db > spell.thresholds[band])
            if spell.raised_ns or spell.rows >= max(_FEWEST_ROWS, _SHORTEST_NS / (end_ns - start_ns)):
                if not spell.confirmed_ns and end_ns - spell.onset_ns >= settings.loud_minutes * MINUTE:
                    spell.confirmed_ns = end_ns
                spell.tell(at_once=spell.confirmed_ns == end_ns)
    return spell


class OverLimit(Spell, kw_only=True):
    pattern, becomes_usual = "limit", False

    rule: str
    limit: Limit
    over_ns: int = 0
    energy: float = 0.0
    """The sum of power over the limit's, times nanoseconds."""

    @property
    def name(self) -> str:
        return self.rule

    def describe(self) -> tuple[str, dict[str, Any]]:
        band = read_band(str(self.limit.band)).name
        shift_db = round(10 * float(np.log10(self.energy / self.over_ns)), 2)
        level_db = self.limit.over_db + shift_db
        unit = "µPa²/Hz" if self.limit.quantity == "density" else "µPa"
        sentence = (
            f'{self.channel} passed the limit "{self.rule}" of {self.limit.over_db:g} dB re 1 {unit} '
            f"at {band} Hz, with {level_db:.1f} dB."
        )
        return sentence, {"band": band, "shift_db": shift_db, "level_db": round(level_db, 2)}


def watch_limit(
    spell: OverLimit | None, channel: str, rows: Readings, rule: str, limit: Limit, ended: list[Finding]
) -> OverLimit | None:
    band = read_band(str(limit.band))
    excess = rows.column(band) - limit.over_db
    if np.isnan(excess).all():
        warn_once(f'the limit "{rule}" cannot be checked at {channel}, which has no level at {band.name} Hz')
    if limit.quantity == "band-level":
        excess += 10 * np.log10(band.high_hz - band.low_hz)
    if not (spell or (excess > 0).any()):
        return None
    for start_ns, end_ns, db in zip(
        rows.starts_ns.tolist(), rows.ends_ns.tolist(), excess.tolist(), strict=True
    ):
        heard = db > 0 if db == db else None
        if spell and not spell.raised_ns and start_ns - spell.last_ns >= limit.minutes * MINUTE:
            spell = None  # Minutes on both sides of so long a gap are not in a row.
        if spell and not spell.goes_on(
            heard, start_ns, end_ns, _PATIENCE_NS if spell.raised_ns else 1, ended
        ):
            spell = None
        if heard:
            spell = spell or OverLimit(
                channel=channel, onset_ns=start_ns, last_ns=end_ns, rule=rule, limit=limit
            )
            spell.over_ns += end_ns - start_ns
            spell.energy += 10 ** (db / 10) * (end_ns - start_ns)
            if spell.over_ns >= limit.minutes * MINUTE:
                spell.tell()
    return spell
