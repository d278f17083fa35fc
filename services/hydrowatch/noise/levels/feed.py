"""The one definition of a live channel's health: how its usable data advances against the clock.

The levels service stores the outcome in the channel's ``StreamHealth`` and raises its alerts from it.
``status``, the page, the metrics and Grafana only repeat it.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.messages.stream import Condition, StreamHealth
from hydrowatch.core.times import CLOCK_SLACK, DAY, MINUTE, SECOND, duration, iso
from hydrowatch.noise.levels.rhythm import Rhythm

AHEAD_NS = CLOCK_SLACK
"""Data that is dated later than its arrival by more than this says nothing of how far a channel has got."""
_RECENT_MINUTES, _FEWEST_MINUTES, _MINUTES_TO_RECOVER = 30, 3, 10


class Diagnosis(NamedTuple):
    condition: Condition
    reason: str
    onset_ns: int = 0


class Feed(Struct):
    """What is remembered of a channel's arrivals. Times that end in ``_at_ns`` are by the runner's clock."""

    rhythm: Rhythm = field(default_factory=Rhythm)
    advanced_at_ns: int | None = None
    """When the channel's newest believable sample arrived."""
    first_at_ns: int | None = None
    late_at_ns: int | None = None
    """Since when all new data has been late."""
    dated_ns: int | None = None
    """The date of the latest record that brought nothing new, if a working clock could have given it."""
    ahead_ns: int = 0
    """How much data has come from the future since the last believable new data."""
    ahead_by_ns: int = 0
    qualities: dict[int, str] = {}
    """Of the newest minutes, in time order."""
    unusable: bool = False

    def note_minutes(self, minutes: Iterable[MinuteLevels], until_ns: int) -> None:
        """Remember the newest minutes that begin before ``until_ns``."""
        known = self.qualities | {m.time_ns: m.quality for m in minutes if m.time_ns < until_ns}
        self.qualities = dict(sorted(known.items())[-_RECENT_MINUTES - 1 :])
        usable = [quality in USABLE for quality in self.finished().values()]
        if all(usable[-_MINUTES_TO_RECOVER:]):
            if self.unusable:  # The minutes of a fault that has ended must not count toward the next.
                self.qualities = dict(list(self.qualities.items())[-_MINUTES_TO_RECOVER - 1 :])
            self.unusable = False
        elif usable.count(False) > _RECENT_MINUTES / 2 or (
            len(usable) >= _FEWEST_MINUTES and not any(usable)
        ):
            self.unusable = True

    def finished(self) -> dict[int, str]:
        """Return the newest minutes but for the ragged ends of files and recordings, which are no fault."""
        known = self.qualities
        return {
            time_ns: quality
            for time_ns, quality in known.items()
            if quality != "low-coverage"
            or not any(known.get(time_ns + step) in USABLE for step in (-MINUTE, MINUTE))
        }

    def patience_ns(self, settings: Settings) -> int:
        """Return how long the channel may go without new data."""
        return int(settings.levels.silence_s * SECOND + 1.25 * self.rhythm.usual_ns)

    def lateness_ns(self, settings: Settings) -> int:
        """Return how old new data may be when it arrives."""
        return int(settings.levels.late_s * SECOND) + self.rhythm.usual_ns


def judge(
    health: StreamHealth, feed: Feed, settings: Settings, now_ns: int, waited_until_ns: int
) -> Diagnosis:
    """Say what state a channel with a live feed is in.

    ``waited_until_ns`` is the last time at which no input was waiting, as a backlog is no channel's fault.
    """
    name, end_ns, received_ns = health.channel, health.data_end_ns, health.received_ns or now_ns
    patience_ns, latency_ns = feed.patience_ns(settings), (health.latency_s or 0) * SECOND
    is_history = latency_ns >= settings.http.history_days * DAY
    moved_ns = received_ns if is_history else feed.advanced_at_ns or feed.first_at_ns or received_ns
    overdue, onset_ns = waited_until_ns - moved_ns >= patience_ns, end_ns or moved_ns
    still_sends = received_ns - moved_ns > patience_ns / 2

    if feed.ahead_ns >= AHEAD_NS and waited_until_ns - received_ns < patience_ns and not is_history:
        ahead = duration(feed.ahead_by_ns)
        return Diagnosis("clock", f"{name} dates its data {ahead} ahead of the true time.", onset_ns)
    if overdue and still_sends and feed.ahead_ns < AHEAD_NS:
        since = f"nothing newer than {iso(end_ns)}" if end_ns else "none that can be used"
        cause = (
            f"Its latest is dated {iso(feed.dated_ns)}: it repeats old data, or its clock has jumped."
            if feed.dated_ns
            else "They are damaged, or its clock has lost the date."
        )
        return Diagnosis("stuck", f"{name} sends records, but {since}. {cause}", onset_ns)
    if overdue:
        usual = feed.rhythm.usual_ns
        habit = f" It usually sends every {duration(usual)}." if usual else ""
        since_ns = received_ns if feed.ahead_ns >= AHEAD_NS else onset_ns
        return Diagnosis("silence", f"{name} has sent no data since {iso(since_ns)}.{habit}", since_ns)
    if is_history:
        return Diagnosis("history", f"{name} is fed with data that is {duration(latency_ns)} old.")
    if now_ns - moved_ns >= patience_ns:
        return Diagnosis("catching-up", f"{name} has no new data, but input is still waiting to be read.")
    return _judge_arriving(health, feed, settings, now_ns)


def _judge_arriving(health: StreamHealth, feed: Feed, settings: Settings, now_ns: int) -> Diagnosis:
    name, minutes = health.channel, feed.finished()
    faults = {time_ns: quality for time_ns, quality in minutes.items() if quality not in USABLE}
    delay, late_at_ns = duration((health.latency_s or 0) * SECOND), feed.late_at_ns
    if late_at_ns and (feed.advanced_at_ns or now_ns) - late_at_ns >= settings.levels.silence_s * SECOND:
        return Diagnosis("late", f"The data of {name} arrives {delay} late.", late_at_ns)
    # The faults within a backlog are over, and a backlog does not end one that is known.
    if late_at_ns and not (feed.unusable and health.condition == "unusable"):
        return Diagnosis("catching-up", f"The newest data of {name} was {delay} old when it arrived.")
    if feed.unusable and faults:
        ((cause, _),) = Counter(faults.values()).most_common(1)
        reason = f"{name} sends data, but {len(faults)} of its last {len(minutes)} minutes are unusable"
        return Diagnosis("unusable", f"{reason} ({health.problem or cause}).", min(faults))
    if not minutes:
        return Diagnosis("starting", f"{name} has not completed a minute yet.")
    if cause := faults.get(max(minutes), ""):
        return Diagnosis("doubtful", f"The newest minute of {name} is unusable ({health.problem or cause}).")
    return Diagnosis("ok", f"{name} sends usable data on time.")
