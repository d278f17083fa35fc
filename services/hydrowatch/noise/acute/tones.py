"""The pattern ``tone``: one of the steady tones that the minutes carry is new, and stays."""

from statistics import median
from struct import iter_unpack
from typing import Any

import numpy as np

from hydrowatch.core.config.acute import AcuteSettings
from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.names import band_around, band_name
from hydrowatch.core.times import MINUTE
from hydrowatch.noise.acute.readings import Readings
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.usual import Usual
from hydrowatch.waveform.tones import FAINTEST_DB

_STEADY, _STAYS = 35, 360
"""A tone is raised if it is steady for its first ``_STEADY`` minutes, or is heard in ``_STAYS``."""
_STEADY_DB, _STEADY_SHARE = 1.5, 0.003
"""The level of a steady tone changes by less than the first, and its frequency by less than this share."""
_RESOLVED_HZ = 0.025
"""A change of frequency must exceed this to be more than a step of the minute's FFT."""
_FEWEST = 12


class Tone(Spell, kw_only=True):
    pattern = "tone"

    first_hz: float
    heard: list[tuple[float, float, float]] = []
    """The frequency, level and signal-to-noise ratio in each of its first minutes, and in its latest."""
    count: int = 0
    missed: int = 0

    @property
    def name(self) -> str:
        return f"{self.first_hz:.0f}"

    def is_alarming(self, end_ns: int, least_db: float) -> bool:
        """Tell a machine that was switched on from a ship that passes.

        A ship's tones creep out of the noise. If other sound hid that, they can be steady in level for half
        an hour around its nearest point, but the Doppler effect lowers their frequency all the while.
        """
        if self.count == _STAYS:
            return self.heard[-1][2] >= least_db
        is_due = end_ns - self.onset_ns >= _STEADY * MINUTE and self.count <= _STEADY
        if not is_due or self.count < max(_FEWEST, 4 * self.missed):
            return False
        quarters = (self.heard[i * self.count // 4 : (i + 1) * self.count // 4] for i in range(4))
        hz, db, snr_db = np.array([[*map(median, zip(*part, strict=True))] for part in quarters]).T
        is_sudden = snr_db[0] >= least_db and self.heard[0][1] >= db[0] - 2 * _STEADY_DB
        falls = (np.diff(hz) <= 0).all() and hz[0] - hz[-1] > _RESOLVED_HZ
        is_steady = np.ptp(db) <= _STEADY_DB and np.ptp(hz) <= _STEADY_SHARE * hz[0]
        return bool(is_sudden and is_steady and not falls)

    def describe(self) -> tuple[str, dict[str, Any]]:
        """Its size is how far it raises the level in its own band of the spectrum."""
        hz, level_db, snr_db = map(median, zip(*self.heard[:-1], strict=True))
        shift_db, reach_hz = round(10 * float(np.log10(1 + 10 ** (snr_db / 10))), 2), _width_hz(hz) / 2
        band = band_name(round(hz - reach_hz, 1), round(hz + reach_hz, 1))
        sentence = (
            f"A new steady tone of {hz:.1f} Hz at {self.channel}: {level_db:.0f} dB re 1 µPa, "
            f"and {shift_db:.0f} dB above the background."
        )
        return sentence, {"band": band, "shift_db": shift_db, "level_db": round(level_db, 2)}


def watch_tones(
    spells: list[Tone],
    channel: str,
    rows: Readings,
    usual: Usual,
    settings: AcuteSettings,
    ended: list[Finding],
) -> list[Tone]:
    for i, (start_ns, packed) in enumerate(zip(rows.starts_ns.tolist(), rows.tones, strict=True)):
        if not (spells or packed):
            continue
        tones, end_ns, going_on = list(iter_unpack("<3f", packed or b"")), start_ns + MINUTE, []
        for spell in spells:
            hz, found = spell.heard[-1][0], None
            for tone in tones:
                found = tone if abs(tone[0] - hz) <= max(0.25, 0.0025 * hz) else found
            heard = (
                True if found else None if packed is None or _is_masked(*spell.heard[-1], rows, i) else False
            )
            if spell.goes_on(heard, start_ns, end_ns, (15 if spell.raised_ns else 5) * MINUTE, ended):
                going_on += (
                    [spell] if spell.raised_ns or spell.count <= _STAYS or not usual.has_tone(hz) else []
                )
                spell.missed += heard is False
                if found:
                    tones.remove(found)
                    spell.count, spell.heard[_STEADY:] = spell.count + 1, []
                    spell.heard.append(found)
                is_new = spell.onset_ns >= usual.ready_ns and usual.searched >= _STAYS
                if is_new and not spell.raised_ns and heard is not False:
                    spell.raised_ns = end_ns if spell.is_alarming(end_ns, settings.tone_db) else None
                if spell.raised_ns:
                    spell.tell()
        spells = going_on + [
            Tone(channel=channel, onset_ns=start_ns, last_ns=end_ns, first_hz=tone[0], heard=[tone], count=1)
            for tone in tones
            if not usual.has_tone(tone[0])
        ]
    return spells


def _is_masked(hz: float, level_db: float, snr_db: float, rows: Readings, row: int) -> bool:
    """Tell whether the noise in the tone's decidecade, as of a passing ship, has risen too far to hear it."""
    name = band_around(hz).name
    noise_db = rows.levels[row, rows.bands.index(name)] if name in rows.bands else np.nan
    return bool(noise_db + 10 * np.log10(_width_hz(hz)) > level_db - min(FAINTEST_DB + 1, snr_db - 2))


def _width_hz(hz: float) -> float:
    """Return about the width of the spectrum's band at this frequency."""
    return max(1.0, 0.0024 * hz)
