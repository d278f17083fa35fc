"""The solver finds a position from bearings (Lenth 1981) or from arrival times.

Both are M-estimates with Andrews' wave, found by iteratively reweighted least squares. The wave gives
no weight at all to an outlier, so each search starts where most of the others agree.

A call's measurements are the rows of an array: east, north and height of the sensor in metres,
then the value and its standard error. Bearings are in radians clockwise from north, and an arrival
time is given as the metres that sound travels in it.
"""

import numpy as np
from numba import njit

ANDREWS_C = 1.5
"""A residual beyond π times this many standard errors counts for nothing."""
_LEAST_SQUARES_C = 1e4
"""This tuning constant is so large that the estimate is that of least squares."""
_X, _Y, _HEIGHT, _VALUE, _ERROR = range(5)
_STEPS = 60
_AMBIGUOUS_COST = 2.0
_SAME_PLACE_M = 100.0
"""Minima closer than this count as one, as searches stop a little apart right beside a sensor."""


@njit(cache=True, nogil=True)
def _row(row: np.ndarray, timed: bool, x: float, y: float, delay: float) -> tuple[float, float, float, float]:
    """Return a residual in standard errors, and the prediction's derivatives by x, y and the delay."""
    east, north, error = x - row[_X], y - row[_Y], row[_ERROR]
    if timed:
        distance = max(np.sqrt(east**2 + north**2 + row[_HEIGHT] ** 2), 1.0)
        residual = row[_VALUE] - distance - delay
        return residual / error, east / distance / error, north / distance / error, 1 / error
    square = max(east**2 + north**2, 1.0)
    angle = (row[_VALUE] - np.arctan2(east, north) + np.pi) % (2 * np.pi) - np.pi
    return 2 * np.sin(angle / 2) / error, north / square / error, -east / square / error, 0.0


@njit(cache=True, nogil=True)
def _cost(rows: np.ndarray, timed: bool, x: float, y: float, delay: float, c: float) -> float:
    total = 0.0
    for row in rows:
        total += 2 * (c * np.sin(min(abs(_row(row, timed, x, y, delay)[0]) / c, np.pi) / 2)) ** 2
    return total


@njit(cache=True, nogil=True)
def _step(
    rows: np.ndarray, timed: bool, x: float, y: float, delay: float, c: float
) -> tuple[float, float, float, float]:
    """Return the next change of x, y and delay, and the variance of the position."""
    xx = xy = yy = xd = yd = xr = yr = dr = 0.0
    dd = 1e-30
    for row in rows:
        residual, dx, dy, d = _row(row, timed, x, y, delay)
        weight = np.sinc(residual / c / np.pi) if abs(residual) < c * np.pi else 0.0
        xx, xy, yy = xx + weight * dx * dx, xy + weight * dx * dy, yy + weight * dy * dy
        xd, yd, dd = xd + weight * dx * d, yd + weight * dy * d, dd + weight * d * d
        xr, yr, dr = xr + weight * dx * residual, yr + weight * dy * residual, dr + weight * d * residual
    xx, xy, yy = xx - xd * xd / dd, xy - xd * yd / dd, yy - yd * yd / dd
    xr, yr = xr - xd * dr / dd, yr - yd * dr / dd
    determinant = xx * yy - xy * xy
    if not determinant > 1e-12 * (xx + yy) ** 2:
        return 0.0, 0.0, 0.0, np.inf
    east, north = (yy * xr - xy * yr) / determinant, (xx * yr - xy * xr) / determinant
    return east, north, (dr - xd * east - yd * north) / dd, (xx + yy) / determinant


@njit(cache=True, nogil=True)
def _descend(
    rows: np.ndarray, timed: bool, x: float, y: float, delay: float, c: float
) -> tuple[float, float, float, float]:
    """Return the nearest minimum and its cost."""
    cost = _cost(rows, timed, x, y, delay, c)
    for _ in range(_STEPS):
        east, north, later, _ = _step(rows, timed, x, y, delay, c)
        while abs(east) + abs(north) > 0.01:
            tried = _cost(rows, timed, x + east, y + north, delay + later, c)
            if tried < cost:
                x, y, delay, cost = x + east, y + north, delay + later, tried
                break
            east, north, later = east / 2, north / 2, later / 2
        else:
            break
    return x, y, delay, cost


