import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from scipy.spatial import KDTree
from scipy.stats import qmc

from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.simulate.calls import zigzag
from hydrowatch.whales.distance.availability import Availability
from hydrowatch.whales.distance.sensors import SensorArray
from hydrowatch.whales.distance.survey import Survey

LAYOUTS = {
    "irregular": np.random.default_rng(3).uniform(0, 20_000, (9, 2)),
    "collinear": np.outer([0, 1, 2.5, 9], [3000, 1700]),
    "square grid": 4000.0 * np.argwhere(np.ones((3, 3))),
    "two in one place": np.array([(0, 0), (0, 0), (5000, 0)], float),
}


def random_ranges(points, reach, count=2**19):
    """Ranges from quasi-random places to their two nearest sensors, and the area that each stands for."""
    low, high = points.min(0) - reach, points.max(0) + reach
    places = qmc.scale(qmc.Sobol(2, rng=0).random(count), low, high)
    return KDTree(points).query(places, 2)[0], np.prod(high - low) / count


@pytest.mark.parametrize(
    ("count", "forms"), [(3, [(6, 0), (6, 12), (5, 6)]), (7, [(14, 0), (14, 44), (9, 14)])]
)
def test_perimeter_equals_the_closed_forms(count, forms):
    spacing, r = 7000, np.linspace(1, 60_000, 3000)
    turns, angles = np.array(forms)[np.searchsorted([spacing / 2, spacing / 3**0.5], r)].T
    expected = r * (turns * np.pi - angles * np.arccos(np.minimum(spacing / (2 * r), 1)))
    assert Availability(zigzag(count)[["x_m", "y_m"]]).perimeter(r) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("points", LAYOUTS.values(), ids=LAYOUTS)
def test_ring_areas_equal_a_monte_carlo_estimate(points):
    edges, layout = np.linspace(0, 12_000, 13), Availability(points)
    ranges, each = random_ranges(points, edges[-1])
    expected = np.diff(layout.area(edges)) / each
    assert np.histogram(ranges[:, 0], edges)[0] == pytest.approx(expected, rel=0.01)

    cells = Survey(SensorArray(range(len(points)), points), CallsSettings(max_range_m=12_000)).cells
    second = cells.ranges_m(np.unique(points @ [1, 1j], return_counts=True)[1])[1]
    assert cells.area_km2.sum() == pytest.approx(layout.area(12_000) / 1e6, rel=0.005)
    assert np.average(second, weights=cells.area_km2) == pytest.approx(
        ranges[ranges[:, 0] <= 12_000, 1].mean(), rel=0.01
    )


@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=9), st.floats(0, 7))
def test_area_is_the_integral_of_the_perimeter_however_the_array_is_turned(lattice, angle):
    """Lattice points are often collinear or on one circle, and turning them adds rounding errors."""
    turned = np.array(lattice) @ [1, 1j] * np.exp(1j * angle) + 5e3
    layout, r = Availability(np.column_stack([turned.real, turned.imag])), np.linspace(0, 6, 3001)
    assert layout.area(r) == pytest.approx(Availability(lattice).area(r), rel=1e-8)
    assert layout.area(6) == pytest.approx(np.trapezoid(layout.perimeter(r), r), rel=1e-4)


@pytest.mark.parametrize(("lat", "lon"), [(70.3, -143.2), (-20, 179.99), (88.5, 10)])
def test_ranges_from_degrees_are_geodesic(lat, lon):
    earth, bearings = Geod(ellps="WGS84"), np.arange(0.0, 360, 30)
    lons, lats, _ = earth.fwd([lon] * 12, [lat] * 12, bearings, [30_000] * 12)
    east = earth.fwd(lon, lat, 90, 7000)
    array = SensorArray(["A", "B"], lat_lon=[(lat, lon), (east[1], east[0])])
    expected = np.minimum(30_000, earth.inv(lons, lats, [east[0]] * 12, [east[1]] * 12)[2])
    found = Survey(array, CallsSettings()).measure({"time_ns": np.zeros(12), "lat": lats, "lon": lons})
    assert found.range_m == pytest.approx(expected, abs=1)


def test_range_goes_to_the_nearest_sensor_that_works():
    array = SensorArray(["A", "B"], [(0, 0), (7000, 0)], start_ns=[0, 0], end_ns=[10, 20])
    calls = {"time_ns": [20, 9, 10], "x_m": [1000] * 3, "y_m": [0] * 3}
    found = Survey(array, CallsSettings(min_sensors=1)).measure(calls)
    assert found.range_m == pytest.approx([np.nan, 1000, 6000], nan_ok=True)


def test_calls_in_degrees_meet_sensors_on_a_turned_map_grid():
    in_degrees = SensorArray(["A", "B"], lat_lon=[(70.3, -143.2), (70.35, -143.1)])
    grid = (in_degrees.xy @ [1, 1j]) * np.exp(0.05j) + 4e5 + 7.8e6j
    both = SensorArray(["A", "B"], np.column_stack([grid.real, grid.imag]), in_degrees.lat_lon)
    calls = {"time_ns": [0, 0], "lat": [70.35, 70.1], "lon": [-143.1, -143.5]}
    assert both.positions(calls)[0] == pytest.approx(grid[1], abs=0.01)
    assert np.array(both.degrees(both.positions(calls))) == pytest.approx(
        np.array([calls["lat"], calls["lon"]])
    )
