"""The pattern ``pulses``: a train of the broadband pulses that the minutes carry. It needs no history."""

from math import log10
from typing import Any

import numpy as np
from msgspec import Struct

from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.names import band_name
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.noise.acute.readings import Readings
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.usual import Usual, level_in
from hydrowatch.waveform.pulses import PULSE, Pulses, find_trains

_LEAST_EVIDENCE, _SHORTEST_S = 14.0, 300
_WINDOW_S, _MOST_PULSES = 1800, 600
_PATIENCE_NS = 30 * MINUTE


class Pulsing(Spell, kw_only=True):
    pattern, becomes_usual = "pulses", False

    usual: Usual
    count: int = 0
    sums: list[float] = []
    """The sums over its pulses of both band edges, the background in dB, the exposure, and the interval."""

    def add(self, pulses: Pulses, interval_s: float) -> None:
        more = [float(pulses[name].sum(dtype=float)) for name in ("low_hz", "high_hz", "noise_db")]
        more += [float((10 ** (pulses["sel_db"].astype(float) / 10)).sum()), interval_s * len(pulses)]
        self.count, self.sums = self.count + len(pulses), np.add(self.sums or 0, more).tolist()

    def describe(self) -> tuple[str, dict[str, Any]]:
        """Its size is how far the pulses raise the mean level in their band."""
        low_hz, high_hz, noise_db, exposure, interval_s = (total / self.count for total in self.sums)
        mean_db = 10 * log10(exposure / interval_s + 10 ** (noise_db / 10))
        width_db = 10 * log10(high_hz - low_hz)
        if noise_db - width_db > level_in(self.usual.top, low_hz, high_hz):  # Echoes fill the pauses.
            noise_db = level_in(self.usual.median, low_hz, high_hz) + width_db
        band, shift_db = band_name(round(low_hz), round(high_hz)), round(mean_db - noise_db, 2)
        sentence = (
            f"Pulses at {self.channel}, as of airguns or pile driving: {self.count:,} of them, about "
            f"{round(interval_s, int(interval_s < 10)):g} s apart and of {10 * log10(exposure):.0f} dB "
            f"re 1 µPa²s each. They raise the level at {band} Hz by {shift_db:.0f} dB."
        )
        return sentence, {"band": band, "shift_db": shift_db, "level_db": round(mean_db - width_db, 2)}


class PulseWatch(Struct):
    recent: bytes = b""
    """The latest pulses, with their times counted from ``recent_ns``."""
    recent_ns: int = 0
    spell: Pulsing | None = None

    def watch(self, channel: str, rows: Readings, usual: Usual, ended: list[Finding]) -> None:
        if not (self.spell or any(rows.pulses)):
            return
        for start_ns, packed in zip(rows.starts_ns.tolist(), rows.pulses, strict=True):
            train = self._train(start_ns, packed) if packed else None
            heard, end_ns = None if packed is None else train is not None, start_ns + MINUTE
            if self.spell and not self.spell.goes_on(heard, start_ns, end_ns, _PATIENCE_NS, ended):
                self.spell = None
            if train is not None:
                new = train[train["start_s"] >= 0] if self.spell else train
                onset_ns = start_ns + int(train["start_s"][0] // 60) * MINUTE
                self.spell = self.spell or Pulsing(
                    channel=channel, onset_ns=onset_ns, last_ns=end_ns, usual=usual
                )
                self.spell.add(new, float(np.median(np.diff(train["start_s"]))))
                self.spell.tell()

    def _train(self, start_ns: int, packed: bytes) -> Pulses | None:
        """Return the longest train that reaches into this minute, with its times counted from the minute."""
        pulses = np.frombuffer(self.recent + packed, PULSE).copy()
        pulses["start_s"][: len(self.recent) // PULSE.itemsize] -= (start_ns - self.recent_ns) // SECOND
        pulses = pulses[pulses["start_s"] > -_WINDOW_S][-_MOST_PULSES:]
        self.recent, self.recent_ns = pulses.tobytes(), start_ns
        trains = [
            train
            for train in find_trains(pulses, _LEAST_EVIDENCE)
            if train["start_s"][-1] >= max(0, train["start_s"][0] + _SHORTEST_S)
        ]
        return max(trains, key=len, default=None)
