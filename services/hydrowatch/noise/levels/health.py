"""A channel's running health report, and the alert when it falls silent."""

from collections.abc import Sequence
from hashlib import sha256
from itertools import pairwise

from msgspec import structs

from hydrowatch.core import times
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.messages.stream import StreamHealth
from hydrowatch.core.messages.stretches import MeasuredStretch, Run
from hydrowatch.core.service import State

_REPORT_EVERY_NS = 60 * times.SECOND


class Health:
    def __init__(self, channel: str, state: State) -> None:
        self._state = state
        self.now = state.get("health", StreamHealth) or StreamHealth(channel=channel)
        self._silence = state.get("silence", Alert)
        self._reported_ns, self._unreported = 0, False

    def restore(self, row: Message) -> None:
        """Go on from the stored report, and from a stored alert that is still open."""
        if isinstance(row, StreamHealth):
            self.now = row
        elif isinstance(row, Alert) and row.pattern == "silence" and row.cleared_ns is None:
            self._silence = row
            self._state.put("silence", row)

    def count(self, name: str, times_seen: int = 1) -> None:
        if times_seen:
            self.now.counts[name] = self.now.counts.get(name, 0) + times_seen
            self._unreported = True

    def arrived(self, records: int, end_ns: int, now_ns: int, live: bool) -> list[Message]:
        self.count("records", records)
        if not live and self.now.latency_s is not None:  # a backfill says nothing of the live feed
            return []
        self.now.received_ns = now_ns
        self.now.data_end_ns = newest_ns = max(end_ns, self.now.data_end_ns or 0)
        if live:
            self.now.latency_s = (now_ns - newest_ns) // 1_000_000 / 1000
        if not self._silence:
            return []
        alert, self._silence = self._silence, None
        self._state.delete("silence")
        cleared_ns = max(end_ns, alert.raised_ns)
        summary = f"{alert.channel} sends data again, after falling silent at {times.iso(alert.onset_ns)}."
        return [
            structs.replace(
                alert, status="cleared", updated_ns=cleared_ns, cleared_ns=cleared_ns, summary=summary
            )
        ]

    def took(self, stretch: MeasuredStretch, before: list[Run], now_ns: int, live: bool) -> list[Message]:
        """Count a stretch's records and faults. ``before`` holds the run that came last, if one did."""
        for name, count in stretch.rejects.items():
            self.count(name, count)
        if not stretch.runs:
            return []
        self.now.rate_hz, self.now.bands_left_out = stretch.rate_hz, stretch.bands_left_out
        self.now.skipped = stretch.skipped and not self.now.counts.get("minutes")
        for last, run in [] if stretch.skipped else pairwise([*before, *stretch.runs]):
            self.count("gaps", run.began_ns - last.end_ns > last.slack_ns)
            self.count("overlaps", run.began_ns - last.end_ns < -last.slack_ns)
        return self.arrived(stretch.records, max(run.end_ns for run in stretch.runs), now_ns, live)

    def measured(self, minutes: Sequence[MinuteLevels], new: int) -> None:
        self.count("minutes", new)
        self._unreported |= bool(minutes)
        for minute in minutes:
            if minute.quality not in USABLE:
                self.count(minute.quality)
            if minute.flags:
                self.count("timing", "timing" in minute.flags)
                self.count("flat", "flat" in minute.flags)
        if minutes:
            self.now.coverage, self.now.quality = minutes[-1].coverage, minutes[-1].quality

    def report(self, now_ns: int, force: bool = False) -> list[Message]:
        """Return the report if it has news, at most once a minute unless it is forced."""
        if not self._unreported or (not force and now_ns - self._reported_ns < _REPORT_EVERY_NS):
            return []
        self._reported_ns, self._unreported = now_ns, False
        return [structs.replace(self.now, counts=dict(self.now.counts))]

    def check_silence(self, now_ns: int, limit_ns: int) -> list[Message]:
        health, end_ns = self.now, self.now.data_end_ns
        if self._silence or health.skipped or health.latency_s is None or end_ns is None:
            return []
        if health.counts.get("records", 0) < 2:  # a flipped bit in one record's codes makes a channel too
            return []
        if now_ns - (health.received_ns or now_ns) < limit_ns:
            return []
        self._silence = Alert(
            id=sha256(f"{health.channel} silence {end_ns}".encode()).hexdigest()[:12],
            channel=health.channel,
            kind="instrument",
            pattern="silence",
            status="raised",
            onset_ns=end_ns,
            raised_ns=end_ns + limit_ns,
            updated_ns=end_ns + limit_ns,
            summary=f"{health.channel} has sent no data since {times.iso(end_ns)}.",
        )
        self._state.put("silence", self._silence)
        return [self._silence]

    def save(self) -> None:
        self._state.put("health", self.now)
