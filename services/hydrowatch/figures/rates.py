"""This chart shows one sensor's call rate, raw and corrected for noise."""

import pandas as pd

from hydrowatch.figures.chart import BLUE, GREY, ORANGE, PURPLE, Chart, axis, steps, time_axis

_UNRELIABLE = {
    "masked": ("too loud to correct", ORANGE),
    "few-calls": ("correction rests on few calls", PURPLE),
}


def rate_chart(rates: pd.DataFrame, start_ns: int, end_ns: int) -> Chart:
    """Draw one sensor's rows of the table of rates. Time without effort is a marked gap, and never a zero."""
    chart = Chart(time_axis(start_ns, end_ns), axis("Detections per hour of effort", rangemode="tozero"))
    starts, ends = (rates[name].astype("int64").to_numpy() for name in ("window_start", "window_end"))
    at, raw, corrected, hours = steps(
        starts, ends, rates["rate_per_hour"], rates["corrected_per_hour"], rates["effort_hours"]
    )
    hover = {
        "customdata": hours.tolist(),
        "hovertemplate": "%{x}<br>%{y:.1f} per hour, in %{customdata:.2f} h of effort",
    }
    chart.line(at, raw, "raw", GREY, **hover)
    if rates["corrected_per_hour"].notna().any():
        chart.line(at, corrected, f"at {rates['reference_noise_db'].max():.0f} dB of noise", BLUE, **hover)
    chart.mark_no_effort(starts, ends, start_ns, end_ns)
    for status, (label, color) in _UNRELIABLE.items():
        own = (rates["status"] == status).to_numpy()
        chart.mark_windows(starts[own], ends[own], label, color)
    return chart
