"""Learns how often a channel delivers new data: as a stream, or as a file an hour or a day."""

from msgspec import Struct

from hydrowatch.core.times import DAY, MINUTE, WEEK

_PAUSES_KEPT = 8
_SHORTEST_FILE_NS = 10 * MINUTE


class Rhythm(Struct):
    """A delivery is the data that comes between two pauses. Times are by the runner's clock.

    A pause must have happened twice to be taken for the channel's habit, so an outage teaches nothing.
    """

    pauses_ns: list[int] = []
    """The lengths of the latest pauses."""
    guess_ns: int = 0
    """A channel that has never streamed is expected back after as long as its last delivery lasts."""
    streams: bool = False
    """It has sent data at the pace of the clock, so a large delivery is a backlog and not a file."""
    delivery: tuple[int, int] = (0, 0)
    """When the present delivery began to arrive, and the time of its first sample."""
    lap: tuple[int, int] = (0, 0)
    """When the pace was last taken, and where the data ended then."""

    @property
    def usual_ns(self) -> int:
        """The time from one delivery to the next, or 0 for a stream."""
        habit_ns = min(sorted(self.pauses_ns)[-2], WEEK) if len(self.pauses_ns) > 1 else 0
        return max(habit_ns, self.guess_ns)

    def advance(self, began_ns: int, end_ns: int, last_ns: int | None, now_ns: int, silence_ns: int) -> None:
        """Note new data from ``began_ns`` to ``end_ns``. The new data before it arrived at ``last_ns``."""
        shortest_pause_ns = silence_ns // 3
        if last_ns is None or now_ns - last_ns > shortest_pause_ns:
            if last_ns is not None:
                self.pauses_ns = [*self.pauses_ns, now_ns - last_ns][-_PAUSES_KEPT:]
            self.delivery, self.lap = (now_ns, began_ns), (now_ns, began_ns)
        elif (lap_ns := now_ns - self.lap[0]) > shortest_pause_ns:
            self.streams |= end_ns - self.lap[1] < 2 * lap_ns
            self.lap, self.guess_ns = (now_ns, end_ns), 0
            if now_ns - self.delivery[0] > 3 * max(self.usual_ns, silence_ns):
                self.pauses_ns = []
        # An operator who allows less silence than the shortest file lasts has said that all feeds stream.
        if not self.streams and silence_ns >= _SHORTEST_FILE_NS:
            span_ns = min(end_ns - self.delivery[1], DAY)
            is_fresh_file = span_ns >= _SHORTEST_FILE_NS and now_ns - end_ns < 2 * span_ns
            self.guess_ns = span_ns if is_fresh_file else 0
