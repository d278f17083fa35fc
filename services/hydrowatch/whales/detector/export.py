"""Stored detections as tables: a plain one, and a Raven selection table for an analyst to check."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

import pandas as pd

from hydrowatch.core.messages.detections import Detection, Detections
from hydrowatch.core.messages.recordings import RecordedFile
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


def raven_table(
    table: pd.DataFrame,
    blocks: list[Detections],
    origin_ns: int | None = None,
    files: Sequence[RecordedFile] = (),
) -> pd.DataFrame:
    """Turn the ``detections_table`` of these blocks into Raven's, which is written with tabs.

    Its seconds count from ``origin_ns``. Without that they run through each channel's audio ``files`` end to
    end, or else from the first block. Its channels are the sensors in the order of their names.
    """
    channels = {pair: n for n, pair in enumerate(sorted({(b.site, b.sensor) for b in blocks}), start=1)}
    table = table[table["time"].astype("int64") >= (origin_ns or 0)].reset_index(drop=True)
    placed = _in_files(table, files)
    by_files = len(table) > 0 and placed["File Offset (s)"].notna().all()
    if by_files and origin_ns is None:
        begin = placed["before_s"] + placed["File Offset (s)"]
    else:
        first_ns = min((block.start_ns for block in blocks), default=0) if origin_ns is None else origin_ns
        begin = (table["time"].astype("int64") - first_ns) / 1e9
    numbers = [channels[pair] for pair in zip(table["site"], table["sensor"], strict=True)]
    selections = {
        "Selection": table.index + 1,
        "View": "Spectrogram 1",
        "Channel": placed["track"].astype(int) if by_files and len(channels) == 1 else numbers,
        "Begin Time (s)": begin.round(3),
        "End Time (s)": (begin + table["duration_s"]).round(3),
        "Low Freq (Hz)": table["low_hz"],
        "High Freq (Hz)": table["high_hz"],
        "Time (UTC)": table["time"],
    }
    raven = pd.DataFrame(selections).join(table[list(_RAVEN)].rename(columns=_RAVEN))
    return raven.join(placed[["Begin File", "Begin Path", "File Offset (s)"]]) if by_files else raven


def _in_files(table: pd.DataFrame, files: Sequence[RecordedFile]) -> pd.DataFrame:
    """Return each row's audio file, its offset there, and the length of the channel's files before it."""
    last_read = {(f.channel, f.url): f for f in sorted(files, key=lambda file: file.read_ns) if f.track}
    types = {"channel": "str", "url": "str", "track": "int64", "start_ns": "int64", "end_ns": "int64"}
    audio = pd.DataFrame(map(attrgetter(*types), last_read.values()), columns=list(types)).astype(types)
    audio = audio.sort_values("start_ns").assign(length_s=(audio["end_ns"] - audio["start_ns"]) / 1e9)
    audio["before_s"] = audio.groupby("channel")["length_s"].cumsum() - audio["length_s"]
    sounds = table[["channel"]].assign(time_ns=table["time"].astype("int64"))
    placed = pd.merge_asof(sounds, audio, left_on="time_ns", right_on="start_ns", by="channel")
    offset_s = ((placed["time_ns"] - placed["start_ns"]) / 1e9).round(3)
    names = {"Begin File": placed["url"].str.replace(r".*[/\\]", "", regex=True), "Begin Path": placed["url"]}
    return placed.assign(**names, **{"File Offset (s)": offset_s.where(offset_s <= placed["length_s"])})
