"""Recorders write the time at which a sound file starts into its name."""

import re
from contextlib import suppress
from datetime import datetime
from pathlib import PureWindowsPath

from hydrowatch.core import times

_FOUR_DIGIT_YEAR = (
    r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)[-_.T ]?(\d\d)[-_.:h]?(\d\d)[-_.:m]?(\d\d)"
    r"(?:\.(\d{3}|\d{6}))?(?!\d)"
)
_TWO_DIGIT_YEAR = r"(?<=[-_.])(\d\d)(\d\d)(\d\d)[-_]?(\d\d)(\d\d)(\d\d)()(?!\d)"


def time_in_name(path: str) -> int | None:
    """Return the time in a file's name, read as UTC, or None if it has none.

    The forms are those of ``MARS-20150910T000000Z``, ``NRS11_20200101_123456``, ``2020-01-01_12-34-56.250``
    and SoundTrap's ``67416073.210610033655``. The path may be from Windows.
    """
    name = PureWindowsPath(path).name
    for form, century in ((_FOUR_DIGIT_YEAR, 0), (_TWO_DIGIT_YEAR, 2000)):
        # A serial number can look like the start of a date, so the last match counts.
        for match in reversed(list(re.finditer(f"(?={form})", name))):
            year, month, day, hour, minute, second = map(int, match.groups()[:6])
            with suppress(ValueError):
                start = datetime(century + year, month, day, hour, minute, second)  # noqa: DTZ001
                return times.from_datetime(start) + int((match[7] or "").ljust(9, "0"))
    return None
