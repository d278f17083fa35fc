"""These functions say in sentences what a study's slopes show. The command and the report share them."""

from collections.abc import Callable, Iterator
from math import expm1
from typing import Any, NamedTuple

import pandas as pd


class Conclusion(NamedTuple):
    answer: str
    evidence: str


class _Wording(NamedTuple):
    name: str
    subject: str
    rises: str
    falls: str
    either: str
    per_10_db: Callable[[float], str]


_QUANTITIES = (
    _Wording(
        "source_level",
        "Source level",
        "louder",
        "more softly",
        "how loud",
        lambda x: f"{10 * x:+z.1f} dB",
    ),
    _Wording(
        "log_density", "Call density", "more", "less", "how much", lambda x: f"{expm1(min(10 * x, 9)):+z,.0%}"
    ),
)


def findings(slopes: pd.DataFrame) -> Iterator[Conclusion]:
    """Answer whether the whales called louder or more in noise, and then under airguns."""
    for quantity in _QUANTITIES:
        # The best row is unmasked, free of airguns, and takes in the widest range.
        rows = slopes[slopes["quantity"] == quantity.name].sort_values(["unmasked", "range_m"])
        calm, exposed = (list(rows[rows["airguns"] == airguns].itertuples()) for airguns in (False, True))
        row: Any
        if not calm + exposed:
            yield Conclusion(
                f"It is unknown whether noise changed {quantity.either} the whales called.",
                "There are too few calls near the sensors, or too few hours of known noise.",
            )
        for row in (calm or exposed)[-1:]:
            yield _finding(quantity, "noise", row.finding, row.slope, row.slope_se, row.calls)
        for row in exposed[-1:]:
            yield _finding(
                quantity, "airgun exposure", row.csel_finding, row.csel_slope, row.csel_slope_se, row.calls
            )


def _finding(
    quantity: _Wording, cause: str, found: str, slope: float, error: float, calls: int
) -> Conclusion:
    unknown = f"It is unknown whether {cause} changed {quantity.either} the whales called."
    if not found:
        return Conclusion(unknown, f"The {cause} hardly varied.")
    change, low, high = (quantity.per_10_db(slope + errors * error) for errors in (0, -2, 2))
    size = f"{quantity.subject} changed by {change} for each 10 dB "
    size += f"(95% interval {low} to {high}; {calls:,} calls)."
    answer, caveat = {
        "rises": (f"The whales called {quantity.rises} as {cause} rose.", ""),
        "falls": (f"The whales called {quantity.falls} as {cause} rose.", ""),
        "none-found": (f"No sign was found that {cause} changed {quantity.either} the whales called.", ""),
        "may-be-masking": (unknown, " That is within the doubt of the correction for masking."),
        "masked": (unknown, " Masking could not be removed, and may explain all of that."),
    }[found]
    return Conclusion(answer, size + caveat)
