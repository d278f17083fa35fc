"""The messages by which facts are traced, taken back or pruned."""

from typing import Self

from msgspec.structs import replace

from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds
from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.times import HOUR, LATEST, WEEK


class Import(Deletable, kw_only=True):
    """One use of an ``import`` command. Every row that it brought has this ``id`` as its ``import_id``."""

    topic = "imports"
    key_field = "id"
    table = "imports"
    identity = ("id",)

    id: Name
    kind: Name
    """What was imported, such as ``weekly`` or ``levels``."""
    files: list[str]
    imported_ns: Nanoseconds


class Removal(Message, kw_only=True):
    """Asks the services to take back what they have measured of a channel's time.

    Input that was given before it goes, and input that is given after it stays.
    """

    topic = "removals"

    channel: Name
    start_ns: Nanoseconds = 0
    end_ns: Nanoseconds = LATEST
    """Not included. A minute goes if its start lies in the span."""
    keep_detections: bool = False


class SensorRemoval(Removal, kw_only=True):
    """A removal under the key of a sensor that uses the channel."""

    topic = "removals.sensors"
    key_field = "sensor"

    sensor: str
    """As ``site/sensor``."""


class RemovedMinutes(Message, kw_only=True):
    """The levels service has carried out a removal. The span's minutes of a lower revision are void."""

    topic = "levels.removed"
    table = "removals"
    identity = ("channel", "removed_ns", "start_ns")

    channel: Name
    removed_ns: Nanoseconds
    """When the removal was asked for, by the clock."""
    start_ns: Nanoseconds
    end_ns: Nanoseconds

    def voids(self, minute: MinuteLevels) -> bool:
        return minute.revision < self.revision and self.start_ns <= minute.time_ns < self.end_ns


class PrunedWeek(Deletable, kw_only=True):
    """A week whose minutes were pruned. Its percentiles stand as they were until those minutes are back."""

    topic = "levels.pruned"
    table = "pruned_weeks"
    identity = ("channel", "week_ns")
    time_field = "week_ns"
    fact = True

    channel: Name
    week_ns: Nanoseconds
    pruned_ns: Nanoseconds
    """When it was pruned, by the clock."""
    hour_minutes: list[int]
    """How many minutes each of the week's 168 hours had."""
    weeks: list[WeeklyLevels]
    """The measured percentiles of each band."""

    def without(self, start_ns: int, end_ns: int) -> Self | None:
        """A week cannot be cut, so it goes only if all of it lies in the span."""
        return self.withdrawn() if start_ns <= self.week_ns <= end_ns - WEEK else None

    def renamed(self, channel: str) -> Self:
        return replace(self, channel=channel, weeks=[week.renamed(channel) for week in self.weeks])

    def still_needed(self, removals: list[RemovedMinutes]) -> list[int]:
        """Return ``hour_minutes`` without the hours that a removal has touched since."""
        later = [removal for removal in removals if removal.removed_ns > self.pruned_ns]
        starts_ns = range(self.week_ns, self.week_ns + WEEK, HOUR)
        return [
            0 if any(r.start_ns < at_ns + HOUR and at_ns < r.end_ns for r in later) else count
            for at_ns, count in zip(starts_ns, self.hour_minutes, strict=True)
        ]
