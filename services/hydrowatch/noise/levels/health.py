"""A channel's running health report, and the alerts on its feed."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import pairwise

from msgspec import structs

from hydrowatch.core.config import Settings
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import FEED_PATTERNS, Alert
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth, Unused
from hydrowatch.core.messages.stretches import MeasuredStretch, Run
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, LATEST, MINUTE, SECOND, iso
from hydrowatch.noise.levels.feed import AHEAD_NS, Diagnosis, Feed, judge

LETTERS_A_DAY = 20
"""A live channel gets this many dead letters a day. Further faults are only counted."""
_TRANSIT_NS = 10 * SECOND
_RECOVERIES = {
    "silence": "sends data again. It had been silent",
    "stuck": "sends new data again. It had sent nothing new",
    "clock": "no longer dates its data ahead, as it had",
    "late": "is on time again. It had been late",
    "unusable": "no longer sends mostly unusable minutes, as it had",
}


class Health:
    def __init__(self, channel: str, state: State, settings: Settings) -> None:
        self._state, self._settings = state, settings
        self._silence_ns = int(settings.levels.silence_s * SECOND)
        self.now = state.get("health", StreamHealth) or StreamHealth(channel=channel)
        self._feed = state.get("feed", Feed) or self._resume(Feed())
        self._alert = state.get("silence", Alert)
        self._letters = state.get("letters", tuple[int, int]) or (0, 0)
        """The day, and how many dead letters it has had."""
        self._reported_ns, self._unreported, self._waited_until_ns = 0, False, 0
        self.retired_ns = LATEST
        """From this time on the feed is not watched."""

    def recall(self, rows: Sequence[Message], now_ns: int) -> None:
        """Go on from the stored report and minutes, and from a stored alert that is still open."""
        self._feed.note_minutes([row for row in rows if isinstance(row, MinuteLevels)], now_ns)
        for row in rows:
            if isinstance(row, StreamHealth):
                self.now = row
                self._resume(self._feed)
            elif isinstance(row, Alert) and row.pattern in FEED_PATTERNS and row.cleared_ns is None:
                self._alert = row
                self._state.put("silence", row)

    def _resume(self, feed: Feed) -> Feed:
        """Make up for a feed's lost memory from the last report."""
        health = self.now
        if health.data_end_ns and health.received_ns:
            health.data_end_ns = min(health.data_end_ns, health.received_ns + AHEAD_NS)
        if health.latency_s is not None:
            feed.first_at_ns = feed.advanced_at_ns = health.received_ns
            feed.rhythm.pauses_ns = [int(health.rhythm_s * SECOND)] * 2 if health.rhythm_s else []
        if health.condition == "late" and health.received_ns:
            feed.late_at_ns = health.received_ns - self._silence_ns
        return feed

    def count(self, name: str, times_seen: int = 1) -> None:
        if times_seen:
            self.now.counts[name] = self.now.counts.get(name, 0) + times_seen
            self._unreported = True

    def arrived(self, began_ns: int, end_ns: int, now_ns: int, live: bool) -> None:
        """Note unbroken samples from ``began_ns`` to ``end_ns``."""
        health, feed, believable = self.now, self._feed, end_ns <= now_ns + AHEAD_NS
        newest_ns = health.data_end_ns or 0
        if not live:
            if health.latency_s is None:  # a backfill says nothing of the live feed
                health.received_ns = now_ns
                health.data_end_ns = max(newest_ns, end_ns) if believable else health.data_end_ns
            return
        if believable and (end_ns > newest_ns or health.latency_s is None):
            feed.rhythm.advance(
                max(began_ns, newest_ns), end_ns, feed.advanced_at_ns, now_ns, self._silence_ns
            )
            health.data_end_ns = newest_ns = max(end_ns, newest_ns)
            health.latency_s = (now_ns - newest_ns) // 1_000_000 / 1000
            is_late = now_ns - newest_ns > feed.lateness_ns(self._settings)
            feed.late_at_ns = (feed.late_at_ns or now_ns) if is_late else None
            feed.advanced_at_ns, feed.ahead_ns = now_ns, 0
        else:
            feed.dated_ns = end_ns
            if not believable:
                feed.ahead_ns, feed.ahead_by_ns = feed.ahead_ns + end_ns - began_ns, end_ns - now_ns
        self._heard(now_ns)

    def _heard(self, now_ns: int) -> None:
        self.now.received_ns, self.now.latency_s = now_ns, self.now.latency_s or 0.0
        self._feed.first_at_ns = self._feed.first_at_ns or now_ns

    def took(self, stretch: MeasuredStretch, before: list[Run], now_ns: int, live: bool) -> None:
        """Count a stretch's records and faults. ``before`` holds the run that came last, if one did."""
        for name, count in stretch.rejects.items():
            self.count(name, count)
        if stretch.runs or stretch.skipped:
            self.now.skipped = stretch.skipped and not self.now.counts.get("minutes")
        if not stretch.runs:
            if live and any(stretch.rejects.values()):
                self._feed.dated_ns = None
                self._heard(now_ns)
            return
        self.now.rate_hz, self.now.bands_left_out = stretch.rate_hz, stretch.bands_left_out
        self.count("records", stretch.records)
        for last, run in [] if stretch.skipped else pairwise([*before, *stretch.runs]):
            self.count("gaps", run.began_ns - last.end_ns > last.slack_ns)
            self.count("overlaps", run.began_ns - last.end_ns < -last.slack_ns)
        # Data from the future comes first, so that believable data beside it has the last word.
        for run in sorted(stretch.runs, key=lambda run: (run.end_ns <= now_ns + AHEAD_NS, run.end_ns)):
            self.arrived(run.began_ns, run.end_ns, now_ns, live)

    def measured(self, minutes: Sequence[MinuteLevels], new: int, now_ns: int) -> None:
        self.count("minutes", new)
        self._unreported |= bool(minutes)
        for minute in minutes:
            if minute.quality not in USABLE:
                self.count(minute.quality)
            if minute.flags:
                self.count("timing", "timing" in minute.flags)
                self.count("flat", "flat" in minute.flags)
        if not minutes:
            return
        self._feed.note_minutes(minutes, self.now.data_end_ns or now_ns)
        newest_ns = max(self._feed.finished(), default=None)
        for minute in minutes:
            if minute.time_ns == newest_ns:
                self.now.minute_ns, self.now.coverage, self.now.quality = (
                    newest_ns,
                    minute.coverage,
                    minute.quality,
                )

    def removed(self, start_ns: int, end_ns: int, minutes: int) -> None:
        """Stop reporting on the minutes of a span that were taken back."""
        health, self._unreported, self._reported_ns = self.now, True, 0
        health.counts["minutes"] = max(health.counts.get("minutes", 0) - minutes, 0)
        if start_ns <= (health.minute_ns or 0) < end_ns:
            health.minute_ns = health.coverage = health.quality = None
        if health.latency_s is None and start_ns < (health.data_end_ns or 0) <= end_ns:
            health.data_end_ns = None

    def end(self) -> list[Message]:
        """Forget the channel, and return the withdrawals of its report and of its open alert."""
        for name in ("health", "feed", "silence"):
            self._state.delete(name)
        return [row.withdrawn() for row in (self.now, self._alert) if row]

    def left_unused(self, unused: Unused | None) -> None:
        self._unreported |= unused != self.now.unused
        self.now.unused = unused

    @property
    def alerted(self) -> bool:
        return self._alert is not None

    def sample(self, letters: list[DeadLetter], now_ns: int) -> list[DeadLetter]:
        """Return those of a live feed's dead letters that the day still has room for."""
        if not letters:
            return []
        day, written = self._letters if self._letters[0] == now_ns // DAY else (now_ns // DAY, 0)
        kept = letters[: LETTERS_A_DAY - written]
        self._letters = day, written + len(kept)
        self._state.put("letters", self._letters)
        return kept

    def waited(self, now_ns: int) -> None:
        """Note that no input was waiting at this time."""
        self._waited_until_ns = now_ns

    def report(self, now_ns: int, live: bool, force: bool = False) -> list[Message]:
        """Return what has changed. A live channel reports every minute, which shows that it is watched."""
        health, alerts = self.now, []
        due = now_ns - self._reported_ns >= min(MINUTE, self._silence_ns // 3)
        if now_ns >= self.retired_ns and health.latency_s is not None:
            alerts = self._follow(
                Diagnosis("history", f"{health.channel} is retired.", self.retired_ns), now_ns
            )
            health.latency_s = health.condition = health.reason = health.valid_until_ns = None
            self._unreported, force = True, force or bool(alerts) or health.checked_ns is not None
            health.checked_ns = None
        elif live and health.latency_s is not None and not health.skipped:
            # A backlog, or a new worker's wait for its first tick, is no reason to end an alert.
            waited_until_ns = now_ns if self._alert else self._waited_until_ns
            found = judge(health, self._feed, self._settings, now_ns, waited_until_ns)
            alerts = self._follow(found, now_ns)
            changed = bool(alerts) or found.condition != health.condition
            force, self._unreported = force or changed, self._unreported or changed or due
            health.condition, health.reason = found.condition, found.reason
            health.rhythm_s = self._feed.rhythm.usual_ns // SECOND or None
            health.checked_ns = now_ns
            stall_ns = int(self._settings.http.stall_s * SECOND)
            health.valid_until_ns = now_ns + min(max(stall_ns, 2 * MINUTE), self._silence_ns + _TRANSIT_NS)
        if not self._unreported or not (force or due):
            return []
        self._reported_ns, self._unreported = now_ns, False
        return [structs.replace(health, counts=dict(health.counts)), *alerts]

    def _follow(self, found: Diagnosis, now_ns: int) -> list[Alert]:
        """Keep one alert open for as long as the channel is in one faulty condition."""
        alerts, name, before = [], self.now.channel, self._alert
        # The alerts of a feed of old data are dated by that data, like all its other results.
        is_history = (self.now.latency_s or 0) * SECOND >= self._settings.http.history_days * DAY
        if before and before.pattern != found.condition:
            cleared_ns = max(before.raised_ns, (self.now.data_end_ns or 0) if is_history else now_ns)
            summary = f"{name} {_RECOVERIES[before.pattern]} since {iso(before.onset_ns)}."
            if found.condition in FEED_PATTERNS or (is_history and before.pattern == "late"):
                summary = f"The fault has changed. {found.reason}"
            elif now_ns >= self.retired_ns:
                summary = found.reason
            ended = structs.replace(before, status="cleared", updated_ns=cleared_ns, cleared_ns=cleared_ns)
            alerts.append(structs.replace(ended, summary=summary))
            self._alert = None
            self._state.delete("silence")
        # A flipped bit in one record's codes makes a channel too.
        heard = sum(self.now.counts.get(kind, 0) for kind in ("records", "stray", "damaged"))
        if not self._alert and found.condition in FEED_PATTERNS and heard > 1:
            raised_ns = found.onset_ns + self._feed.patience_ns(self._settings) if is_history else now_ns
            self._alert = Alert(
                id=sha256(f"{name} {found.condition} {found.onset_ns} {now_ns}".encode()).hexdigest()[:12],
                channel=name,
                kind="instrument",
                pattern=found.condition,
                status="raised",
                onset_ns=min(found.onset_ns, raised_ns),
                raised_ns=raised_ns,
                updated_ns=raised_ns,
                summary=found.reason,
            )
            self._state.put("silence", self._alert)
            alerts.append(self._alert)
        return alerts

    def save(self) -> None:
        self._state.put("health", self.now)
        self._state.put("feed", self._feed)
