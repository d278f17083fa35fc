"""``replay`` and ``status`` both say which series are not judged, and why."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hydrowatch.cli.output import counted, say

if TYPE_CHECKING:
    from hydrowatch.results.fleet import Channel

_MOST_NAMES = 3


def say_not_judged(channels: Iterable["Channel"]) -> None:
    """Give each reason once, with the channels and bands for which it holds."""
    from hydrowatch.results.verdicts import why_not_judged

    found: dict[str, dict[str, list[str]]] = {}
    for channel in channels:
        for band in channel.bands:
            if verdict := why_not_judged(channel, band):
                reason = verdict.reason.replace(f"{band} Hz has", "It has")
                found.setdefault(reason, {}).setdefault(channel.name, []).append(band)
    for reason, bands in found.items():
        names = [f"{name} at {', '.join(bands[name])} Hz" for name in list(bands)[:_MOST_NAMES]]
        more = f"; and {counted(len(bands) - _MOST_NAMES, 'more channel')}" * (len(bands) > _MOST_NAMES)
        say(f"Not judged: {'; '.join(names)}{more}. {reason}")
