"""Numbers as people write them. The decimal mark is settled for a whole column, never cell by cell."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hydrowatch.tables.columns import CellError, Column, heading_key

_NUMBER_AND_UNIT = r"^(.*?\d\.?) *([^\d\s.,'\x{2019}eE].*|[eE]\pL*)$"


def parse_numbers(cells: dict[Column, pa.Array], separator: str) -> dict[Column, np.ndarray]:
    """Floats, with NaN for null cells. A column such as 1,234 follows the file's other columns."""
    plain = {column: _plain(text) for column, text in cells.items()}
    if separator != ";" and all(values is not None for values in plain.values()):
        return {column: _checked(column, cells[column], values) for column, values in plain.items()}

    readings = {column: _readings(column, text, plain[column]) for column, text in cells.items()}
    marks = {next(iter(found)) for found in readings.values() if len(found) == 1}
    numbers = {}
    for column, found in readings.items():
        if len(found) == 1:
            (numbers[column],) = found.values()
        elif len(marks) == 1:
            numbers[column] = found[next(iter(marks))]
        elif len(differ := np.flatnonzero(np.abs(found["."] - found[","]) > 0)):
            one, other = sorted(values[differ[0]] for values in found.values())
            cause = f"could be {one:g} or {other:g}: write it without a thousands mark, or with more decimals"
            raise CellError(column, differ[0], cause)
        else:
            numbers[column] = found["."]
    return numbers


def _plain(text: pa.Array) -> np.ndarray | None:
    try:
        return np.array(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _readings(column: Column, text: pa.Array, plain: np.ndarray | None) -> dict[str, np.ndarray]:
    """The column's values under each decimal mark that makes sense of all of its cells."""
    if plain is None:
        text = _tidy(column, text)
    readings = {".": _read(text, ".", ",") if plain is None else plain, ",": _read(text, ",", ".")}
    faults = {mark: _faults(column, text, values) for mark, values in readings.items()}
    if sound := {mark: readings[mark] for mark in readings if not len(faults[mark])}:
        return sound
    likelier = min(readings, key=lambda mark: len(faults[mark]))
    return {likelier: _checked(column, text, readings[likelier])}


def _tidy(column: Column, text: pa.Array) -> pa.Array:
    """Without the column's own unit, spaces between thousands, and typographic signs and digits."""
    if not pc.any(pc.match_substring_regex(text, r"[^\d.,+\-]")).as_py():
        return text
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[−–]", "-")
    units, own = (
        pc.replace_substring_regex(text, _NUMBER_AND_UNIT, r"\2"),
        column.stem_and_unit(column.name)[1],
    )
    keys = {unit: heading_key(unit.replace("°", "deg")) for unit in units.drop_null().unique().to_pylist()}
    known = pa.array([unit for unit, key in keys.items() if key and re.fullmatch(own, key)], pa.string())
    text = pc.if_else(pc.is_in(units, known), pc.replace_substring_regex(text, _NUMBER_AND_UNIT, r"\1"), text)
    grouped = pc.match_substring_regex(text, r"^[+-]?\d{1,3}([ '\x{2019}]\d{3})+([.,]\d*)?$")
    return pc.if_else(grouped, pc.replace_substring_regex(text, r"[ '\x{2019}]", ""), text)


def _read(text: pa.Array, decimal: str, thousands: str) -> np.ndarray:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)"
    form = rf"^[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?$"
    text = pc.if_else(pc.match_substring_regex(text, form), text, None)
    text = pc.replace_substring(pc.replace_substring(text, thousands, ""), decimal, ".")
    return np.array(text.cast(pa.float64()))


def _faults(column: Column, text: pa.Array, values: np.ndarray) -> np.ndarray:
    sound = np.isfinite(values) & (values >= column.low) & (values <= column.high)
    return np.flatnonzero(~sound & np.asarray(text.is_valid()))


def _checked(column: Column, text: pa.Array, values: np.ndarray | None) -> np.ndarray:
    assert values is not None
    for row in _faults(column, text, values)[:1]:
        if np.isfinite(values[row]):
            raise CellError(column, row, f"is outside {column.low:g} to {column.high:g}")
        raise CellError(column, row, "is not a number, or not written like the rest of its column")
    return values
