"""Notices when the inventory corrects a response through which a live channel has been measured."""

from hydrowatch.core import spans
from hydrowatch.core.messages import Message
from hydrowatch.core.messages.recordings import CorrectedResponses
from hydrowatch.core.state import State
from hydrowatch.core.times import LATEST
from hydrowatch.waveform.responses import Responses


def note_responses(channel: str, responses: Responses, state: State, now_ns: int) -> list[Message]:
    """Compare the responses now in force with all earlier ones, and report any that was replaced."""
    periods = [period for period in responses.periods(channel, 0, LATEST) if not period.epoch.problem]
    known = state.get("responses", dict[str, list[spans.Span]]) or {}
    replaced = [
        (name, start_ns, end_ns)
        for name, held in known.items()
        for start_ns, end_ns in spans.intersection(
            held, spans.union((start, min(end, now_ns)) for start, end, epoch in periods if epoch.id != name)
        )
    ]
    for start_ns, end_ns, epoch in periods:
        known[epoch.id] = spans.union([*known.get(epoch.id, []), (start_ns, end_ns)])
    state.put("responses", known)
    return [CorrectedResponses(channel=channel, replaced=replaced)] if replaced else []
