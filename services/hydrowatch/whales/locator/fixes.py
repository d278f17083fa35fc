"""A fix is the position of one call, worked out from its detections on several sensors."""

from typing import NamedTuple

import numpy as np

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.calls import LocalizedCall
from hydrowatch.whales.locator import solver, triplet
from hydrowatch.whales.locator.arrivals import Arrivals, Layout
from hydrowatch.whales.locator.delays import lags

_REFERENCES = 3


class Fix(NamedTuple):
    place: complex
    """The place is east + i north, in metres."""
    uncertainty_m: float
    members: np.ndarray
    """These are the indices of the arrivals that the fix uses, with the nearest sensor first."""
    ranges_m: np.ndarray
    residuals: np.ndarray
    """Every arrival has a residual, outliers included. It is in seconds if ``timed``, else in degrees."""
    outliers: np.ndarray
    timed: bool
    direction: triplet.Direction | None = None
    """A triplet gives only this. The place and the ranges are then guesses, and must not be reported."""


def middles(table: np.ndarray, origin_ns: int) -> np.ndarray:
    """Return the seconds from the origin to each call's middle, which noise shifts less than its onset."""
    return (table["time_ns"] - origin_ns) / 1e9 + np.nan_to_num(table["duration_s"]) / 2


def locate(
    arrivals: Arrivals, members: np.ndarray, layout: Layout, settings: Settings, undated: bool = False
) -> Fix | None:
    """Locate a call by its bearings if it has two, or else by its arrival times at four or more sensors.

    At a site that has only three hydrophones, the result is a direction.
    """
    locator, least = settings.locator, 3 if layout.is_triplet else 4
    directional = members[np.isfinite(arrivals.table["bearing_deg"][members])]
    timed = len(directional) < 2
    if not timed:
        members = directional
    elif undated or len(members) < least:
        return None
    else:
        times, errors = _arrival_times(arrivals, members, locator.timing_error_s)
        members, times, errors = (values[np.isfinite(times)] for values in (members, times, errors))
        if len(members) < least:
            return None
        if layout.is_triplet:
            return _direction(arrivals, members, times, errors, layout, settings)
    table = arrivals.table[members]
    places = layout.places[table["row"]]
    rows = np.empty((len(members), 5))
    rows[:, 0], rows[:, 1], rows[:, 2] = places.real, places.imag, layout.below_call_m[table["row"]]
    residuals = np.empty(len(members))
    if timed:
        rows[:, 3], rows[:, 4] = times * locator.sound_speed_m_s, errors * locator.sound_speed_m_s
        x, y, uncertainty = solver.cross_times(rows, residuals)
    else:
        errors = np.hypot(locator.bearing_error_deg, np.nan_to_num(table["bearing_error_deg"]))
        rows[:, 3] = np.radians(table["bearing_deg"]) + layout.north_rad[table["row"]]
        rows[:, 4] = np.radians(errors)
        x, y, uncertainty = solver.cross_bearings(rows, residuals)
    if not np.isfinite(x):
        return None
    ranges = np.abs(places - complex(x, y))
    order = np.argsort(ranges, kind="stable")
    outliers = np.abs(residuals) >= solver.ANDREWS_C * np.pi
    order = order[~outliers[order]]
    if ranges[order[0]] > locator.max_range_m:
        return None
    if timed:
        residuals *= errors
    else:
        residuals = np.degrees(2 * np.arcsin((residuals * rows[:, 4] / 2).clip(-1, 1)))
    slant = np.hypot(ranges[order], rows[order, 2])
    return Fix(complex(x, y), uncertainty, members[order], slant, residuals, outliers, timed)


def _direction(
    arrivals: Arrivals,
    members: np.ndarray,
    times: np.ndarray,
    errors: np.ndarray,
    layout: Layout,
    settings: Settings,
) -> Fix | None:
    table = arrivals.table[members]
    places, below_call_m = layout.places[table["row"]], layout.below_call_m[table["row"]]
    # A faint, narrow call has a broad peak of correlation, which is what limits so small an array.
    blur_s = 0.2 * 10 ** (-table["snr_db"] / 20) / np.maximum(table["high_hz"] - table["low_hz"], 0.1)
    errors = np.hypot(errors, np.nan_to_num(blur_s))
    if not (found := triplet.direction(places, below_call_m, times, errors, table["rms_db"], settings)):
        return None
    ranges = np.hypot(np.abs(places - found.place), below_call_m)
    order = np.argsort(ranges, kind="stable")
    return Fix(found.place, 0.0, members[order], ranges[order], np.zeros(3), np.zeros(3, bool), True, found)


def _arrival_times(arrivals: Arrivals, members: np.ndarray, error_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return arrival times in seconds and their standard errors, found by correlating the clips.

    A clip that matches no other gets NaN. If no two clips match, or there are too few clips, the middles of
    the detections are used.
    """
    table = arrivals.table[members]
    times = middles(table, table["time_ns"][0])
    errors = np.hypot(error_s, np.nan_to_num(table["duration_s"]) * np.where(table["partial"] > 0, 0.3, 0.03))
    clips, matched = [arrivals.clips[member] for member in members] if arrivals.clips else [], 1
    if sum(map(bool, clips)) < min(4, len(members)):  # Imported detections have none.
        return times, errors
    for at in np.argsort(100 * (table["partial"] > 0) - table["snr_db"], kind="stable")[:_REFERENCES]:
        if matched <= len(clips) / 2 + 1 and (reference := clips[at]):
            exact = lags(reference, clips)
            if np.isfinite(exact).sum() > matched:
                times, errors, matched = exact, np.full(len(exact), error_s), np.isfinite(exact).sum()
    return times, errors


def localized_call(
    fix: Fix, arrivals: Arrivals, layout: Layout, site: str, settings: Settings
) -> LocalizedCall:
    """Levels, band and duration are those at the nearest sensor that heard all of the call."""
    table = arrivals.table[fix.members]
    sources = table["rms_db"] + settings.calls.transmission_loss_db(fix.ranges_m)
    whole = ~(table["partial"] > 0) & np.isfinite(sources)
    at = int(np.argmax(whole) if whole.any() else np.argmax(np.isfinite(sources)))
    compared = sources[whole] if whole.sum() > 1 else sources[np.isfinite(sources)]
    nearest = table[at]
    noise = nearest["background_db"] if np.isnan(nearest["noise_db"]) else nearest["noise_db"]
    travel_ns = round(fix.ranges_m[at] / settings.locator.sound_speed_m_s * 1e3) * 10**6
    call = LocalizedCall(
        site=site,
        time_ns=max(0, int(nearest["time_ns"]) - travel_ns),
        id=f"{layout.array.names[nearest['row']]}/{np.nan_to_num(nearest['low_hz']):g}",
        source_level_db=_rounded(sources[at]),
        received_level_db=_rounded(table["rms_db"][0]),
        noise_level_db=_rounded(noise),
        low_hz=_rounded(nearest["low_hz"]),
        high_hz=_rounded(nearest["high_hz"]),
        duration_s=_rounded(nearest["duration_s"]),
        uncertainty_m=round(min(fix.uncertainty_m, 1e9), 1),
        discrepancy_db=_rounded(np.abs(compared - sources[at]).max()) if len(compared) > 1 else None,
        sensors=len(fix.members),
    )
    if layout.array.has_metres:
        call.x_m, call.y_m = round(fix.place.real, 1), round(fix.place.imag, 1)
    if layout.array.lat_lon is not None:
        call.lat, call.lon = (round(float(angle), 6) for angle in layout.array.degrees(np.array(fix.place)))
    return call


def _rounded(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 2)
