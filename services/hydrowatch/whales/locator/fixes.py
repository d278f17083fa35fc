"""A fix is the position of one call, worked out from its detections on several sensors."""

from typing import Any, NamedTuple

import numpy as np

from hydrowatch.core.messages.calls import CallBearing, LocalizedCall
from hydrowatch.whales.locator import solver, triplet
from hydrowatch.whales.locator.arrivals import Arrivals, middles
from hydrowatch.whales.locator.delays import lags
from hydrowatch.whales.locator.exposure import Exposure

_REFERENCES = 3


class Fix(NamedTuple):
    arrivals: Arrivals
    members: np.ndarray
    """These are the indices of the arrivals that the fix uses, with the nearest sensor first."""
    place: complex
    uncertainty_m: float
    residuals: np.ndarray
    """Each member has a residual. It is in seconds if ``timed``, else in degrees."""
    wild: int
    """So many further arrivals misfit too much to count."""
    timed: bool
    direction: triplet.Direction | None = None
    """A triplet gives only this. The place is then a guess, and must not be reported."""

    @property
    def first_arrival_ns(self) -> int:
        return int(self.arrivals.table["time_ns"][self.members].min())

    @property
    def ranges_m(self) -> np.ndarray:
        offsets = self.arrivals.places[self.members] - self.place
        return np.hypot(np.abs(offsets), self.arrivals.below_call_m[self.members])

    def message(self, exposure: Exposure) -> LocalizedCall | CallBearing:
        """Levels, band and duration are those at the nearest sensor that heard all of the call."""
        plane, table, ranges_m = self.arrivals.plane, self.arrivals.table[self.members], self.ranges_m
        sources = table["rms_db"] + plane.settings.calls.transmission_loss_db(ranges_m)
        whole = ~(table["partial"] > 0) & np.isfinite(sources)
        at = int(np.argmax(whole) if whole.any() else np.argmax(np.isfinite(sources)))
        nearest = table[at]
        noise = nearest["background_db"] if np.isnan(nearest["noise_db"]) else nearest["noise_db"]
        measures: dict[str, Any] = {
            "site": plane.site,
            "id": f"{plane.array.names[nearest['row']]}/{np.nan_to_num(nearest['low_hz']):g}",
            "received_level_db": _rounded(table["rms_db"][0]),
            "noise_level_db": _rounded(noise),
            **{name: _rounded(nearest[name]) for name in ("low_hz", "high_hz", "duration_s")},
        }
        if self.direction:
            north = np.angle(np.exp(1j * plane.array.north_rad[table["row"]]).sum())
            return CallBearing(
                time_ns=self.first_arrival_ns,
                bearing_deg=round(float(np.degrees(self.direction.radians - north) % 360), 2),
                bearing_error_deg=round(self.direction.error_deg, 2),
                **measures,
            )
        compared = sources[whole] if whole.sum() > 1 else sources[np.isfinite(sources)]
        travel_ns = round(ranges_m[at] / plane.settings.locator.sound_speed_m_s * 1e3) * 10**6
        nearest_first = np.argsort(np.abs(plane.places - self.place), kind="stable")
        call = LocalizedCall(
            time_ns=max(0, int(nearest["time_ns"]) - travel_ns),
            source_level_db=_rounded(sources[at]),
            csel_db=exposure.nearest((plane.array.names[r] for r in nearest_first), self.first_arrival_ns),
            uncertainty_m=round(min(self.uncertainty_m, 1e9), 1),
            discrepancy_db=_rounded(np.abs(compared - sources[at]).max()) if len(compared) > 1 else None,
            sensors=len(table),
            call_type=self.arrivals.call_types[self.members[0]] or None,
            **measures,
        )
        if plane.array.has_metres:
            call.x_m, call.y_m = round(self.place.real, 1), round(self.place.imag, 1)
        if plane.array.lat_lon is not None:
            call.lat, call.lon = (round(float(deg), 6) for deg in plane.array.degrees(np.array(self.place)))
        return call


