"""An analyst's verdicts on detections."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from msgspec import Meta

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.base import Deletable, Name, Nanoseconds
from hydrowatch.core.messages.detections import Detection
from hydrowatch.core.times import HOUR, LATEST, SECOND

Judgement = Literal["true", "false", "withdrawn"]

_ID = re.compile(r"([^/\0]{1,200})/([^\0]{1,200})/([^/\0]{0,40})/(\d{8}T\d{6})\.(\d{3})Z/(\d{1,7})", re.ASCII)
_SECONDS = "%Y%m%dT%H%M%S"


def detection_id(site: str, sensor: str, call: Detection) -> str:
    """Name a call by its sensor, its type, and the middle of its time and of its band in hertz."""
    seconds, milliseconds = divmod(call.middle_ns // 10**6, 1000)
    time = f"{datetime.fromtimestamp(seconds, UTC):{_SECONDS}}.{milliseconds:03}Z"
    return f"{site}/{sensor}/{call.call_type}/{time}/{(call.low_hz + call.high_hz) / 2:.0f}"


class Verdict(Deletable, kw_only=True):
    """Whether a detection is a call of its type. It names a point in the spectrogram, and holds for the
    detection there, also if a later replay measures that a little differently. The latest verdict holds."""

    topic = "calls.verdicts"
    key_field = "site"
    table = "verdicts"
    identity = ("site", "sensor", "call_type", "time_ns", "frequency_hz", "import_id")
    time_field, page_ns = "time_ns", HOUR
    fact = ranked = True

    site: Name
    sensor: Name
    call_type: str
    time_ns: Nanoseconds
    frequency_hz: Annotated[int, Meta(ge=0, le=10**7)]
    verdict: Judgement
    """``withdrawn`` takes back the earlier verdicts on the detection."""
    sample_start_ns: Nanoseconds | None = None
    sample_end_ns: Nanoseconds | None = None
    """The period from whose detections this one was drawn at random. Null if it was picked."""
    import_id: str = ""

    @classmethod
    def of(cls, id: str, verdict: Judgement, sample: tuple[int, int] | None = None) -> Self:
        """Return a verdict on the detection with this id. ``sample`` is the period that it was drawn from."""
        try:
            site, sensor, call_type, seconds, milliseconds, hz = _ID.fullmatch(id).groups()  # type: ignore[union-attr]
            time_ns = int(datetime.strptime(seconds, _SECONDS).replace(tzinfo=UTC).timestamp()) * SECOND
            if not 0 <= time_ns < LATEST:
                raise ValueError
        except (AttributeError, ValueError):
            raise InputError(f"{id!r} is not a detection's id, as `export detections` gives them") from None
        start_ns, end_ns = map(int, sample) if sample else (None, None)
        return cls(
            site=site,
            sensor=sensor,
            call_type=call_type,
            time_ns=time_ns + int(milliseconds) * 10**6,
            frequency_hz=int(hz),
            verdict=verdict,
            sample_start_ns=start_ns,
            sample_end_ns=end_ns,
        )


class FalseShare(Deletable, kw_only=True):
    """The share of false ones among the detections of a stretch that were not judged, by a random sample."""

    topic = "calls.false"
    key_field = "site"
    table = "false_shares"
    identity = ("site", "sensor", "call_type", "start_ns")

    site: Name
    sensor: str
    """Empty for the share of false ones among the site's fixes."""
    call_type: str
    start_ns: Nanoseconds
    end_ns: Nanoseconds
    share: float
    draws: bytes
    """Values that the share may have, in 255ths. Those in the same place of other stretches go with them."""
