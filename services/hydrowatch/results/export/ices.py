"""One channel's decidecade levels in ICES's Continuous Underwater Noise Reporting Format, of March 2020."""

import time
import uuid
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import SECOND, iso, parse
from hydrowatch.results.export.decidecades import WIDTHS_DB, selected_decidecades
from hydrowatch.results.reader import Reader
from hydrowatch.results.record import Integers, read_record
from hydrowatch.tables import replacing

_FILE_INFORMATION = {"Email": 50, "Institution": 6, "Contact": 255, "CountryCode": 4, "StationCode": 10}
_MANDATORY = _FILE_INFORMATION | {
    **{"HydrophoneType": 255, "HydrophoneSerialNumber": 50, "RecorderType": 50, "RecorderSerialNumber": 50},
    **{"MeasurementHeight": 30, "MeasurementPurpose": 10},
}
_FOR_HELCOM = {"MeasurementSetup": 10, "RigDesign": 10, "CalibrationProcedure": 255}
_LONGEST = _MANDATORY | _FOR_HELCOM | {
    "CalibrationDateTime": 40, "ProcessingAlgorithm": 225, "DataUUID": 255, "DatasetVersion": 255,
    "Comments": 255,
}  # fmt: skip
"""The fields that a user gives, with the most characters of each."""
_NOMINAL_HZ = (10, 12.5, 16, 20, 25, 31.5, 40, 50, 63, 80)


def write_ices(reader: Reader, path: Path, metadata: Mapping[str, object]) -> int:
    """Write the file, and return its number of times. Each time is the start of its average."""
    given = _checked({name: str(value).strip() for name, value in metadata.items()})
    if len(channels := reader.keys(MinuteLevels, ImportedLevels)) != 1:
        raise InputError(f"an ICES file holds one channel: name it with --channel ({', '.join(channels)})")
    for spectra in (False, True):  # Imported spectra are kept by the hour, and would not fit finer rows.
        if every := [
            (rows.band, rows.step_ns, rows.starts_ns, rows.db.astype(np.float32))
            for rows in read_record(selected_decidecades(reader), channels[0], spectra=spectra)
            if rows.band in WIDTHS_DB and len(rows.db)
        ]:
            break
    step_ns, known = _one_step(every), {band for band, *_ in every}
    bands = [band for band in WIDTHS_DB if band in known]
    # The bands of one page of rows mostly have the same times.
    times_ns = np.unique(np.concatenate(list({at.tobytes(): at for _, _, at, _ in every}.values())))
    levels = np.full((len(times_ns), len(bands)), np.nan)
    for band, _, starts_ns, db in every:
        levels[times_ns.searchsorted(starts_ns), bands.index(band)] = db + WIDTHS_DB[band]
    now, start, end = iso(time.time_ns()), iso(times_ns[0]), iso(times_ns[-1] + step_ns)
    numbers = np.array([list(WIDTHS_DB).index(band) for band in bands])
    fields = {
        # A resubmission must keep its id and change its version.
        "DataUUID": str(uuid.uuid5(uuid.NAMESPACE_URL, f"{given['StationCode']}/{channels[0]}/{start}")),
        "DatasetVersion": now,
        "FrequencyCount": len(bands),
        "FrequencyIndex": np.take(_NOMINAL_HZ, numbers % 10) * 10 ** (numbers // 10),
        "FrequencyUnit": "Hz",
        "ChannelCount": 1,
        "MeasurementTotalNo": len(times_ns),
        "MeasurementUnit": "SPL",
        "AveragingTime": step_ns // SECOND,
    } | given
    with replacing(path) as draft, h5py.File(draft, "w") as file:
        for name, value in {"CreationDate": now, "StartDate": start, "EndDate": end}.items():
            file[f"FileInformation/{name}"] = value
        for name, value in fields.items():
            file[f"{'FileInformation' if name in _FILE_INFORMATION else 'Metadata'}/{name}"] = value
        moments = times_ns.astype("datetime64[ns]")
        file["Data/DateTime"] = np.datetime_as_string(moments, "s", "UTC").astype("S20")
        file.create_dataset(
            "Data/LeqMeasurementsOfChannel1", data=levels.round(2, levels), compression="gzip"
        )
    return len(times_ns)


def _one_step(every: list[tuple[str, int, Integers, Any]]) -> int:
    if not every:
        raise InputError("the selection has no decidecade levels")
    starts: dict[int, list[int]] = defaultdict(list)
    for _, step_ns, starts_ns, _ in every:
        starts[step_ns // SECOND] += [starts_ns.min(), starts_ns.max()]
    if len(starts) > 1:
        found = "; ".join(f"{s} s from {iso(min(own))} to {iso(max(own))}" for s, own in starts.items())
        raise InputError(f"an ICES file has one averaging time: choose with --from and --to among {found}")
    return every[0][1]


def _checked(texts: dict[str, str]) -> dict[str, Any]:
    """Return the fields with their types, or name all that is missing or wrong."""
    given: dict[str, Any] = {name: text for name, text in texts.items() if text}
    needed = [*_MANDATORY, *(_FOR_HELCOM if given.get("MeasurementPurpose") == "HMON" else ())]
    needed += ["CalibrationDateTime"] * ("CalibrationProcedure" in [*given, *needed])
    faults = [f"{name} is missing" for name in needed if name not in given]
    for name, text in given.items():
        try:
            if name not in _LONGEST:
                raise ValueError("it is not a field that can be given")
            if len(text) > _LONGEST[name]:
                raise ValueError(f"it may have {_LONGEST[name]} characters at most")
            if name == "CalibrationDateTime":
                given[name] = iso(parse(text))
            elif name == "MeasurementHeight":
                if not text.replace(".", "", 1).isdecimal():
                    raise ValueError("it must be the metres above the sea floor, such as 2.5")
                given[name] = float(text)
        except (ValueError, InputError) as error:
            faults.append(f"{name}: {error}")
    if faults:
        advice = "ICES needs other metadata. Give it with --attribute, as NAME=VALUE or in a YAML file:"
        raise InputError("\n  ".join([advice, *faults]))
    return given
