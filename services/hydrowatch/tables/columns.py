"""What a caller expects of a table's columns."""

import math
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, SupportsInt

FORMULA_START = r"[=+\-@\t\r]"
"""A spreadsheet runs a cell that starts so. The writer puts an apostrophe first, and the reader drops it."""
MISSING = sorted(
    {
        case(word)
        for word in ("", "-", "NA", "N/A", "#N/A", "NaN", "NaT", "Null", "None")
        for case in (str, str.lower, str.upper)
    }
)
"""How a value is said to be absent."""

_PASCAL = r"1?(μ|u|micro)pa(scals?)?"
_DECIBELS = r"(db|decibels?)(rms)?"
UNITS = {
    "db": rf"{_DECIBELS}(ref?{_PASCAL}2?(rms)?((at)?1?m)?)?",
    "density": rf"{_DECIBELS}(ref?{_PASCAL}2?(per)?hz1?)?",
    "exposure": rf"{_DECIBELS}(ref?{_PASCAL}2s)?",
    "sensitivity": rf"{_DECIBELS}(v|fs)?(ref?(1?v(olts?)?(per)?)?{_PASCAL})?",
    "v": r"(v|volts?)(p|pk|peak)?",
    "m": r"m|meters?|metres?",
    "hz": r"hz|hertz",
    "s": r"s|secs?|seconds?",
    "deg": r"(decimal)?(deg|degrees?)?(n|north|e|east|t|true)?(wgs84)?",
    "time": r"utc|gmt|z|iso8601",
    "week": r"utc|monday",
}
"""How headings spell each unit, once ``heading_key`` has removed their punctuation."""
_UNIT_OF_ENDING = {"lat": "deg", "lon": "deg", "latitude": "deg", "longitude": "deg"}


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "text", "path", "time", "week"] = "number"
    """A path is text that keeps its exact characters, also invisible ones."""
    required: bool = True
    """An optional column may be absent, and its cells may be empty."""
    blanks: bool = False
    """Whether the cells of a required column may be empty."""
    aliases: tuple[str, ...] = ()
    """Other headings, in order of preference. Letter case, spaces and punctuation never matter."""
    low: float = -math.inf
    high: float = math.inf
    """A number's limits. They also settle whether 85,125 has a decimal comma."""
    unit: str = ""
    """A key of ``UNITS``, where the name does not end in it. A heading in another unit does not match."""

    @cached_property
    def headings(self) -> list[re.Pattern[str]]:
        """What the ``heading_key`` of this column's heading may be, in order of preference."""
        names = [self.name, *self.aliases]
        patterns = [re.escape(heading_key(name)) for name in names]
        for stem, spelling in map(self.stem_and_unit, names):
            patterns += [rf"{re.escape(heading_key(stem))}(in)?(?=.)({spelling})"] * bool(spelling)
        return [re.compile(pattern) for pattern in patterns]

    def stem_and_unit(self, name: str) -> tuple[str, str]:
        """One of its names without the unit, and how that unit is spelt, or "" if it has none."""
        stem, _, ending = name.rpartition("_")
        if not stem or ending not in UNITS or ending in ("time", "week", "density"):
            stem, ending = name, _UNIT_OF_ENDING.get(ending, self.kind)
        return stem, UNITS.get(self.unit or ending, "")


class CellError(Exception):
    """A cell cannot be used. ``read_table`` adds the file, the line and the value."""

    def __init__(self, column: Column, row: SupportsInt, cause: str) -> None:
        self.column, self.row, self.cause = column, int(row), cause


def heading_key(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())
