"""An alert's id holds the week that raised it, which can move when history is judged again.

Operators' accepts, and the ids that version 0.1.0 announced, must outlive that.
"""

from collections.abc import Iterable, Mapping

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.times import WEEK, iso_date, week_ns
from hydrowatch.noise.forecaster.records import Episode


def inherited_id(episode: Episode, inherited: Iterable[Alert]) -> str | None:
    """Return the id of an earlier version's alert for the same change, if there is one."""
    onset_ns, raised_ns = week_ns(episode.onset), week_ns(episode.raised + 1)
    matches = (
        alert.id
        for alert in inherited
        if alert.direction == episode.direction
        and alert.pattern != "early-warning"
        and onset_ns < alert.raised_ns + WEEK
        and alert.onset_ns < raised_ns + WEEK
    )
    return min(matches, default=None)


def is_accepted(alert: Alert, accepts: Mapping[str, int]) -> bool:
    """Say whether an operator has accepted this change by now, under this id or another.

    The other id is of the same series and direction, and was raised and seen since this alert's onset.
    """
    ending, earliest = alert.id.partition("-")[2], iso_date(alert.onset_ns).replace("-", "")
    return any(
        as_of_ns <= alert.updated_ns
        and (
            other == alert.id or (other.endswith(ending) and other >= earliest and as_of_ns > alert.onset_ns)
        )
        for other, as_of_ns in accepts.items()
    )
