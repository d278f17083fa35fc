"""Sound on the page: who may hear it, and which stretch an address asks for."""

import io
import time
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from math import inf
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

import flask
import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.results.reader import Reader
from hydrowatch.web.address import AddressError, argument, read_period, read_pixels, read_span_hz

if TYPE_CHECKING:
    from hydrowatch.waveform.sound import Sound

LONGEST_NS = 10 * MINUTE
SPEEDS = (1, 2, 5, 10, 20, 50)
_CACHED_S = 15
_AROUND_CYCLES = 400
"""A short call is shown with this many cycles on each side, so that a fin whale's next pulse is seen."""
_FORWARDING = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")
_ONE_AT_A_TIME = Lock()


class RestrictedError(InputError):
    """The request comes from somewhere that may not hear recordings."""


class Excerpt(NamedTuple):
    """The sound that a request asks for."""

    sound: "Sound"
    span_hz: tuple[float, float]
    speed: int
    call: tuple[int, int, float, float] | None
    """The start, end and band of the detection that it shows, if it shows one."""


class Listening:
    """Serves one database's sound. Each excerpt is cached briefly, as its picture and player both ask."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._read = lru_cache(maxsize=2)(self._read_anew)

    def excerpt(self, reader: Reader) -> Excerpt:
        self._check_access()
        channel, span_hz, call = channel_name(argument("channel")), read_span_hz(), None
        start_ns, end_ns, _ = read_period()
        if argument("call"):
            from hydrowatch.results.detections import find

            row = find(reader, argument("call"))
            first_ns, length_ns = row["time"].value, round(row["duration_s"] * SECOND)
            high_hz = row["high_hz"] or inf  # An imported call may have no band.
            call = first_ns, first_ns + length_ns, row["low_hz"], high_hz
            around_ns = min(max(length_ns, round(_AROUND_CYCLES * SECOND / high_hz)), MINUTE)
            start_ns, end_ns = first_ns - around_ns, first_ns + length_ns + around_ns
            channel, span_hz = row["channel"], (0.4 * row["low_hz"], 2 * high_hz)
        if end_ns - start_ns > LONGEST_NS:
            raise AddressError(
                f"The page plays {LONGEST_NS // MINUTE} minutes at most. `hydrowatch clip` gives more."
            )
        with _ONE_AT_A_TIME:  # a fast recording takes hundreds of megabytes
            sound = self._read(reader.between(), channel, start_ns, end_ns, time.monotonic() // _CACHED_S)
        span_hz = sound.within(span_hz)
        # Unless a speed is chosen, the top of the band reaches 1 kHz, so that small speakers play it.
        chosen = [speed for speed in SPEEDS if argument("speed") == str(speed)]
        enough = [speed for speed in SPEEDS if speed * span_hz[1] >= 1000]
        return Excerpt(sound, span_hz, (chosen or enough or SPEEDS[-1:])[0], call)

    def closeup(self, reader: Reader) -> dict[str, Any]:
        """Return the spectrogram, its caption and what the player needs, or a caption that says why not."""
        from hydrowatch.figures.closeup import closeup_chart

        try:
            sound, span_hz, speed, call = self.excerpt(reader)
        except InputError as error:
            return {"caption": str(error)[0].upper() + str(error)[1:].rstrip(".") + "."}
        doubt = [f"It is not calibrated ({sound.uncalibrated})."] * bool(sound.uncalibrated)
        usual = ["The player gives the frequencies that are shown. A higher speed raises the pitch."] * (
            not call
        )
        return {
            "chart": msgspec.Raw(closeup_chart(sound, span_hz, read_pixels(), call).json()),
            "caption": " ".join([*doubt, *sound.notes, *usual]),
            "player": {"speed": speed, "start_ms": sound.start_ns // 10**6},
        }

    def wav(self, reader: Reader) -> flask.Response:
        """Answer with the player's sound, or for ``measurable=1`` with the file that ``clip`` writes."""
        from hydrowatch.waveform.sound import write_audible, write_measurable

        excerpt, file = self.excerpt(reader), io.BytesIO()
        if argument("measurable"):
            write_measurable(excerpt.sound, file)
        else:
            write_audible(excerpt.sound, file, excerpt.span_hz, excerpt.speed)
        response = flask.Response(file.getvalue(), mimetype="audio/wav")
        response.make_conditional(flask.request, accept_ranges=True, complete_length=response.content_length)
        return response

    def _read_anew(self, reader: Reader, channel: str, start_ns: int, end_ns: int, _moment: float) -> "Sound":
        from hydrowatch.runtime.sound.finding import read_sound

        return read_sound(reader, self._settings, channel, start_ns, end_ns)

    def _check_access(self) -> None:
        name = urlsplit(f"//{flask.request.host}").hostname or ""
        if not (is_local() or name in map(str.lower, self._settings.sound.names)):
            raise RestrictedError(
                "Recordings can be restricted, so they are played only on the machine that serves this page. "
                f"To allow them here, add {name} to the setting sound.names."
            )


def is_local() -> bool:
    """Tell whether a request comes from this machine, under a loopback name and through no proxy."""
    request = flask.request
    name = urlsplit(f"//{request.host}").hostname or ""
    with suppress(ValueError):
        named = name == "localhost" or ip_address(name).is_loopback
        forwarded = any(header in request.headers for header in _FORWARDING)
        return named and not forwarded and ip_address(request.remote_addr or "").is_loopback
    return False
