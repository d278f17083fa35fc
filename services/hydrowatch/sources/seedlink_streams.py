"""Which stations and channels are wanted from a SeedLink server, and how to ask any server for them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from seedlink_client.streams import parse_streamlist

from hydrowatch.core.errors import InputError

_CODE = r"[A-Z0-9?*]"
_STATION = re.compile(r"[A-Z0-9?*-]+_[A-Z0-9?*-]+")
_SELECTORS = (
    re.compile(rf"(?:(?P<location>{_CODE}*)_)?(?P<channel>{_CODE}+_{_CODE}+_{_CODE}+)"),  # protocol 4
    re.compile(rf"(?P<location>--|{_CODE}{{1,2}})??(?P<channel>{_CODE}{{3}}|{_CODE}?\*{_CODE}?)"),
)


class _Selector(NamedTuple):
    negated: bool
    location: str
    channel: str

    def matches(self, location: str, channel: str) -> bool:
        located = fnmatchcase(location, self.location) or fnmatchcase(location.ljust(2), self.location)
        return located and fnmatchcase(channel, self.channel)


class Streams:
    """Servers read selectors differently, and one that rejects a selector sends every channel.

    So a server is asked only in the form that all of them know, and the exact choice is made here.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self._streams: list[tuple[str, list[_Selector]]] = []
        for stream in parse_streamlist(",".join(texts)) or parse_streamlist("*_*"):
            typed = stream.station_id.replace(".", "_")
            if not _STATION.fullmatch(typed.upper()):
                raise _refusal(stream.station_id)
            network, code = typed.split("_")
            selectors = [_selector(text.upper()) for text in stream.selectors]
            # Some stations have codes in small letters, and servers match the case.
            self._streams += [(f"{network.upper()}_{spelt}", selectors) for spelt in (code.upper(), code)]
        self.stations = list(dict.fromkeys(station for station, _ in self._streams))
        """The stations as ``NET_STA``, which may be patterns."""

    def wants_station(self, station: str) -> bool:
        return bool(self._of(station))

    def wants(self, channel: str) -> bool:
        network, station, location, code = f"...{channel}".split(".")[-4:]
        for selectors in self._of(f"{network}_{station}"):
            matching = [selector for selector in selectors if selector.matches(location, code)]
            chosen = matching or all(selector.negated for selector in selectors)
            if chosen and not any(selector.negated for selector in matching):
                return True
        return False

    def selectors(self, station: str) -> list[str]:
        """Return selectors that cover the wanted channels. An empty list asks for all of them."""
        wanted = [[s.channel for s in selectors if not s.negated] for selectors in self._of(station)]
        codes = {
            code.replace("*", "?" * (4 - len(code)), 1).replace("*", "?") for some in wanted for code in some
        }
        return sorted(codes) if all(wanted) and all(len(code) == 3 for code in codes) else []

    def _of(self, station: str) -> list[list[_Selector]]:
        return [selectors for pattern, selectors in self._streams if fnmatchcase(station.upper(), pattern)]


def is_pattern(station: str) -> bool:
    return "*" in station or "?" in station


def _selector(text: str) -> _Selector:
    """A type such as ``.D`` is left out, as only data records have samples."""
    codes = re.split("[.:]", text.removeprefix("!"))[0]
    for form in _SELECTORS:
        if found := form.fullmatch(codes):
            location = "*" if found["location"] is None else found["location"].strip("-")
            return _Selector(text.startswith("!"), location, found["channel"].replace("_", ""))
    raise _refusal(text)


def _refusal(text: str) -> InputError:
    return InputError(f"{text!r} is not a SeedLink stream: write IM_H11N1 or IM_H11*:EDH")
