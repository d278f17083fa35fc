"""The evidence on which a cause is named: pulses in the minutes, a chorus in the spectra, and the wind.

Each function returns a sentence, or "" if it has no evidence. ``during`` is the incident's span, and
``before`` has the spans that it is compared with.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np

from hydrowatch.core.config.chorus import WHALES
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.names import band_edges
from hydrowatch.core.spans import Span
from hydrowatch.core.spectra import WHOLE_HZ_BANDS, Floats
from hydrowatch.core.times import week_start
from hydrowatch.noise.wind import calm_winds
from hydrowatch.results.chorus import song_and_sides
from hydrowatch.results.reader import Reader
from hydrowatch.waveform.pulses import PULSE

UNKNOWN = "Its cause is unknown."
_PULSED_SHARE = 0.5
"""To move a P10, pulses must reach the quiet minutes too, so their share must change by this much."""
_WIND_M_S = 2
"""The least change in the wind of the calm hours that is named."""


def pulses(reader: Reader, incident: Incident, during: Span, before: Sequence[Span]) -> str:
    low_hz, high_hz = band_edges(incident.band)

    def share(spans: Sequence[Span]) -> float:
        """Return the share of the searched minutes that have a pulse in the incident's band."""
        wanted = {"channel": incident.channel, "quality": USABLE}
        rows = [
            row for span in spans for row in reader.between(*span).rows(MinuteLevels, ["pulses"], **wanted)
        ]
        searched = [row.pulses for row in rows if row.pulses is not None]
        found = np.frombuffer(b"".join(searched), PULSE)
        minutes = np.repeat(np.arange(len(searched)), [len(own) // PULSE.itemsize for own in searched])
        inside = (found["low_hz"] < high_hz) & (found["high_hz"] > low_hz)
        return len(np.unique(minutes[inside])) / len(searched) if searched else np.nan

    now, then = share([during]), share(before)
    if not (now - then) * np.sign(incident.shift_db) >= _PULSED_SHARE:
        return ""
    return (
        f"Pulses, as of airguns or pile driving, are in {now:.0%} of its minutes against {then:.0%} then, "
        "and are the likely cause."
    )


def song(incident: Incident, change_db: Floats, coarse: bool) -> str:
    """Name a chorus whose band moved. Its sides must have moved under half as far, unlike in broad noise."""
    (low_hz, high_hz), sign, found = band_edges(incident.band), np.sign(incident.shift_db), {}
    for name, chorus in WHALES.items():
        spectrum = change_db[None, :WHOLE_HZ_BANDS].astype(np.float32)
        own, *sides = sign * song_and_sides(spectrum, chorus, coarse)[:, 0]
        narrow = all(abs(side) < own / 2 for side in sides)
        if chorus.hz[0] < high_hz and chorus.hz[1] > low_hz and narrow and own >= abs(incident.shift_db) / 2:
            found[name] = own - fmean(sides)
    if not found:
        return ""
    name, moved = max(found, key=lambda name: found[name]), "rose" if sign > 0 else "fell"
    return f"The {name} chorus index {moved} by {found[name]:.1f} dB, so whale song is the likely cause."


def wind(reader: Reader, incident: Incident, during: Span, before: Sequence[Span]) -> str:
    """Name a change of the wind, unless the baseline has already allowed for it."""
    weeks = reader.between(week_start(during[0]), during[1])
    forecasts = weeks.read(Forecast, channel=incident.channel, band=incident.band, status="scored")
    if forecasts and all(forecast.wind_db is not None for forecast in forecasts):
        return f"The baseline allowed for the wind. {UNKNOWN}"

    def speed_m_s(spans: Sequence[Span]) -> float:
        own = (reader.between(week_start(start_ns), end_ns) for start_ns, end_ns in spans)
        speeds = calm_winds(row for part in own for row in part.read(Wind, channel=incident.channel))
        return fmean(speeds.values()) if speeds else np.nan

    now, then = speed_m_s([during]), speed_m_s(before)
    if not (now - then) * np.sign(incident.shift_db) >= _WIND_M_S:
        return ""
    return f"The wind of the calm hours went from {then:.1f} to {now:.1f} m/s, so weather is a likely cause."
