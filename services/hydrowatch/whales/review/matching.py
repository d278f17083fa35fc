"""Which detection a verdict is about."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from operator import attrgetter

from msgspec.structs import replace

from hydrowatch.core.messages.detections import Detection, Detections
from hydrowatch.core.messages.review import Verdict, detection_id
from hydrowatch.core.times import SECOND

LONGEST_CALL = 600 * SECOND
"""A verdict names the middle of a call, which lies at most half of this after the call's start."""
_SLACK, _SLACK_HZ = SECOND // 4, 1.0
_middle = attrgetter("middle_ns")


class CallIndex:
    """The calls of some blocks, by sensor, type and time."""

    def __init__(self, blocks: Iterable[Detections]) -> None:
        self._calls: dict[tuple[str, str, str], list[Detection]] = defaultdict(list)
        for block in blocks:
            for call in block.calls:
                self._calls[block.site, block.sensor, call.call_type].append(call)
        self._longest_reach_ns = {}
        for key, calls in self._calls.items():
            calls.sort(key=_middle)
            self._longest_reach_ns[key] = max(map(_reach_ns, calls))

    def find(self, verdict: Verdict) -> Detection | None:
        """Return the nearest call of the verdict's type whose time and band hold the verdict's point."""
        key = verdict.site, verdict.sensor, verdict.call_type
        at_ns, hz = verdict.time_ns, verdict.frequency_hz
        calls, reach_ns = self._calls.get(key, []), self._longest_reach_ns.get(key, 0)
        first = bisect_left(calls, at_ns - reach_ns, key=_middle)
        holding = [
            call
            for call in calls[first : bisect_right(calls, at_ns + reach_ns, key=_middle)]
            if abs(call.middle_ns - at_ns) <= _reach_ns(call)
            and call.low_hz - _SLACK_HZ <= hz <= call.high_hz + _SLACK_HZ
        ]
        return min(
            holding,
            key=lambda call: (abs(call.middle_ns - at_ns), abs(call.low_hz + call.high_hz - 2 * hz)),
            default=None,
        )


def judged(blocks: Iterable[Detections], verdicts: Iterable[Verdict]) -> dict[str, Verdict]:
    """Return the verdict that holds for each of these blocks' calls that has one, by the call's id."""
    ordered = sorted(verdicts, key=attrgetter("revision"))
    index, found = CallIndex(blocks if ordered else ()), dict[str, Verdict]()
    for verdict in ordered:
        if call := index.find(verdict):
            id = detection_id(verdict.site, verdict.sensor, call)
            drawn = found.get(id, verdict) if verdict.sample_start_ns is None else verdict
            # A call of a sample stays in it when it is judged again.
            found[id] = replace(drawn, verdict=verdict.verdict)
    return {id: verdict for id, verdict in found.items() if verdict.verdict != "withdrawn"}


def _reach_ns(call: Detection) -> int:
    return max(_SLACK, call.middle_ns - call.time_ns)