@njit(cache=True, nogil=True)
def _result(
    rows: np.ndarray, timed: bool, x: float, y: float, delay: float, residuals: np.ndarray
) -> tuple[float, float, float]:
    used, squares = 0, 0.0
    for i in range(len(rows)):
        residuals[i] = _row(rows[i], timed, x, y, delay)[0]
        if abs(residuals[i]) < ANDREWS_C * np.pi:
            used, squares = used + 1, squares + residuals[i] ** 2
    variance = _step(rows, timed, x, y, delay, ANDREWS_C)[3]
    if used < (4 if timed else 2) or not np.isfinite(variance):
        return np.nan, np.nan, np.nan
    # The stated errors count as two observations of the scatter, beside the call's own residuals.
    return x, y, np.sqrt(variance * (2 + squares) / (2 + used - (3 if timed else 2)))


@njit(cache=True, nogil=True)
def cross_bearings(rows: np.ndarray, residuals: np.ndarray) -> tuple[float, float, float]:
    """Return east, north and the position's standard error, or NaNs, and fill ``residuals``."""
    best, start = np.inf, (np.nan, np.nan)
    for i in range(len(rows)):
        for j in range(i):
            a, b = rows[i], rows[j]
            east, north, sine = b[_X] - a[_X], b[_Y] - a[_Y], np.sin(a[_VALUE] - b[_VALUE])
            if abs(sine) < 1e-6:
                continue
            along_a = (east * np.cos(b[_VALUE]) - north * np.sin(b[_VALUE])) / sine
            along_b = (east * np.cos(a[_VALUE]) - north * np.sin(a[_VALUE])) / sine
            if along_a > 0 and along_b > 0:
                x, y = a[_X] + along_a * np.sin(a[_VALUE]), a[_Y] + along_a * np.cos(a[_VALUE])
                # Between crossings that fit equally well, the nearer is the likelier to be heard.
                cost = _cost(rows, False, x, y, 0.0, ANDREWS_C) + 1e-3 * np.log(along_a + along_b)
                if cost < best:
                    best, start = cost, (x, y)
    if not np.isfinite(best):
        return np.nan, np.nan, np.nan
    x, y, _, _ = _descend(rows, False, start[0], start[1], 0.0, ANDREWS_C)
    return _result(rows, False, x, y, 0.0, residuals)


@njit(cache=True, nogil=True)
def cross_times(rows: np.ndarray, residuals: np.ndarray) -> tuple[float, float, float]:
    """Return the same as ``cross_bearings``, from arrival times.

    There is no fix if a second place fits about as well, as the mirror image does for sensors on a line.
    """
    first = rows[np.argmin(rows[:, _VALUE])]
    size = np.sqrt(((rows[:, _X] - first[_X]) ** 2 + (rows[:, _Y] - first[_Y]) ** 2).max())
    minima = []
    for left_out in range(-1, len(rows) if len(rows) > 4 else 0):
        subset = rows[np.arange(len(rows)) != left_out]
        for turn in range(10):
            reach, angle = size * (0.2 if turn % 2 else 1.5), 0.3 + turn * np.pi / 5
            x, y = first[_X] + reach * np.sin(angle), first[_Y] + reach * np.cos(angle)
            delay = _row(subset[0], True, x, y, 0.0)[0] * subset[0, _ERROR]
            x, y, delay, _ = _descend(subset, True, x, y, delay, _LEAST_SQUARES_C)
            minima.append(_descend(rows, True, x, y, delay, ANDREWS_C))
        if left_out < 0 and min([minimum[3] for minimum in minima]) < ANDREWS_C**2:
            break
    x, y, delay, cost = minima[np.argmin(np.array([minimum[3] for minimum in minima]))]
    x, y, error = _result(rows, True, x, y, delay, residuals)
    for other_x, other_y, _, other_cost in minima:
        if other_cost < cost + _AMBIGUOUS_COST and np.hypot(other_x - x, other_y - y) > max(
            4 * error, _SAME_PLACE_M
        ):
            return np.nan, np.nan, np.nan
    return x, y, error
