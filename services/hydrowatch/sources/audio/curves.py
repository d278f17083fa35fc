"""A recorder's sensitivity: a number, or a curve as its maker supplies it."""

import math
import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.core.names import visible
from hydrowatch.tables.columns import UNITS, Column, heading_key
from hydrowatch.waveform.stated import Curve

_LOWEST_DB, _HIGHEST_DB = -300, -20
_NETCDF = (b"CDF", b"\x89HDF")
_HIGHEST_KHZ = 500
"""A curve without headings that ends below this many could be in hertz or in kilohertz."""
_SENSITIVITIES = (
    "sens", "analog_sensitivity", "receive_sensitivity", "receiving_sensitivity", "hydrophone_sensitivity",
    "rvs", "rvr", "ocv", "ocrr", "ffvs", "magnitude", "response", "db",
)  # fmt: skip
_COLUMNS = [
    Column("frequency", required=False, aliases=("freq", "f", "hz"), unit="hz", low=0, high=1e7),
    Column("frequency_khz", required=False, aliases=("freq_khz", "f_khz", "khz"), low=0, high=1e4),
    Column("sensitivity", blanks=True, aliases=_SENSITIVITIES, unit="sensitivity", low=-400, high=400),
]
_OTHER_UNIT = re.compile(r"(?i)(/|per|re|1)[ _]?k?pa\b|[uµμ]bar|mv ?/")
_BARE_POINT = re.compile(r'\s*"?\d[\d.,eE+]*"?\s*?([,;\t ])\s*"?[-−]?\d[\d.,eE+]*"?[\s,;]*')


def read_curve(given: str, full_scale_v: float, folder: Path) -> Curve:
    """Take a number in dB re 1 V/µPa, or a table or NetCDF file with such numbers by frequency."""
    hz, db, origin = np.zeros(1), np.full(1, np.nan), "the sensitivity"
    number, unit = re.fullmatch(r"(?is)(.*?)((?:db.*)?)", visible(given)).groups()  # type: ignore[union-attr]
    with suppress(ValueError):
        if re.fullmatch(UNITS["sensitivity"], heading_key(unit or "dB")):
            db[0] = float(number.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    if math.isnan(db[0]):
        path = folder / given.replace("\\", "/")
        if not path.is_file():
            raise InputError(
                f"the sensitivity {given!r} is neither a number in dB re 1 V/µPa, as -168.8, nor a file"
            )
        (hz, db), origin = _read_points(path), f"{path}: the sensitivity"
    if len(wrong := db[(db < _LOWEST_DB) | (db > _HIGHEST_DB)]):
        hint = f". For full scale at {wrong[0]:g} dB re 1 µPa, as pbp takes it, write {-wrong[0]:g}"
        raise InputError(f"{origin} {wrong[0]:g} is not in dB re 1 V/µPa{hint * bool(100 < wrong[0] < 300)}")
    return Curve(tuple(hz.tolist()), tuple((db - 20 * math.log10(full_scale_v)).tolist()))


def _read_points(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open("rb") as stream:
        points = _netcdf_points(path) if stream.read(4).startswith(_NETCDF) else _table_points(path)
    hz, db = np.unique(points[np.isfinite(points).all(axis=1)], axis=0).T
    if len(twice := hz[1:][np.diff(hz) == 0]):
        raise InputError(f"{path}: it has two sensitivities for {twice[0]:g} Hz")
    if len(hz) < 2:
        raise InputError(
            f"{path}: a curve needs two frequencies or more. Give a flat sensitivity as a number"
        )
    return hz, db


def _table_points(path: Path) -> np.ndarray:
    from hydrowatch.tables.read import read_table

    bare = False

    def with_headings(text: str) -> str:
        """Head two columns of numbers with the unit above them, and drop the letter of G:-181.4."""
        nonlocal bare
        text = re.sub(r"(?<=[;,\t])[A-Z]:(?=-\d)", "", text)
        lines = text.split("\n")
        at = next((at for at, line in enumerate(lines[:100]) if _BARE_POINT.fullmatch(line)), None)
        above = "\n".join(lines[:at]).strip()
        last = above.rpartition("\n")[2]
        units = set(re.findall(r"(?<![a-z\d])(?<!\d )k?hz", last.lower()))
        unheaded = not re.search(r"(?i)khz|(^|\n)[^#\n]+[,;\t|].*\w.*$", above)
        if at is None or not (unheaded or len(units) == 1) or _OTHER_UNIT.search(above):
            return text
        first, text, bare = lines[at], "\n" * at + "\n".join(lines[at:]), not units
        separator = next((mark for mark in ";\t" if mark in first), "," if first.count(",") else "")
        text = text if separator else re.sub(r"(?<=\d) +(?=[-−\d])", "\t", text)
        return f"{min(units, default='hz')}{separator or chr(9)}sensitivity\n{text}"

    table = read_table(path, _COLUMNS, rewrite=with_headings)
    if not {"frequency", "frequency_khz"} & set(table):
        raise InputError(f"{path}: no column named frequency, in Hz or kHz")
    hz = table["frequency"] if "frequency" in table else 1000 * table["frequency_khz"]
    if bare and hz.max() < _HIGHEST_KHZ:
        raise InputError(
            f"{path}: its frequencies could be in Hz or kHz: add the line `Hz,sensitivity` above"
        )
    return np.column_stack([hz, table["sensitivity"]])


def _netcdf_points(path: Path) -> np.ndarray:
    from hydrowatch.tables.netcdf import open_netcdf

    with open_netcdf(path) as file:
        if not {"frequency", "sensitivity"} <= set(file.variables):
            raise InputError("it is not NetCDF with a sensitivity for each frequency")
        if (unit := file["frequency"].attrs.get("units", "Hz")).lower() not in ("hz", "hertz", "s-1"):
            raise InputError(f"its frequencies are in {unit}, and must be in Hz")
        return np.column_stack([file["frequency"], file["sensitivity"].squeeze()]).astype(float)
