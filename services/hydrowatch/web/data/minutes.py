"""Figures of minutes: a band's levels, the spectrogram, and how levels are distributed by frequency."""

from collections import Counter

import numpy as np
import pandas as pd

from hydrowatch.core.spectra import band_centres_hz
from hydrowatch.core.times import DAY, HOUR, MINUTE, to_datetime
from hydrowatch.figures import spectra as charts
from hydrowatch.figures.chart import frequency_axis
from hydrowatch.figures.levels import levels_chart
from hydrowatch.figures.weekly import mark_events
from hydrowatch.results.incidents import read_events
from hydrowatch.results.minutes import (
    IMPORTED,
    WITH_LEVEL,
    Steps,
    read_distribution,
    read_levels,
    read_spectra,
)
from hydrowatch.results.spectra import mean_levels, percentiles
from hydrowatch.results.summary import STATISTICS
from hydrowatch.web.address import argument, read_pixels, read_span_hz
from hydrowatch.web.data.figure import Asked, Figure, utc

SPECTROGRAMS = {
    "mean": "A cell is the mean power of its minutes, in the loudest of its bands.",
    "loudest": "A cell is the loudest of its minutes, in the loudest of its bands.",
    "change": "A cell is the mean power of its minutes less the period's median, in its most changed band.",
}
_PERCENTS = {"P1": 1, "P10": 10, "median": 50, "P90": 90, "P99": 99}


def levels(asked: Asked) -> Figure:
    found = read_levels(asked.reader, asked.channel, asked.band)
    chart = levels_chart(found)
    mark_events(chart, read_events(asked.reader, channel=asked.channel))
    *statistics, loudest_ns = found.values.T
    caption = _account(found)
    if np.isfinite(statistics[-1]).any():
        top = np.nanargmax(statistics[-1])
        when = f"{to_datetime(round(loudest_ns[top] / MINUTE) * MINUTE):%Y-%m-%d %H:%M}"
        caption += f" The highest level, at {when} UTC, was {statistics[-1][top]:.2f} dB."
    elif found.qualities:
        caption += " None has a usable level in this band."

    def table() -> pd.DataFrame:
        frame = pd.DataFrame({"time": utc(found.times_ns), "channel": asked.channel, "band": asked.band})
        if found.step_ns == MINUTE:
            return frame.assign(spsdl_db=statistics[0], quality=[next(iter(q)) for q in found.qualities])
        counts = pd.DataFrame(found.qualities).fillna(0).astype(int).add_suffix("_minutes")
        values = dict(zip(STATISTICS, statistics, strict=True))
        return frame.assign(**values, loudest_minute=utc(loudest_ns).round("min")).join(counts)

    return Figure(chart, caption, table)


def spectrogram(asked: Asked) -> Figure:
    show = asked.show if asked.show in SPECTROGRAMS else "mean"
    found = read_spectra(asked.reader, asked.channel, "max" if show == "loudest" else "mean")
    if np.isnan(found.values).all():
        return Figure(caption=f"No usable minute of this period has a spectrum. {_account(found)}")
    image = charts.spectrogram(found, show, read_pixels(), read_span_hz())
    if np.isnan(image.cells).all():
        return Figure(caption="No level is known at these frequencies.")
    chart = charts.spectrogram_chart(image, found, show)
    mark_events(chart, read_events(asked.reader, channel=asked.channel))

    def table() -> pd.DataFrame:
        names = [
            f"{low:.6g}-{high:.6g}" for low, high in zip(image.edges_hz, image.edges_hz[1:], strict=False)
        ]
        cells = pd.DataFrame(image.cells.astype(float).round(2), columns=names)
        return pd.DataFrame({"time": utc(image.edges_ns[:-1])}).join(cells)

    return Figure(chart, f"{SPECTROGRAMS[show]} {_account(found)}", table)


def distribution(asked: Asked) -> Figure:
    counts, spectra = read_distribution(asked.reader, asked.channel)
    if not counts.counts.size:
        return Figure()
    means, tops = (read_spectra(asked.reader, asked.channel, statistic) for statistic in ("mean", "max"))
    hz, percents = band_centres_hz(means.values.shape[1]), list(_PERCENTS.values())
    at_hz, ranked = counts.centres_hz, counts.percentiles(percents)
    if spectra is not None:
        at_hz, ranked = hz, percentiles(spectra, percents)
    lines = {name: (at_hz, levels.round(3)) for name, levels in zip(_PERCENTS, ranked, strict=True)}
    overall = {"mean": mean_levels(means.values, means.usable), "loudest": np.fmax.reduce(tops.values)}
    lines |= {name: (hz, levels.astype(float).round(2)) for name, levels in overall.items()}
    caption = f"How often each level occurs at each frequency, in {_minutes(means.usable.sum())}."
    if spectra is None:
        caption += (
            " Over more than two days, percentiles are within 0.05 dB, and pool ten bands above 434 Hz."
        )

    def table() -> pd.DataFrame:
        columns = {name.lower(): pd.Series(levels, at.round(3)) for name, (at, levels) in lines.items()}
        return pd.DataFrame(columns).reset_index(names="frequency_hz")

    chart = charts.distribution_chart(counts, lines)
    if argument("hz"):
        chart.x = frequency_axis(*read_span_hz())
    return Figure(chart, caption, table)


def _minutes(count: int, kind: str = "usable") -> str:
    return f"{count:,} {kind} minute{'s' * int(count != 1)}"


def _account(found: Steps) -> str:
    """Say how many minutes there are, and what is wrong with the others."""
    counts: Counter[str] = Counter()
    for qualities in found.qualities:
        counts.update(qualities)
    if not counts:
        return "No minute is stored for this period."
    step = {MINUTE: "", HOUR: ", summarized by hour", DAY: ", summarized by day"}[found.step_ns]
    sentences = [f"This rests on {_minutes(counts.total(), 'stored')}{step}."]
    if counts[IMPORTED]:
        sentences.append(f"Of these, {counts[IMPORTED]:,} were imported, and may be means of a longer time.")
    if unusable := [f"{count:,} {name}" for name, count in counts.most_common() if name not in WITH_LEVEL]:
        sentences.append(f"Unusable: {', '.join(unusable)}.")
    if (missing := (found.end_ns - found.start_ns) // MINUTE - counts.total()) > 0:
        sentences.append(f"Missing: {missing:,}.")
    return " ".join(sentences)
