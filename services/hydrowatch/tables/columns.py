"""What a caller expects of a table's columns."""

import math
import re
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
"""How a number or a time is said to be absent."""


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "text", "time"] = "number"
    required: bool = True
    """An optional column may be absent, and its cells may be empty."""
    blanks: bool = False
    """Whether the cells of a required column may be empty."""
    aliases: tuple[str, ...] = ()
    """Other headings, in order of preference. Letter case, spaces and punctuation never matter."""
    low: float = -math.inf
    high: float = math.inf
    """A number's limits. They also settle whether 85,125 has a decimal comma."""

    @cached_property
    def headings(self) -> list[str]:
        names = [heading_key(name) for name in (self.name, *self.aliases)]
        return names + [name + "utc" for name in names if self.kind == "time"]


class CellError(Exception):
    """A cell cannot be used. ``read_table`` adds the file, the line and the value."""

    def __init__(self, column: Column, row: SupportsInt, cause: str) -> None:
        self.column, self.row, self.cause = column, int(row), cause


def heading_key(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())
