"""The global attributes that a user adds to a NetCDF file, and those that say where it was recorded."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import Position

Attributes = dict[str, Any]

_NAME = re.compile(r"[A-Za-z][\w.-]{0,200}")
_MOST_BYTES = 2**20


def read_attributes(given: Iterable[str]) -> Attributes:
    """Take each text as ``NAME=VALUE``, or as a YAML or JSON file of names and values, such as pbp's."""
    attributes: Attributes = {}
    for text in given:
        name, equals, value = text.partition("=")
        pairs = {name.strip(): value} if equals and not Path(text).is_file() else _read_file(Path(text))
        for name, value in pairs.items():
            if not _NAME.fullmatch(name) or not isinstance(value, str):
                raise InputError(
                    f"{text}: {name!r} must be a plain name, with one text or number as its value"
                )
            is_number = re.fullmatch(r"geospatial_\w+_(min|max)", name) and re.fullmatch(
                r"-?\d+\.?\d*", value
            )
            attributes[name] = float(value) if is_number else value.replace("\0", "")
    return attributes


def _read_file(path: Path) -> Attributes:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path}: a file of attributes may hold 1 MiB at most")
        # This loader leaves all values as they are written, so that version 1.10 does not become 1.1.
        pairs = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give a file, or NAME=VALUE") from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: it is not YAML or JSON: {' '.join(str(error).split())}") from None
    if not isinstance(pairs, dict):
        raise InputError(f"{path}: it must have a line such as `license: CC-BY-4.0` for each attribute")
    return pairs


def geospatial(positions: Iterable[Position]) -> Attributes:
    """Return ACDD's attributes, in which a point has its latitude first."""
    positions = list(positions)
    points = sorted({(position.latitude, position.longitude) for position in positions})
    if not points:
        return {}
    texts = [f"({latitude!r} {longitude!r})" for latitude, longitude in points]
    attributes: Attributes = {
        "geospatial_bounds": f"POINT {texts[0]}" if len(texts) == 1 else f"MULTIPOINT ({', '.join(texts)})",
        "geospatial_bounds_crs": "EPSG:4326",
    }
    axes = dict(zip(("lat", "lon"), zip(*points, strict=True), strict=True))
    if depths_m := tuple(position.depth_m for position in positions if position.depth_m is not None):
        axes["vertical"] = depths_m
        attributes |= {"geospatial_vertical_units": "m", "geospatial_vertical_positive": "down"}
    for axis, values in axes.items():
        attributes |= {f"geospatial_{axis}_min": min(values), f"geospatial_{axis}_max": max(values)}
    return attributes