def locate(arrivals: Arrivals, members: np.ndarray, undated: bool = False) -> Fix | None:
    """Locate a call by its bearings if it has two, or else by its arrival times at four or more sensors.

    At a site that has only three hydrophones, the result is a direction.
    """
    locator, least = arrivals.plane.settings.locator, 3 if arrivals.plane.is_triplet else 4
    directional = members[np.isfinite(arrivals.bearings[members])]
    if not (timed := len(directional) < 2):
        members = directional
        values, errors = arrivals.bearings[members], arrivals.bearing_errors[members]
    elif undated or len(members) < least:
        return None
    else:
        values, errors = _arrival_times(arrivals, members, locator.timing_error_s)
        members, values, errors = (own[np.isfinite(values)] for own in (members, values, errors))
        if len(members) < least:
            return None
        if arrivals.plane.is_triplet:
            return _direction(arrivals, members, values, errors)
    places, unit = arrivals.places[members], locator.sound_speed_m_s if timed else 1
    columns = places.real, places.imag, arrivals.below_call_m[members], values * unit, errors * unit
    rows, scores = np.column_stack(columns), np.empty(len(members))
    x, y, uncertainty = (solver.cross_times if timed else solver.cross_bearings)(rows, scores)
    ranges = np.abs(places - complex(x, y))
    if not np.isfinite(x):
        return None
    order = np.argsort(ranges, kind="stable")
    order = order[np.abs(scores[order]) < solver.ANDREWS_C * np.pi]
    if ranges[order[0]] > locator.max_range_m:
        return None
    residuals = (scores * errors)[order]
    residuals = residuals if timed else np.degrees(2 * np.arcsin((residuals / 2).clip(-1, 1)))
    return Fix(arrivals, members[order], complex(x, y), uncertainty, residuals, len(rows) - len(order), timed)


def _direction(arrivals: Arrivals, members: np.ndarray, times: np.ndarray, errors: np.ndarray) -> Fix | None:
    table, places, below_call_m = (
        v[members] for v in (arrivals.table, arrivals.places, arrivals.below_call_m)
    )
    # A faint, narrow call has a broad peak of correlation, which is what limits so small an array.
    blur_s = 0.2 * 10 ** (-table["snr_db"] / 20) / np.maximum(table["high_hz"] - table["low_hz"], 0.1)
    errors, settings = np.hypot(errors, np.nan_to_num(blur_s)), arrivals.plane.settings
    if not (found := triplet.direction(places, below_call_m, times, errors, table["rms_db"], settings)):
        return None
    order = np.argsort(np.hypot(np.abs(places - found.place), below_call_m), kind="stable")
    return Fix(arrivals, members[order], found.place, 0.0, np.zeros(3), 0, True, found)


def _arrival_times(arrivals: Arrivals, members: np.ndarray, error_s: float) -> tuple[np.ndarray, np.ndarray]:
    """Return arrival times in seconds and their standard errors, found by correlating the clips.

    A clip that matches no other gets NaN. If no two clips match, or there are too few clips, the middles of
    the detections are used.
    """
    times, partial = middles(arrivals.table[members]), arrivals.partial[members]
    errors = np.hypot(error_s, arrivals.durations[members] * np.where(partial, 0.3, 0.03))
    clips, matched = [arrivals.clips[member] for member in members] if arrivals.clips else [], 1
    if sum(map(bool, clips)) < min(4, len(members)):  # Imported detections have none.
        return times, errors
    for at in np.argsort(100 * partial - arrivals.table["snr_db"][members], kind="stable")[:_REFERENCES]:
        if matched <= len(clips) / 2 + 1 and (reference := clips[at]):
            exact = lags(reference, clips)
            if np.isfinite(exact).sum() > matched:
                times, errors, matched = exact, np.full(len(exact), error_s), np.isfinite(exact).sum()
    return times, errors


def _rounded(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 2)
