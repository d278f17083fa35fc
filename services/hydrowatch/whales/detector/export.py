"""Stored detections as tables: a plain one, and a Raven selection table for an analyst to check."""

from collections.abc import Iterable, Mapping

import pandas as pd

from hydrowatch.core.messages.detections import Detection, Detections
from hydrowatch.core.messages.review import Verdict, detection_id

_MEASURES = [
    name
    for name in Detection.__struct_fields__
    if name not in ("time_ns", "partial", "call_type", "score", "margin_db", "clip")
]
_RAVEN = {
    "sensor": "Sensor",
    "site": "Site",
    "kind": "Kind",
    "rms_db": "RMS (dB)",
    "sel_db": "SEL (dB)",
    "psd_db": "PSD (dB)",
    "snr_db": "SNR (dB)",
    "noise_db": "Noise (dB)",
    "background_db": "Background (dB)",
    "bearing_deg": "Bearing (deg)",
    "bearing_error_deg": "Bearing Error (deg)",
    "partial": "Partial",
    "call_type": "Call Type",
    "score": "Score",
    "id": "Id",
    "verdict": "Verdict",
}


def detections_table(blocks: Iterable[Detections], verdicts: Mapping[str, Verdict]) -> pd.DataFrame:
    """Return a row for each call and airgun pulse, in order of time. ``calls locate`` reads it."""
    rows = [
        (
            *(block.site, block.sensor, block.channel, kind, found.time_ns),
            *(getattr(found, name, None) for name in _MEASURES),
            int(getattr(found, "partial", False)),
            getattr(found, "call_type", ""),
            getattr(found, "score", None),
            detection_id(block.site, block.sensor, found) if isinstance(found, Detection) else "",
        )
        for block in blocks
        for kind, sounds in (("call", block.calls), ("airgun", block.pulses))
        for found in sounds
    ]
    types = dict.fromkeys(["site", "sensor", "channel", "kind"], "str") | {"time": "int64"}
    types |= dict.fromkeys(_MEASURES, "float64") | {"partial": "int64", "call_type": "str"}
    types |= {"score": "float64", "id": "str"}
    table = pd.DataFrame(rows, columns=list(types)).astype(types)
    table["verdict"] = pd.Series(
        [verdicts[id].verdict if id in verdicts else "" for id in table["id"]], dtype="str"
    )
    table["time"] = pd.to_datetime(table["time"], unit="ns", utc=True)
    return table.sort_values(["time", "site", "sensor"], ignore_index=True)


def raven_table(table: pd.DataFrame, blocks: list[Detections], origin_ns: int | None = None) -> pd.DataFrame:
    """Raven counts seconds from the start of the sound file: ``origin_ns``, or else of the first block.

    Its channels are the sensors in the order of their names. Write the table with tabs.
    """
    origin_ns = min((block.start_ns for block in blocks), default=0) if origin_ns is None else origin_ns
    channels = {pair: n for n, pair in enumerate(sorted({(b.site, b.sensor) for b in blocks}), start=1)}
    table = table[table["time"].astype("int64") >= origin_ns].reset_index(drop=True)
    begin = (table["time"].astype("int64") - origin_ns) / 1e9
    selections = {
        "Selection": table.index + 1,
        "View": "Spectrogram 1",
        "Channel": [channels[pair] for pair in zip(table["site"], table["sensor"], strict=True)],
        "Begin Time (s)": begin.round(3),
        "End Time (s)": (begin + table["duration_s"]).round(3),
        "Low Freq (Hz)": table["low_hz"],
        "High Freq (Hz)": table["high_hz"],
        "Time (UTC)": table["time"],
    }
    return pd.DataFrame(selections).join(table[list(_RAVEN)].rename(columns=_RAVEN))
