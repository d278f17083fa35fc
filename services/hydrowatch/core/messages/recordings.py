"""Which files were measured, and how. These rows lead from a stored minute back to its sound."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.messages.base import Deletable, Message, Name, Nanoseconds

MOST_SPANS = 1000


class RecordedFile(Deletable, kw_only=True):
    """One channel of one file, as it was when it was read. A file that was corrected keeps its old row."""

    topic = "recordings"
    table = "recordings"
    identity = ("channel", "id")
    fact = True

    channel: Name
    id: str = ""
    """It stays the same when the file grows, moves or is measured again at the same times."""
    url: str = ""
    """An absolute path, an object in a bucket, or a data centre's address, a space and the request."""
    size: int = 0
    stamp: str = ""
    """This changes whenever the file may have changed."""
    content: str = ""
    """A digest of the file's bytes."""
    start_ns: Nanoseconds
    """The time of its first sample, in UTC."""
    end_ns: Nanoseconds
    """The end of its last sample. It lags behind a watched file that is still growing."""
    spans: Annotated[list[tuple[Nanoseconds, Nanoseconds]], Meta(max_length=MOST_SPANS)] = []
    """The time that was measured: without gaps, a skipped start and time outside the deployment."""
    samples: int = 0
    sound: str = ""
    """A digest of the first samples, by which it is known under any time or name. Empty if they are flat."""
    rank: int = 0
    """The miniSEED quality code, from 1 for R to 4 for M, or the publication version."""
    read_ns: Nanoseconds = 0
    """When the reading began. Of several rows that hold a time, the one that was read last is right."""
    complete: bool = True
    """If not, the next replay reads it again."""
    flawed: bool = False
    """Some of it could not be decoded or calibrated, so it does not take the place of another recording."""
    problems: list[str] = []
    """The warnings that reading it gave."""
    method: str = ""
    """A digest of the settings, and of the recorder, that it was measured with."""
    track: int | None = None
    """Of an audio file, counted from 1. It is null for miniSEED."""
    calibration: str = ""
    """For audio, the name of its ``StatedCalibration``."""
    code: str = ""
    """For miniSEED, the channel's name within the file."""
    inventory: list[str] = []
    """For miniSEED, the paths and URLs of the inventory that it was measured with."""
    inventory_digest: str = ""
    responses_digest: str = ""
    """A digest of what that inventory says of its channel and time."""


class StatedCalibration(Deletable, kw_only=True):
    """The sensitivity that was stated for an audio recorder."""

    topic = "recordings.calibrations"
    table = "calibrations"
    identity = ("channel", "calibration")
    fact = True

    channel: Name
    calibration: Name
    """As in the minutes that were measured with it."""
    hz: list[float]
    """Ascending frequencies. A single one means a flat sensitivity."""
    db: list[float]
    """The sensitivity at each, in dB re full scale per µPa."""


class CorrectedResponses(Message, kw_only=True):
    """The responses that a live channel was measured through, and that the inventory has since replaced."""

    topic = "recordings.corrected"
    table = "corrected_responses"
    identity = ("channel",)

    channel: Name
    replaced: list[tuple[str, Nanoseconds, Nanoseconds]]
    """Each has the response's name in the minutes' ``calibration``, and the time for which another holds."""
