"""Turns a file's rows into messages: it settles their step, drops repeats, and cuts them into weeks."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.times import DAY, FIRST_MONDAY, SECOND, WEEK
from hydrowatch.tables.imported.rows import Choices, FileLevels

_NETCDF_STARTS = (b"\x89HDF", b"CDF\x01", b"CDF\x02")
_MINUTE_S, _DAY_S, _WEEK_S = 60, DAY // SECOND, WEEK // SECOND
_YEARS_NS = times.parse("1970-01-05"), times.parse("2200-01-01")
_SAME_DB = 0.011
_ENOUGH_ROWS = 10
"""An origin with fewer rows takes the step of its whole channel."""


def read_levels(path: Path, choices: Choices, notes: list[str], revision: int) -> list[ImportedLevels]:
    """Read a table or a NetCDF file. What the user should know of it is added to ``notes``."""
    try:
        with path.open("rb") as stream:
            is_netcdf = stream.read(4) in _NETCDF_STARTS
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if is_netcdf:
        from hydrowatch.tables.imported.netcdf import read_rows
    else:
        from hydrowatch.tables.imported.table import read_rows
    series = read_rows(path, choices, notes)
    try:
        known = {"file": path.name, "revision": revision}
        return [message for rows in series for message in _messages(rows, series, known, choices, notes)]
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {str(error).replace('$.', '')}") from None


def count_replaced(messages: list[ImportedLevels]) -> int:
    """Count the levels for whose channel, band and time another of these messages has a different one."""
    groups, count = defaultdict(list), 0
    for message in messages:
        groups[message.channel, message.band, message.time_ns].append(message)
    for group in (group for group in groups.values() if len(group) > 1):
        offsets_s = np.frombuffer(b"".join(message.offsets for message in group), "<u4")
        order = offsets_s.argsort(kind="stable")
        steps = np.frombuffer(b"".join(message.levels for message in group), "<i2")[order].astype(int)
        count += int(((np.diff(offsets_s[order]) == 0) & (np.abs(np.diff(steps)) > 1)).sum())
    return count


def _messages(
    rows: FileLevels, series: list[FileLevels], known: dict[str, object], choices: Choices, notes: list[str]
) -> Iterator[ImportedLevels]:
    levels = rows.levels.sort_index()
    times_ns, lines = (levels.index.get_level_values(name).to_numpy() for name in ("time_ns", "line"))
    if len(stray := lines[(times_ns < _YEARS_NS[0]) | (times_ns >= _YEARS_NS[1])]):
        raise InputError(f"the time of row {stray[0]} is outside 1970 to 2200")
    seconds = _seconds(rows)
    alike = [rows] if len(seconds) >= _ENOUGH_ROWS else [r for r in series if r.channel == rows.channel]
    step_s = choices.step_s or rows.step_s or _usual_step_s(alike)
    _check_step(seconds, step_s)
    if step_s < _MINUTE_S:
        notes.append(f"Rows of {step_s} s are averaged in power to minutes.")
    common = known | {"channel": rows.channel, "origin": choices.origin or rows.origin}
    common["step_s"] = max(step_s, _MINUTE_S)
    for band in levels:
        given = levels[band].notna().to_numpy()
        at_s, levels_db = _distinct(seconds[given], levels[band].to_numpy()[given], lines[given], band)
        if step_s < _MINUTE_S:
            at_s, levels_db = _by_minute(at_s, levels_db, choices.min_coverage * _MINUTE_S / step_s)
        if np.abs(levels_db).max(initial=0) > 300:
            raise InputError(f"band {band} has a density outside -300 to 300 dB")
        weeks, into_s = np.divmod(at_s - FIRST_MONDAY // SECOND, _WEEK_S)
        numbers, firsts = np.unique(weeks, return_index=True)
        offsets = np.split(into_s.astype("<u4"), firsts[1:])
        steps = np.split(np.rint(100 * levels_db).astype("<i2"), firsts[1:])
        for number, own, values in zip(numbers.tolist(), offsets, steps, strict=False):
            fields = {"band": band, "time_ns": FIRST_MONDAY + number * WEEK, "offsets": own.tobytes()}
            fields |= {"levels": values.tobytes(), "id": xxh3_64_hexdigest(own.tobytes(), seed=step_s)}
            yield msgspec.convert(common | fields, ImportedLevels)


def _seconds(rows: FileLevels) -> NDArray[np.int64]:
    """Return the rows' times in rising order. They are rounded, as day numbers give 00:59:59.999."""
    return np.sort((rows.levels.index.get_level_values("time_ns").to_numpy() + SECOND // 2) // SECOND)


def _usual_step_s(series: list[FileLevels]) -> int:
    gaps_s = np.concatenate([np.diff(_seconds(rows)) for rows in series])
    if not gaps_s.any():
        raise InputError("one time does not show how long a row lasts: add --step, such as --step 1h")
    gaps_s = gaps_s[gaps_s > 0]
    # A clock's jitter must not make two steps of one.
    gaps_s = np.where(np.abs((gaps_s + 30) % 60 - 30) <= gaps_s // 30, (gaps_s + 30) // 60 * 60, gaps_s)
    steps_s, counts = np.unique(gaps_s, return_counts=True)
    return int(steps_s[counts.argmax()])


def _check_step(seconds: NDArray[np.int64], step_s: int) -> None:
    if step_s > _DAY_S:
        raise InputError(
            f"its rows are {step_s / _DAY_S:.3g} days apart. If each is a day or less, add --step. "
            "Weekly levels go to `import weekly`"
        )
    gaps_s = np.diff(np.unique(seconds))
    if len(close := gaps_s[2 * gaps_s <= step_s]) > max(1, len(gaps_s) / 10):
        raise InputError(
            f"many rows are only {np.median(close):g} s apart, and cannot each last {step_s} s: "
            "check --step, and give each averaging time a file of its own"
        )


def _distinct(
    seconds: NDArray[np.int64], levels_db: NDArray[np.float64], lines: NDArray[np.int64], band: str
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Drop repeated rows. Two levels for one time mean two sensors, or a clock that was put back."""
    repeats = np.diff(seconds, prepend=-1) == 0
    for row in np.flatnonzero(repeats & (np.abs(np.diff(levels_db, prepend=0)) > _SAME_DB))[:1]:
        raise InputError(
            f"lines {lines[row - 1]} and {lines[row]} give two levels of band {band} for "
            f"{times.iso(int(seconds[row]) * SECOND)}. Times must be UTC, and each sensor needs a channel"
        )
    return seconds[~repeats], levels_db[~repeats]


def _by_minute(
    seconds: NDArray[np.int64], levels_db: NDArray[np.float64], fewest: float
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    minutes = pd.Series(10 ** (levels_db / 10)).groupby(seconds - seconds % _MINUTE_S)
    power = minutes.mean()[minutes.size() >= fewest]
    return power.index.to_numpy(), 10 * np.log10(power.to_numpy())
