"""This chart shows one sensor's call rate, raw and corrected for noise."""

import pandas as pd

from hydrowatch.figures.chart import BLUE, GREY, ORANGE, PURPLE, Chart, axis, time_axis
from hydrowatch.figures.report import number

_UNRELIABLE = {
    "masked": ("too loud to correct", ORANGE),
    "few-calls": ("correction rests on few calls", PURPLE),
}


def rate_chart(rates: pd.DataFrame, start_ns: int, end_ns: int) -> Chart:
    """Draw one sensor's rows of the table of rates. Time without effort is a marked gap, and never a zero."""
    chart = Chart(time_axis(start_ns, end_ns), axis("Detections per hour of effort", rangemode="tozero"))
    starts, ends = (rates[name].astype("int64").to_numpy() for name in ("window_start", "window_end"))
    reference = f"at {rates['reference_noise_db'].max():.0f} dB of noise"
    chart.steps(starts, ends, rates["rate_per_hour"], "raw", GREY)
    chart.steps(starts, ends, rates["corrected_per_hour"], reference, BLUE)
    labels = [
        f"{row['rate_per_hour']:.1f} an hour, from {row['detections']:,} in {row['effort_hours']:.2f} h\n"
        f"corrected: {number(row['corrected_per_hour'], '.1f')}\nstatus: {row['status']}"
        for row in rates.to_dict("records")
    ]
    chart.describe(starts, ends, labels)
    chart.mark_no_effort(starts, ends, start_ns, end_ns)
    for status, (label, color) in _UNRELIABLE.items():
        own = (rates["status"] == status).to_numpy()
        chart.mark_windows(starts[own], ends[own], label, color)
    return chart
