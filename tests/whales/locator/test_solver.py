"""Positions against plain geometry and against a general-purpose optimiser."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pyproj import Geod, Proj
from scipy.optimize import minimize

from hydrowatch.simulate.array import strip
from hydrowatch.whales.distance.sensors import SensorArray
from hydrowatch.whales.locator.solver import cross_bearings, cross_times

SIGMA = np.radians(2)


def solve(solver, places, values, error, height=0.0):
    rows = np.column_stack(np.broadcast_arrays(places.real, places.imag, height, values, error))
    x, y, uncertainty = solver(rows, np.empty(len(rows)))
    return complex(x, y), uncertainty


def bearings(places, source):
    return np.arctan2((source - places).real, (source - places).imag)


def test_the_fix_minimises_lenths_criterion():
    rng, places = np.random.default_rng(0), strip()
    for _ in range(10):
        source = complex(*rng.uniform(-8000, 20_000, 2))
        measured = bearings(places, source) + rng.normal(0, SIGMA, 7)

        def criterion(xy, measured=measured):
            t = np.sqrt(2 * (1 - np.cos(measured - bearings(places, complex(*xy))))) / SIGMA
            return np.sum(1 - np.cos(np.minimum(t / 1.5, np.pi)))

        best = minimize(criterion, [source.real, source.imag], method="Nelder-Mead").x
        assert solve(cross_bearings, places, measured, SIGMA)[0] == pytest.approx(complex(*best), abs=2)


@given(st.integers(0, 4), st.floats(25, 335), st.floats(8000, 15_000), st.floats(0, 14_000))
def test_one_wild_bearing_in_five_does_not_move_a_fix(sensor, off_deg, x, y):
    measured = bearings(strip(5), complex(x, y))
    measured[sensor] += np.radians(off_deg)
    assert solve(cross_bearings, strip(5), measured, SIGMA)[0] == pytest.approx(complex(x, y), abs=1)


def test_bearings_that_never_meet_give_no_fix():
    for degrees in ([0, 0], [-10, 10], [30, 150]):
        assert np.isnan(solve(cross_bearings, np.array([0, 5000 + 0j]), np.radians(degrees), SIGMA)[0])


def test_uncertainty_is_the_rms_error_of_the_position():
    rng, places, source = np.random.default_rng(1), strip(), 12_000 + 8000j
    for solver, exact, error in (
        (cross_bearings, bearings(places, source), SIGMA),
        (cross_times, np.abs(source - places), 50.0),
    ):
        found, stated = np.transpose(
            [solve(solver, places, rng.normal(exact, error), error) for _ in range(400)]
        )
        assert np.mean(stated.real**2) ** 0.5 == pytest.approx(
            np.mean(np.abs(found - source) ** 2) ** 0.5, rel=0.12
        )


@given(st.floats(-15_000, 20_000), st.floats(-10_000, 30_000), st.integers(0, 6), st.floats(0, 3000))
@example(0.0, 2.0, 1, 0.0)
def test_arrival_times_locate_in_deep_water_despite_a_wild_one(x, y, sensor, depth):
    metres = np.hypot(np.abs(complex(x, y) - strip()), depth) + 12_345
    metres[sensor] += 2500
    assert solve(cross_times, strip(), metres, 5.0, depth)[0] == pytest.approx(complex(x, y), abs=5)


def test_hydrophones_on_a_line_cannot_tell_the_side():
    places = np.arange(5) * 3000 + 0j
    assert np.isnan(solve(cross_times, places, np.abs(5000 + 4000j - places), 20.0)[0])


def test_true_north_is_found_in_a_turned_grid():
    lat, lon = np.array([70.25, 70.28, 70.44]), np.array([-143.32, -143.15, -143.32])
    utm = Proj(proj="utm", zone=7, ellps="WGS84")
    array = SensorArray(list("ABC"), np.column_stack(utm(lon, lat)), np.column_stack([lat, lon]))
    assert np.degrees(array.north_rad) == pytest.approx(
        -utm.get_factors(lon, lat).meridian_convergence, abs=0.01
    )
    far_lon, far_lat, _ = Geod(ellps="WGS84").fwd(lon[0], lat[0], 60, 30_000)
    assert array.degrees(np.array(complex(*utm(far_lon, far_lat)))) == pytest.approx(
        (far_lat, far_lon), abs=2e-4
    )
