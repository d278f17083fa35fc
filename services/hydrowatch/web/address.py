"""What a view shows, as its address names it."""

from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

import flask

from hydrowatch.core.errors import InputError
from hydrowatch.core.names import band_edges, read_band
from hydrowatch.core.times import DAY, HOUR, LATEST, MINUTE, WEEK, iso, parse

SPANS = {
    "minute": MINUTE,
    "hour": HOUR,
    "day": DAY,
    "week": WEEK,
    "month": 31 * DAY,
    "year": 366 * DAY,
    "3 years": 157 * WEEK,
    "all": LATEST,
}
SUBJECTS = ("channel", "band", "site", "sensor", "call_type", "show")
"""The choices that say what a view shows, apart from its period and frequencies."""
_LAST_NS = parse("2200-01-01")


class AddressError(InputError):
    """The address holds a value that cannot be read."""


class ShownPeriod(NamedTuple):
    start_ns: int
    end_ns: int
    follows: str = ""
    """The span's name, if the view ends with the newest data and moves on with it."""

    @property
    def query(self) -> dict[str, str]:
        return {"from": _to_minute(self.start_ns), "until": _to_minute(self.end_ns)}

    def moved(self, lengths: int) -> "ShownPeriod":
        step_ns = lengths * (self.end_ns - self.start_ns)
        return ShownPeriod(max(self.start_ns + step_ns, 0), min(max(self.end_ns + step_ns, MINUTE), _LAST_NS))


def argument(name: str) -> str:
    """Return a choice from the address, or "". A band may be given as ``63``, for that decidecade."""
    text = flask.request.args.get(name, "").replace("\0", "")
    if name == "band":
        with suppress(InputError):
            return read_band(text).name
    return text


def here(tab: str | None = None, **changes: str | int | None) -> str:
    """Return this view's address with some choices changed. ``None`` drops a choice."""
    kept = {name: argument(name) or None for name in (*SUBJECTS, "hz", "span", "from", "until")}
    chosen: dict[str, Any] = (flask.request.view_args or {}) | kept | changes | ({"tab": tab} if tab else {})
    return flask.url_for(flask.request.endpoint or "", **chosen)


def shown_period(usual: str, stored: tuple[int, int]) -> ShownPeriod:
    """Return a view's period. After a typing mistake it is the usual one, and the form names the mistake."""
    try:
        return read_period(usual, stored)
    except AddressError as error:
        flask.g.mistake = str(error)
        return ShownPeriod(max(stored[0], stored[1] - SPANS[usual]), stored[1])


def read_period(usual: str = "all", stored: tuple[int, int] = (0, _LAST_NS)) -> ShownPeriod:
    """Return the period that the address names with ``from``, ``until`` and ``span``.

    What it leaves open comes from the ``usual`` span, and from the start and end of the ``stored`` data.
    """
    span = argument("span") or usual
    if span not in SPANS:
        raise AddressError(f"{span!r} is not a span: choose one of {', '.join(SPANS)}")
    try:
        start_ns, end_ns = (parse(text) if (text := argument(n).strip()) else None for n in ("from", "until"))
        read_span_hz()
    except InputError as error:
        raise AddressError(str(error)) from None
    follows = span if start_ns is None and end_ns is None else ""
    if end_ns is None:
        fixed_length = argument("span") or span == "minute"
        end_ns = start_ns + SPANS[span] if start_ns is not None and fixed_length else stored[1]
    end_ns = min(-(-end_ns // MINUTE) * MINUTE, _LAST_NS)
    if start_ns is None:
        start_ns = end_ns - SPANS[span]
        start_ns = max(start_ns, stored[0]) if stored[0] < end_ns else start_ns
    if max(start_ns, 0) >= end_ns:
        raise AddressError("The period must end after it starts, and lie between 1970 and 2200.")
    return ShownPeriod(max(start_ns, 0) // MINUTE * MINUTE, end_ns, follows)


def read_span_hz() -> tuple[float, float]:
    """Return the frequencies that are shown, which the address gives as ``hz=10-40``."""
    return band_edges(argument("hz")) if argument("hz") else (0, inf)


def read_pixels() -> int:
    """Return how wide a plot is on the viewer's screen, and so how many columns an image may have."""
    return min(max(flask.request.args.get("pixels", 750, int), 100), 2000)


def _to_minute(time_ns: int) -> str:
    return iso(time_ns).removesuffix(":00Z") + "Z"
