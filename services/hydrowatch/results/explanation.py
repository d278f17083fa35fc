"""An incident's change by frequency, from the stored spectra, and what is known of its cause."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal, NamedTuple, get_args

import numpy as np

from hydrowatch.core.messages.alerts import ACUTE_PATTERNS
from hydrowatch.core.messages.baselines import Forecast
from hydrowatch.core.messages.incidents import Incident, SiteMember
from hydrowatch.core.names import band_edges, band_order
from hydrowatch.core.spans import Span
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import DAY, WEEK
from hydrowatch.noise.incidents.resemblance import GAIN, described, is_even, resembles
from hydrowatch.results import causes
from hydrowatch.results.hours import imported_hours
from hydrowatch.results.level_counts import LevelCounts
from hydrowatch.results.minutes import extent, read_distribution
from hydrowatch.results.reader import Reader

SpectraKind = Literal["minutes", "imported spectra", "decidecades"]
"""The kinds of spectra, best first. Each has a level of its own, so one is never held against another."""

_SPAN_NS = 4 * WEEK
_YEAR_NS = 52 * WEEK
_EARLIER_YEARS = 3
_MOST_PARTNERS = 2
_FEWEST_BANDS = 3


def _nothing() -> Floats:
    return np.zeros(0)


@dataclass
class Explanation:
    """The change in the P10 spectrum of the incident's ``channel``, in dB. It is NaN where it is unknown."""

    sentence: str
    frequencies_hz: Floats = field(default_factory=_nothing)
    before_db: Floats = field(default_factory=_nothing)
    """Against the weeks before the onset."""
    season_db: Floats = field(default_factory=_nothing)
    """Against the same weeks of earlier years."""
    others_db: Floats = field(default_factory=_nothing)
    """Against the weeks before, less the change at the site's other hydrophones. For faults only."""


class _Reference(NamedTuple):
    name: str
    change_db: Floats
    spans: list[Span]
    """The earlier time that it stands for. The other hydrophones have none, and hear the same sources."""


def explain(reader: Reader, incident: Incident) -> Explanation:
    if incident.pattern in ACUTE_PATTERNS:  # Its summary says what it is.
        return Explanation("")
    reader, during, channel = Reader(reader.database), _span(incident), incident.channel
    # The week before the onset may hold the change's first days, so it is the last resort.
    before = [(incident.onset_ns - WEEK - _SPAN_NS, incident.onset_ns - WEEK)]
    last_week = [(incident.onset_ns - WEEK, incident.onset_ns)]
    years = [(during[0] - n * _YEAR_NS, during[1] - n * _YEAR_NS) for n in range(1, _EARLIER_YEARS + 1)]
    for source in get_args(SpectraKind):
        frequencies_hz, now = _spectrum(reader, channel, during, source)
        if now.size:
            break
    else:
        return Explanation(_by_band(reader, incident, during, before))

    def level(channel: str, spans: list[Span]) -> Floats:
        return _mean([_spectrum(reader, channel, span, source)[1] for span in spans], len(now))

    if not np.isfinite(before_db := now - level(channel, before)).any():
        before, before_db = last_week, now - level(channel, last_week)
    members = reader.read(SiteMember, channel=channel) if incident.kind == "instrument" else []
    partners = [name for member in members for name in member.compared_with if name not in incident.channels]
    others = [level(name, [during]) - level(name, before) for name in partners[:_MOST_PARTNERS]]
    season_db, others_db = now - level(channel, years), before_db - _mean(others, len(now))
    references = [
        _Reference("the site's other hydrophones", others_db, []),
        _Reference("the weeks before", before_db, before),
        _Reference("the same season of earlier years", season_db, years),
    ]
    if against := _closest(references, frequencies_hz, incident):
        sentence = _sentence(reader, incident, during, against, frequencies_hz, source == "decidecades")
    else:
        sentence = _by_band(reader, incident, during, before)
    return Explanation(sentence, frequencies_hz, before_db, season_db, others_db)


