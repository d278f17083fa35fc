"""Holds what a command is about to store against what earlier ones have stored."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from hydrowatch.cli.output import counted, say
from hydrowatch.core.errors import InputError
from hydrowatch.core.times import MINUTE, iso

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


def warn_of_undeployed(reader: "Reader", undeployed: Mapping[str, Sequence[tuple[int, int]]]) -> None:
    """Name the minutes that still count although their deployment's dates now leave them out."""
    from hydrowatch.core.messages.incidents import Event
    from hydrowatch.core.messages.levels import USABLE, MinuteLevels
    from hydrowatch.noise.percentiles.coverage import left_out

    for channel, spans in undeployed.items():
        logged = left_out(reader.read(Event, channel=channel))
        for start_ns, end_ns in spans:
            whole = reader.between(start_ns, end_ns - MINUTE + 1)
            counting = [
                at
                for (at,) in whole.rows(MinuteLevels, ["time_ns"], channel=channel, quality=USABLE)
                if not any(first < at + MINUTE and at < last for first, last in logged)
            ]
            if counting:
                dates = ["--from", iso(counting[0]), "--to", iso(counting[-1] + MINUTE)]
                command = shlex.join(["hydrowatch", "events", "add", channel, "exclude", *dates])
                say(
                    f"warning: {channel} has {counted(len(counting), 'minute')} from an earlier replay "
                    f"outside its deployments' dates. To leave that time out, run `{command}` with your --db",
                    err=True,
                )
