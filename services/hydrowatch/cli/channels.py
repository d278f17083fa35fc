"""Finds the stored channels that a typed name stands for, and checks new names against them."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.incidents import SiteMember
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.stream import StreamHealth
from hydrowatch.core.names import matches

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader


def refuse_other_spellings(reader: "Reader", channels: Iterable[str]) -> None:
    """A slip in letter case would start a second series, without the history of the first."""

    known = reader.keys(WeeklyLevels)
    spellings = {name.casefold(): name for name in known}
    for name in sorted(set(channels) - set(known)):
        if (stored := spellings.setdefault(name.casefold(), name)) != name:
            raise InputError(
                f"{reader.database.name} has the channel {stored!r}, and {name!r} looks like it: "
                "spell them alike or, if they are two hydrophones, less alike"
            )


def channels_named(reader: "Reader", name: str) -> list[str]:
    """Return the stored channels that fit a name or pattern, or else the hydrophones of such sites."""
    known = {*reader.keys(WeeklyLevels), *(row.channel for row in reader.read(StreamHealth, skipped=False))}
    found = [channel for channel in known if matches(channel, [name])]
    return sorted(found or {one.channel for one in reader.read(SiteMember) if matches(one.site, [name])})
