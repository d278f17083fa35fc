"""Each public table by its name, for ``export`` and for ``hydrowatch.open``."""

import time
from collections.abc import Callable, Iterator

import pandas as pd

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.calls import CallBearing, CallDensity, LocalizedCall
from hydrowatch.core.messages.detections import AirgunExposure
from hydrowatch.core.messages.incidents import Event
from hydrowatch.core.messages.recordings import RecordedFile
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.results.chorus import chorus
from hydrowatch.results.export import decidecades, levels, rates
from hydrowatch.results.export.messages import alerts_frame, as_stored, forecast_frame, incidents_frame
from hydrowatch.results.export.spectra import spectra_frames
from hydrowatch.results.gaps import read_unfilled
from hydrowatch.results.incidents import read_incidents
from hydrowatch.results.periods import Period
from hydrowatch.results.reader import Reader
from hydrowatch.whales.density.table import density_table

_AS_STORED: dict[str, type[Message]] = {
    "baselines": Baseline,
    "calls": LocalizedCall,
    "bearings": CallBearing,
    "exposure": AirgunExposure,
    "events": Event,
    "dead-letters": DeadLetter,
}


def frames(
    table: str,
    reader: Reader,
    settings: Settings,
    *,
    unusable: bool = False,
    period: Period | None = None,
    above: float | None = None,
    window: str | None = None,
    for_raven: bool = False,
) -> pd.DataFrame | Iterator[pd.DataFrame]:
    """Return a table whole, or in parts if it can be long. The keywords are the options of ``export``."""
    if table in _AS_STORED:
        return as_stored(reader, _AS_STORED[table])
    least = settings.percentiles.min_coverage
    if table == "decidecades" and (period or above is not None):
        return decidecades.by_period(reader, period or "year", least, above)
    makers: dict[str, Callable[[], pd.DataFrame | Iterator[pd.DataFrame]]] = {
        "levels": lambda: levels.level_frames(reader, unusable),
        "decidecades": lambda: decidecades.by_minute(reader, unusable),
        "spectra": lambda: spectra_frames(reader, unusable),
        "weekly": lambda: levels.percentiles_frame(reader, period or "week", least),
        "trend": lambda: _trend(reader),
        "forecast": lambda: forecast_frame(reader.read(Forecast)),
        "incidents": lambda: _incidents(reader),
        "alerts": lambda: alerts_frame(reader.read(Alert)),
        "detections": lambda: _detections(reader, for_raven),
        "rates": lambda: rates.rates(reader, window or "1h"),
        "presence": lambda: rates.presence(reader),
        "chorus": lambda: chorus(reader, settings.chorus.bands),
        "density": lambda: density_table(reader.read(CallDensity)),
        "noise": lambda: rates.noise(reader),
        "health": lambda: health(reader),
    }
    return makers[table]()


def health(reader: Reader) -> Iterator[pd.DataFrame]:
    advice = {name: gaps.advice for name, gaps in read_unfilled(reader, time.time_ns()).items()}
    for frame in as_stored(reader, StreamHealth):
        yield frame.assign(unfilled=frame["channel"].map(advice).astype("str"))


def _trend(reader: Reader) -> pd.DataFrame:
    from hydrowatch.results.trend import trends  # SciPy is slow to load

    return trends(reader)


def _incidents(reader: Reader) -> pd.DataFrame:
    from hydrowatch.results.explanation import explain

    found = {incident.id: incident for incident in read_incidents(reader)}
    frame = incidents_frame(found.values())
    sentences = [explain(reader, found[name]).sentence for name in frame["id"]]
    return frame.assign(explanation=pd.Series(sentences, dtype="str"))


def _detections(reader: Reader, for_raven: bool) -> pd.DataFrame:
    from hydrowatch.results.detections import read_blocks, with_verdicts
    from hydrowatch.whales.detector.export import raven_table

    table = with_verdicts(reader, blocks := read_blocks(reader))
    if not for_raven:
        return table
    files = Reader(reader.database).read(RecordedFile, channel=sorted({block.channel for block in blocks}))
    return raven_table(table, blocks, reader.start_ns or None, files)
