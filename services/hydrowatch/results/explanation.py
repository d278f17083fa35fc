"""An incident's change by frequency, from the stored spectra, and a sentence on what it resembles."""

from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from hydrowatch.core.messages.alerts import ACUTE_PATTERNS
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Incident, SiteMember
from hydrowatch.core.names import band_edges, band_order
from hydrowatch.core.times import DAY, WEEK
from hydrowatch.noise.incidents.resemblance import GAIN, Array, is_even, resembles
from hydrowatch.results.minutes import extent, read_distribution
from hydrowatch.results.reader import Reader

Span = tuple[int, int]

_SPAN_NS = 4 * WEEK
_YEAR_NS = 52 * WEEK
_EARLIER_YEARS = 3
_MOST_PARTNERS = 2
_FEWEST_BANDS = 3


def _nothing() -> Array:
    return np.zeros(0)


@dataclass
class Explanation:
    """The change in the P10 spectrum of the incident's ``channel``, in dB. It is NaN where it is unknown."""

    sentence: str
    frequencies_hz: Array = field(default_factory=_nothing)
    before_db: Array = field(default_factory=_nothing)
    """Against the weeks before the onset."""
    season_db: Array = field(default_factory=_nothing)
    """Against the same weeks of earlier years."""
    others_db: Array = field(default_factory=_nothing)
    """Against the weeks before, less the change at the site's other hydrophones. For faults only."""


def explain(reader: Reader, incident: Incident) -> Explanation:
    if incident.pattern in ACUTE_PATTERNS:  # Its summary says what it is.
        return Explanation("")
    reader, (start_ns, end_ns) = Reader(reader.database), _span(incident)
    frequencies_hz, now = _spectrum(reader, incident.channel, (start_ns, end_ns))
    if not now.size:
        return Explanation(_by_band(reader.between(start_ns, end_ns), incident))

    def change(channel: str, during: Array, spans: list[Span]) -> Array:
        return _fitted(during, len(now)) - _mean(
            [_spectrum(reader, channel, span)[1] for span in spans], len(now)
        )

    def since_before(channel: str, during: Array) -> Array:
        # The week before the onset may hold the change's first days, so it is the last resort.
        found = change(channel, during, [(incident.onset_ns - WEEK - _SPAN_NS, incident.onset_ns - WEEK)])
        last_week = [(incident.onset_ns - WEEK, incident.onset_ns)]
        return found if np.isfinite(found).any() else change(channel, during, last_week)

    years = [(start_ns - n * _YEAR_NS, end_ns - n * _YEAR_NS) for n in range(1, _EARLIER_YEARS + 1)]
    before_db, season_db = since_before(incident.channel, now), change(incident.channel, now, years)
    members = reader.read(SiteMember, channel=incident.channel) if incident.kind == "instrument" else []
    partners = [name for member in members for name in member.compared_with if name not in incident.channels]
    others = [since_before(n, _spectrum(reader, n, (start_ns, end_ns))[1]) for n in partners[:_MOST_PARTNERS]]
    found = Explanation("", frequencies_hz, before_db, season_db, before_db - _mean(others, len(now)))
    found.sentence = _sentence(found, incident) or _by_band(reader.between(start_ns, end_ns), incident)
    return found


def _span(incident: Incident) -> Span:
    """Return up to four weeks in which the incident was at its present size, or at its last."""
    if incident.status != "cleared":
        return max(incident.onset_ns, incident.updated_ns - _SPAN_NS), incident.updated_ns
    # It is cleared only after some time back at normal.
    shortest_ns = DAY if incident.pattern == "early-warning" else WEEK
    end_ns = max(incident.updated_ns - _SPAN_NS, incident.raised_ns, incident.onset_ns + shortest_ns)
    return max(incident.onset_ns, end_ns - _SPAN_NS), end_ns


def _spectrum(reader: Reader, channel: str, span: Span) -> tuple[Array, Array]:
    """Return the frequencies and the P10 at each, which are empty if the span has no spectra."""
    first_ns, end_ns = extent(reader, channel) or (0, 0)
    if span[1] <= first_ns or span[0] >= end_ns:
        return _nothing(), _nothing()
    counts, _ = read_distribution(reader.between(max(span[0], 0), span[1]), channel)
    return (
        (counts.centres_hz, counts.percentiles([10])[0]) if counts.counts.any() else (_nothing(), _nothing())
    )


def _fitted(spectrum: Array, bands: int) -> Array:
    return np.pad(spectrum[:bands], (0, max(bands - len(spectrum), 0)), constant_values=np.nan)


def _mean(spectra: list[Array], bands: int) -> Array:
    stacked = np.ma.masked_invalid([_fitted(spectrum, bands) for spectrum in [*spectra, _nothing()]])
    return np.asarray(stacked.mean(axis=0).filled(np.nan))


def _sentence(found: Explanation, incident: Incident) -> str:
    """Describe the change that comes closest to the incident's own size, as that has least else in it."""
    low_hz, high_hz = band_edges(incident.band)
    inside = (found.frequencies_hz >= low_hz) & (found.frequencies_hz <= high_hz)
    changes = {
        "the site's other hydrophones": found.others_db,
        "the weeks before": found.before_db,
        "the same season of earlier years": found.season_db,
    }
    misfits = {
        name: abs(float(np.nanmean(change[inside])) - incident.shift_db)
        for name, change in changes.items()
        if np.isfinite(change[inside]).any()
    }
    if not misfits:
        return ""
    first = next(iter(changes))
    against = first if first in misfits else min(misfits, key=lambda name: misfits[name])
    if shape := resembles(found.frequencies_hz, changes[against], (low_hz, high_hz), incident.shift_db):
        return f"Against {against}, it resembles {shape}."
    return f"Against {against}, the change by frequency resembles none of the known patterns."


def _by_band(reader: Reader, incident: Incident) -> str:
    """Without spectra, each band's distance from its baseline is all that can be said."""
    deviations: dict[str, list[float]] = {}
    for week in reader.read(Forecast, channel=incident.channel, status="scored"):
        deviations.setdefault(week.band, []).append((week.observed_db or 0) - (week.expected_db or 0))
    lacking = "No spectra are stored from both before and after its onset"
    if len(deviations) < 2:
        return f"{lacking}, so what the change resembles is unknown."
    changes = {band: fmean(deviations[band]) for band in sorted(deviations, key=band_order)}
    listed = ", ".join(f"{change_db:+.1f} dB at {band} Hz" for band, change_db in changes.items())
    even = len(changes) >= _FEWEST_BANDS and is_even(np.array([*changes.values()]), np.ones(len(changes)))
    return f"{lacking}. By band, the change is {listed}{f', which resembles {GAIN}' if even else ''}."
