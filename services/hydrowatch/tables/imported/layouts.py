"""Tables of other programs whose headings are bare numbers. Each is known by its first line."""

import logging
import re
from datetime import timedelta

from hydrowatch.core import times
from hydrowatch.core.errors import InputError

log = logging.getLogger(__name__)

_MANTA = re.compile(r"\d+[-/.]\w+[-/.]\d[^|]*(\|0(?=\|(?!1\|)))?(\|[\d.]+){3}")
"""A date, perhaps a 0 over the seconds of data, and frequencies."""
_YEAR_LAST = re.compile(r'(?m)^([" ]*)(\d\d?)[/.-](\d\d?)[/.-](\d{4})')
_EXCEL_IN_AMERICA = re.compile(r"([1-9]|1[0-2])/(?!\1/)([1-9]|1[0-2])/\d{4} \d:")
_PAMGUIDE = re.compile(r"[12][12][12][1-5]\|[\d.|]+$")
_PAMGUIDE_PREFIXES = {"1211": "PSD", "1213": "TOL"}
"""Its code's digits say: with dates, in water, calibrated, and which analysis."""
_MATLAB_DAY_OF_1970 = 719_529


def with_headings(text: str, file_name: str) -> str:
    """Rewrite MANTA's and PAMGuide's tables with headings that say what they hold. Others are left."""
    text = text.replace("-Inf", "NaN")  # This is MATLAB's and R's level of silence.
    first, _, body = text.lstrip().partition("\n")
    separator = max("\t;,", key=first.count)
    fields = [
        re.sub(r"\.0+$", "", cell.strip('" ')) for cell in first.rstrip(separator + " ").split(separator)
    ]
    if manta := _MANTA.match("|".join(fields)):
        names = ["effort_s"] * bool(manta[1]) + [f"HMD_{hz}" for hz in fields[1 + bool(manta[1]) :]]
        body = _dated_as_named(body, fields[0], file_name)
    elif _PAMGUIDE.match("|".join(fields)):
        if fields[0] not in _PAMGUIDE_PREFIXES:
            raise InputError(
                f"PAMGuide's code {fields[0]} is not that of dated, calibrated PSD or TOL in water"
            )
        names = [f"{_PAMGUIDE_PREFIXES[fields[0]]}_{hz}" for hz in fields[1:]]
        body = re.sub(r"(?m)^ *\d{6,10}(\.\d+)?\b", lambda number: _pamguide_time(float(number[0])), body)
    else:
        return text
    return separator.join(["time", *names]) + "\n" + body


def _dated_as_named(body: str, first_time: str, file_name: str) -> str:
    """Put the dates' year first, if the file's name or Excel's spelling settles a date such as 4/7/2020."""
    if not (date := _YEAR_LAST.match(first_time)):
        return body
    named = [
        order
        for month, day, order in ((date[2], date[3], r"\1\4/\2/\3"), (date[3], date[2], r"\1\4/\3/\2"))
        if re.search(rf"(?<!\d){date[4]}[-_.]?{month:0>2}[-_.]?{day:0>2}", file_name)
    ]
    if not named and _EXCEL_IN_AMERICA.match(first_time):
        log.warning("%s: %s is read with the month first, as Excel writes it", file_name, date[0])
        named = [r"\1\4/\2/\3"]
    return _YEAR_LAST.sub(named[0], body) if len(named) == 1 else body


def _pamguide_time(number: float) -> str:
    """MATLAB counts days from the year 0, and R counts seconds from 1970."""
    seconds = (number - _MATLAB_DAY_OF_1970) * 86_400 if number < 1e6 else number
    return (times.to_datetime(0) + timedelta(seconds=round(seconds, 2))).isoformat()