def _span(incident: Incident) -> Span:
    """Return up to four weeks in which the incident was at its present size, or at its last."""
    if incident.status != "cleared":
        return max(incident.onset_ns, incident.updated_ns - _SPAN_NS), incident.updated_ns
    # It is cleared only after some time back at normal.
    shortest_ns = DAY if incident.pattern == "early-warning" else WEEK
    end_ns = max(incident.updated_ns - _SPAN_NS, incident.raised_ns, incident.onset_ns + shortest_ns)
    return max(incident.onset_ns, end_ns - _SPAN_NS), end_ns


def _spectrum(reader: Reader, channel: str, span: Span, source: SpectraKind) -> tuple[Floats, Floats]:
    """Return the frequencies and the P10 at each, which are empty if the span has no such spectra."""
    first_ns, end_ns = extent(reader, channel) or (0, 0)
    if span[1] <= first_ns or span[0] >= end_ns:
        return _nothing(), _nothing()
    reader = reader.between(max(span[0], 0), span[1])
    if source == "minutes":
        counts, _ = read_distribution(reader, channel)
    else:
        hours = imported_hours(reader, channel)
        counts = LevelCounts.of(hours.spectra[hours.coarse == (source == "decidecades")])
    return (
        (counts.centres_hz, counts.percentiles([10])[0]) if counts.counts.any() else (_nothing(), _nothing())
    )


def _resized(spectrum: Floats, bands: int) -> Floats:
    return np.pad(spectrum[:bands], (0, max(bands - len(spectrum), 0)), constant_values=np.nan)


def _mean(spectra: list[Floats], bands: int) -> Floats:
    stacked = np.ma.masked_invalid([_resized(spectrum, bands) for spectrum in [*spectra, _nothing()]])
    return np.asarray(stacked.mean(axis=0).filled(np.nan))


def _closest(references: list[_Reference], frequencies_hz: Floats, incident: Incident) -> _Reference | None:
    """Choose the other hydrophones, or else the change that is nearest to the incident's own size."""
    low_hz, high_hz = band_edges(incident.band)
    inside = (frequencies_hz >= low_hz) & (frequencies_hz <= high_hz)
    return min(
        (reference for reference in references if np.isfinite(reference.change_db[inside]).any()),
        key=lambda r: (bool(r.spans), abs(np.nanmean(r.change_db[inside]) - incident.shift_db)),
        default=None,
    )


def _sentence(
    reader: Reader,
    incident: Incident,
    during: Span,
    against: _Reference,
    frequencies_hz: Floats,
    coarse: bool,
) -> str:
    change = frequencies_hz, against.change_db, band_edges(incident.band), incident.shift_db
    cause = causes.pulses(reader, incident, during, against.spans) if against.spans else ""
    if not cause and (shape := resembles(*change)):
        return f"Against {against.name}, it resembles {shape}."
    if not cause and against.spans:
        cause = causes.song(incident, against.change_db, coarse)
        cause = cause or causes.wind(reader, incident, during, against.spans)
    return f"Against {against.name}, {described(*change)}. {cause or causes.UNKNOWN}"


def _by_band(reader: Reader, incident: Incident, during: Span, before: list[Span]) -> str:
    """Without spectra, the wind and each band's distance from its baseline are all that is known."""
    deviations: dict[str, list[float]] = {}
    for week in reader.between(*during).read(Forecast, channel=incident.channel, status="scored"):
        deviations.setdefault(week.band, []).append((week.observed_db or 0) - (week.expected_db or 0))
    sentences = ["No spectra are stored from both before and after its onset."]
    changes = {band: fmean(deviations[band]) for band in sorted(deviations, key=band_order)}
    listed = ", ".join(f"{change_db:+z.1f} dB at {band} Hz" for band, change_db in changes.items())
    if len(changes) >= _FEWEST_BANDS and is_even(np.array([*changes.values()]), np.ones(len(changes))):
        return f"{sentences[0]} By band, the change is {listed}, which resembles {GAIN}."
    sentences += [f"By band, the change is {listed}."] * (len(changes) > 1)
    return " ".join([*sentences, causes.wind(reader, incident, during, before) or causes.UNKNOWN])
