"""Polygons of land, which are left out of a site's area."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely

from hydrowatch.core.errors import InputError
from hydrowatch.tables import read_table
from hydrowatch.whales.columns import POSITION, text
from hydrowatch.whales.distance.sensors import SensorArray


def read_land(path: Path, array: SensorArray) -> Callable[[np.ndarray], np.ndarray]:
    """Return a test of which places, given as x + iy in the array's frame, are on land."""
    is_geojson = path.suffix.lower() in (".geojson", ".json")
    shapes, in_metres = (_geojson(path), False) if is_geojson else _corners(path, array)
    if not in_metres and array.lat_lon is None:
        raise InputError(f"{path}: the land is in degrees, so the sensors need lat and lon")
    parts = shapely.get_parts(shapely.make_valid(shapely.get_parts(shapes)))
    land = shapely.union_all(parts[shapely.area(parts) > 0])
    if land.is_empty:
        raise InputError(f"{path}: there is no polygon that encloses an area")
    shapely.prepare(land)

    def on_land(place: np.ndarray) -> np.ndarray:
        if in_metres:
            return shapely.contains_xy(land, place.real, place.imag)
        lat, lon = array.degrees(place)
        return shapely.contains_xy(land, lon, lat) | shapely.contains_xy(land, lon + 360, lat)

    return on_land


def _geojson(path: Path) -> shapely.Geometry:
    try:
        shapes = shapely.from_geojson(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (shapely.errors.GEOSException, ValueError) as error:
        raise InputError(f"{path}: not GeoJSON: {str(error)[:200]}") from None
    if (np.abs(shapely.get_coordinates(shapes)) > [360, 90]).any():
        raise InputError(f"{path}: GeoJSON must hold longitude and latitude, in that order")
    return shapes


def _corners(path: Path, array: SensorArray) -> tuple[list[shapely.Polygon], bool]:
    """Read a table with a row for each corner. Return its polygons, and whether they are in metres."""
    table = read_table(path, (*POSITION, text("polygon")))
    in_metres = array.has_metres and {"x_m", "y_m"} <= set(table)
    columns = ["x_m", "y_m"] if in_metres else ["lon", "lat"]
    if not set(columns) <= set(table):
        raise InputError(f"{path}: the corners need x_m and y_m, or lat and lon, as the sensors have")
    if (blank := table[columns].isna().any(axis=1)).any():
        raise InputError(f"{path}, line {blank.idxmax()}: the corner has no position")
    polygons = []
    for _, rows in table.groupby(table.get("polygon", np.zeros(len(table)))):
        if len(rows) < 3:
            raise InputError(f"{path}, line {rows.index[0]}: a polygon needs three corners or more")
        x, y = rows[columns].to_numpy().T
        if not in_metres:  # a coast may cross the date line
            x = np.unwrap(x, period=360)
            x = x + 360 * (x.min() < -180)
        polygons.append(shapely.Polygon(np.column_stack([x, y])))
    return polygons, in_metres
