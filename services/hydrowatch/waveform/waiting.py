"""Tells a live service when the waveforms that it holds for want of a response can be tried again."""

from collections.abc import Callable, Iterable

from hydrowatch.waveform.responses import Responses


class ResponseWait:
    """Whenever the inventory changes, this lists the waiting stretches that now have a response."""

    def __init__(self, channels: list[str], length_ns: int, waiting: Callable[[], Iterable[int]]) -> None:
        """``waiting`` gives the start of each stretch that waits, and each is ``length_ns`` long."""
        self._channels, self._length_ns, self._waiting = channels, length_ns, waiting
        self._tried: Responses | None = None
        self._due: list[int] = []

    def due(self, responses: Responses, most: int) -> list[int]:
        """Return the starts of the next stretches to try."""
        if responses is not self._tried:
            self._tried = responses
            self._due = [
                start_ns
                for start_ns in sorted(self._waiting())
                if not all(
                    epoch.problem
                    for channel in self._channels
                    for epoch in responses.epochs(channel, start_ns, start_ns + self._length_ns)
                )
            ]
        due, self._due = self._due[:most], self._due[most:]
        return due
