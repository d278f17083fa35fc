"""The start time that a recorder writes into a file's name."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import PurePosixPath, PureWindowsPath

from hydrowatch.core import times
from hydrowatch.core.errors import InputError

_SUFFIXES = (".wav", ".flac", ".rf64", ".w64", ".bwf")
_YEAR_FIRST = re.compile(
    r"(?<!\d)(?=((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(T|[-_.$ ]{0,2}|_T)"
    r"(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)(\.\d{1,6}|\d{3}|)(?!\d)([+-](?:0\d|1[0-4]):?(?:00|30|45)(?!\d))?)",
    re.IGNORECASE,
)
_SOUNDTRAP = re.compile(r"(?<!\d)\d{3,10}([._])(\d{12})(?!\d)")
_FIELDS = {"Y": r"\d{4}", "j": r"\d{3}", "f": r"\d{1,6}", "b": "[A-Za-z]{3}", "z": r"(?:Z|[+-]\d\d:?\d\d)"}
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
    found = _by_custom(PureWindowsPath(path).name)
    return found.pop() if len(found) == 1 else None


def start_time_ns(url: str, pattern: str = "") -> int:
    """Read the time by the recorder's clock. A pattern with a ``/`` takes in the folders too."""
    name = PurePosixPath(url).name
    found = _by_pattern(url if "/" in pattern else name, pattern) if pattern else _by_custom(name)
    if len(found) == 1:
        return found.pop()
    if pattern and not found:
        raise InputError(f"its name has no time that is spelled {pattern}")
    cause = "holds several times" if found else "gives no start time that can be read in only one way"
    raise InputError(
        f"its name {cause}. Say how it is spelled, with --time-pattern or the recorders table's "
        f"time_pattern: for example '{_example(name)}'"
    )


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
        f"({_FIELDS[part[1]]})" if part.startswith("%") else ".*?" if part == "*" else re.escape(part)
        for part in re.split(r"(%.|\*)", pattern)
    ]
    return re.compile(r"(?<!\d)" * pattern.startswith("%") + "".join(parts), re.IGNORECASE)


def _by_pattern(text: str, pattern: str) -> set[int]:
    layout = " ".join(re.findall("%.", pattern))
    readings = (_read(" ".join(match.groups()), layout) for match in pattern_regex(pattern).finditer(text))
    return {time_ns for time_ns in readings if time_ns is not None}


def _by_custom(name: str) -> set[int]:
    """Read the spellings that leave no doubt: those with the year first and in full, and a SoundTrap's."""
    readings = [
        _read(digits, "%y%m%d%H%M%S")
        for separator, digits in _SOUNDTRAP.findall(name)
        if separator == "." or not (digits.startswith(("19", "20")) and _read(digits, "%Y%m%d%H%M"))
    ]
    for year, _, month, day, between, *clock, fraction, zone in _YEAR_FIRST.findall(name):
        if zone.startswith("-") and between.upper() != "T":  # a running number
            zone = ""
        text = f"{year}{month}{day}{''.join(clock)}.{fraction.lstrip('.') or 0}{zone or 'Z'}"
        readings.append(_read(text, "%Y%m%d%H%M%S.%f%z"))
    return {time_ns for time_ns in readings if time_ns is not None}


def _read(text: str, layout: str) -> int | None:
    with suppress(ValueError, OverflowError):
        return times.from_datetime(datetime.strptime(text, layout))  # noqa: DTZ007
    return None


def _example(name: str) -> str:
    if first := _YEAR_FIRST.search(name):
        dash, between, colon = first[2], first[5], name[first.end(6) : first.start(7)]
        if len(_by_custom(name)) > 1:
            return f"{name[: first.start()]}%Y{dash}%m{dash}%d{between}%H{colon}%M{colon}%S*."
    for spelling, pattern in _DOUBTFUL.items():
        if match := re.search(rf"(?<!\d){spelling}(?!\d)", name):
            return pattern.format(*match.groups())
    return "%Y%m%d_%H%M%S"
