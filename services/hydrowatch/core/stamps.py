"""The start time that a recorder writes into a file's name, and the zone that goes with it."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import PurePosixPath, PureWindowsPath
from urllib.parse import unquote

from dateutil import parser

from hydrowatch.core import times
from hydrowatch.core.errors import InputError
from hydrowatch.core.times import HOUR, MINUTE, SECOND

_SUFFIXES = (".wav", ".flac", ".rf64", ".w64", ".bwf")
_YEAR_FIRST = re.compile(
    r"(?<!\d)(?=((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(T|[-_.$ ]{0,2}|_T)"
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(\.\d{1,6}|\d{3}|_\d{6}(?=[+-])|)(?!\d))",
    re.IGNORECASE,
)
SOUNDTRAP = re.compile(r"(?<!\d)(\d{3,10})([._])(\d{12})(?!\d)")
_LOOKALIKES = str.maketrans("\u2010\u2011\u2013\u2014\u2212\uff0d\uff0b\ua789\u2236\uf022", "------+:::")
"""What typesetters and file systems put in place of a sign or a colon."""
_OFFSET = (
    r"(?P<sign>[+-])(?P<hours>0?\d|1[0-4])(?:(?P<mark>[:_.h-]?)(?P<minutes>00|30|45))?(?![^\W_]|[.,:]\d|.db)"
)
_OFFSET_NEXT = re.compile(
    rf"(?i)(?:\d\d)*(?:[._,]?\d{{2,9}})?(?P<lead>[-_. (\[]*?(?:utc|gmt)?[_ ]?){_OFFSET}"
)
_OFFSET_APART = re.compile(rf"(?i)(?:utc|gmt|(?=\+\d\d:?\d\d)|[_ ](?=-\d\d:?\d\d)){_OFFSET}")
_ZONE_LIKE = re.compile(
    r"""(?ix) (?<![a-z]) (?: (?: (?:[ECMPAHN]|AK|NZ|A[ECW])[SD]T | [CE]ES?T | (?:[BIJK]|SA)ST | MES?Z | MSK
        | (?:SG|HK|BR|CL|L)T | local(?:time)? | (?:p|m|plus|minus) _? (?:0\d|1[0-4]) (?:00|30|45) ) (?![^\W_])
        | (?:utc|gmt|tz) (?:[\W_]* (?:[+-]|p|m|plus|minus) _?)? [01]?\d (?:[.,:]?\d\d?)? (?!\d) )
    | (?:(?<!\d)|(?=\+\d\d)) \+ \d[\d.,:]*+ (?!.?db)
    | (?: (?<=_) -0\d | (?<=[^\W_]) -0[1-9]00 ) (?![^\W_])"""
)
"""After the time in a name, any of these may state a zone, though not in a way that can be relied on."""
_LEAST_ZONE_NS = 15 * MINUTE
"""A smaller clock offset is an error of the clock, and a larger one includes its zone."""
_FIELDS = {"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "b": "[A-Za-z]{3}", "z": r"Z|[+-]\d\d?(?:.?\d\d)??"}
_FIELDS |= dict.fromkeys("ymdHMS", r"\d\d")
_DOUBTFUL = {
    r"\d{6}(\D)\d{6}": "%y%m%d{}%H%M%S",
    r"\d{12}": "%y%m%d%H%M%S",
    r"(?:19|20)\d{6}(\D)\d{4}": "%Y%m%d{}%H%M",
    r"\d{8}(\D)\d{6}": "%d%m%Y{}%H%M%S",
    r"\d\d(\D)\d\d(\D)\d{4}(\D)\d\d(\D?)\d\d(\D?)\d\d": "%d{}%m{}%Y{}%H{}%M{}%S",
}
"""Spellings that can be read in several ways, each with the pattern for one of those."""


def is_audio(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def time_in_name(path: str) -> int | None:
    """Return the time in a file's name if it leaves no doubt. The path may be from Windows."""
    with suppress(InputError):
        return start_time_ns(PureWindowsPath(path).name)
    return None


def start_time_ns(url: str, pattern: str = "", clock_offset_s: float = 0, logged: str = "") -> int:
    """Return a file's start in UTC. A pattern with a ``/`` takes in the folders too.

    ``clock_offset_s`` is how far the user says that the clock is ahead of UTC. ``logged`` is the start in
    UTC as the recorder's log spells it, if there is one. A zone that two of these give counts once.
    """
    name = PurePosixPath(url).name
    text = unquote(url if "/" in pattern else name).translate(_LOOKALIKES)
    found = _by_pattern(text, pattern) if pattern else _by_custom(text)
    if pattern and not found:
        raise InputError(f"its name has no time that is spelled {pattern}")
    if len(found) != 1:
        cause = "holds several times" if found else "gives no start time that can be read in only one way"
        raise InputError(
            f"its name {cause}. Say how it is spelled, with --time-pattern or the recorders table's "
            f"time_pattern: for example '{_example(name)}'"
        )
    ((clock_ns, end),), offset_ns = found.items(), round(clock_offset_s * SECOND)
    has_zone = abs(offset_ns) >= _LEAST_ZONE_NS
    zone_ns = _logged_zone_ns(logged, clock_ns) if logged else _zone_ns(text, end, pattern, has_zone)
    if not has_zone:
        return clock_ns - zone_ns - offset_ns
    if min(abs(zone_ns), abs(zone_ns - offset_ns)) >= _LEAST_ZONE_NS:
        raise InputError(
            f"its {'log' if logged else 'name'} puts the clock {zone_ns / SECOND:g} s ahead of UTC, and the "
            f"clock offset {clock_offset_s:g} s. Leave the offset out, or give only the clock's error"
        )
    return clock_ns - offset_ns


