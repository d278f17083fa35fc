"""Checks the channel names that a command is about to store against those already stored."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hydrowatch.core.errors import InputError

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader


def refuse_other_spellings(reader: "Reader", channels: Iterable[str]) -> None:
    """A slip in letter case would start a second series, without the history of the first."""
    from hydrowatch.core.messages.levels import WeeklyLevels

    known = reader.keys(WeeklyLevels)
    spellings = {name.casefold(): name for name in known}
    for name in sorted(set(channels) - set(known)):
        if (stored := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"{reader.database.name} has the channel {stored!r}, and {name!r} looks like it: "
                "spell them alike or, if they are two hydrophones, less alike"
            )