def _zone_ns(text: str, end: int, pattern: str, zone_is_given: bool) -> int:
    """Return the UTC offset that a name states, whose time ends at ``end``, or 0 if it states none."""
    found, is_number = _OFFSET_NEXT.match(text, end), "-*" in pattern.rpartition("%")[2]
    if "%z" in pattern:
        found = re.compile(_OFFSET).match(text, next(pattern_regex(pattern).finditer(text)).start("z"))
    elif found and found["sign"] == "-" and not (found["lead"] or found["mark"] == ":"):
        is_iso = re.search(r"(?i)(t[\d:.-]{6,}|_\d\d_\d{6})$", text[: found.start("sign")])
        if is_number or not int(found["hours"]) or not (found["minutes"] or len(found["hours"]) == 2):
            found = None
        elif not (is_iso and found["minutes"]):
            if zone_is_given:
                return 0
            spelled = pattern or _example(text)
            raise InputError(
                f"{text[found.start('sign') : found.end()]} in its name could be a UTC offset or a running "
                f"number. Say which with --time-pattern: '{spelled}%z' or '{spelled}-*'"
            )
    if found := found or _OFFSET_APART.search(text):
        return int(found["sign"] + "1") * (int(found["hours"]) * HOUR + int(found["minutes"] or 0) * MINUTE)
    named = _ZONE_LIKE.search(text[end:])
    if named and not zone_is_given and not (is_number and named[0].startswith("-")):
        raise InputError(
            f"its name seems to have the zone {named[0]}. Say how far that is ahead of UTC, with "
            "--clock-offset or the recorders table's clock_offset_s, or take it out of the name"
        )
    return 0


def _logged_zone_ns(logged: str, clock_ns: int) -> int:
    """Older logs write the date as their computer did, so the order of day and month follows the name."""
    with suppress(ValueError, OverflowError):
        readings = (parser.parse(logged, dayfirst=first) for first in (False, True))
        zone_ns = min((clock_ns - times.from_datetime(reading) for reading in readings), key=abs)
        if abs(zone_ns) < 15 * HOUR:
            return zone_ns
    raise InputError(f"its log gives the start {logged!r}, which no zone reconciles with its name")


@lru_cache(maxsize=100)
def pattern_regex(pattern: str) -> re.Pattern[str]:
    """Check a pattern in the manner of ``strptime``, in which ``*`` stands for any text."""
    fields = re.findall("%(.?)", pattern)
    dated = {"Y", "y"} & {*fields} and ("j" in fields or ("d" in fields and {"m", "b"} & {*fields}))
    if not dated or "H" not in fields or len({*fields} & {*_FIELDS}) < len(fields) or pattern.count("*") > 3:
        raise InputError(
            f"the time pattern {pattern!r} must give the date and the hour, as %y%m%d_%H%M%S does, with each "
            f"of {' '.join('%' + field for field in _FIELDS)} at most once, and * at most three times"
        )
    parts = [
        f"(?P<{part[1]}>{_FIELDS[part[1]]})" if "%" in part else ".*?" if part == "*" else re.escape(part)
        for part in re.split(r"(%.|\*)", pattern)
    ]
    return re.compile(r"(?<!\d)" * pattern.startswith("%") + "".join(parts), re.IGNORECASE)


def _by_pattern(text: str, pattern: str) -> dict[int, int]:
    """Return each time by the recorder's clock that the pattern reads, with where it ends in the text."""
    fields = re.findall("%([^z])", pattern)
    layout = " ".join(f"%{field}" for field in fields)
    readings = {
        _read(" ".join(match.group(*fields)), layout): match.end(fields[-1])
        for match in pattern_regex(pattern).finditer(text)
    }
    return {time_ns: end for time_ns, end in readings.items() if time_ns is not None}


def _by_custom(name: str) -> dict[int, int]:
    """Read the spellings that leave no doubt: those with the year first and in full, and a SoundTrap's."""
    readings = {}
    for match in SOUNDTRAP.finditer(name):
        serial, separator, digits = match.groups()
        # After any short number, 200105120000 could as well be a minute of 2001.
        is_soundtrap = separator == "." or len(serial) >= 8 or "sanctsound" in name.lower()
        if is_soundtrap or not (digits.startswith("20") and _read(digits, "%Y%m%d%H%M")):
            readings[_read(digits, "%y%m%d%H%M%S")] = match.end()
    for match in _YEAR_FIRST.finditer(name):
        year, _, month, day, _, *clock, fraction = match.groups()
        text = f"{year}{month}{day}{''.join(clock)}.{fraction.lstrip('._') or 0}"
        readings[_read(text, "%Y%m%d%H%M%S.%f")] = match.end(9)
    return {time_ns: end for time_ns, end in readings.items() if time_ns is not None}


def _read(text: str, layout: str) -> int | None:
    with suppress(ValueError, OverflowError):
        return times.from_datetime(datetime.strptime(text, layout))  # noqa: DTZ007
    return None


def _example(name: str) -> str:
    if first := _YEAR_FIRST.search(name):
        dash, between, colon = first[2], first[5], name[first.end(6) : first.start(7)]
        spelled = f"%Y{dash}%m{dash}%d{between}%H{colon}%M{colon}%S"
        if count := len(_by_custom(name)):
            return f"{name[: first.start()]}{spelled}*." if count > 1 else spelled
    for spelling, pattern in _DOUBTFUL.items():
        if match := re.search(rf"(?<!\d){spelling}(?!\d)", name):
            return pattern.format(*match.groups())
    return "%Y%m%d_%H%M%S"
