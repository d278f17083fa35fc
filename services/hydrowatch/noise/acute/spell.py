"""A spell is a stretch of time in which a pattern holds. If it lasts long enough, it is an alert."""

from hashlib import sha256
from typing import Any, ClassVar

from msgspec import Struct

from hydrowatch.core.messages.alerts import AcutePattern, Finding
from hydrowatch.core.times import DAY, HOUR, MINUTE, duration, iso, iso_date

_LONGEST_GAP_NS = 6 * HOUR
"""A spell goes on across this much time without evidence for or against it."""
_UPDATE_NS = 10 * MINUTE
LONGEST_NS = 14 * DAY
"""What differs from the usual for this long has become usual."""


class Spell(Struct, kw_only=True):
    """Subclasses repeat ``kw_only=True``, gather their own evidence, and call ``tell`` once it is enough."""

    pattern: ClassVar[AcutePattern]
    becomes_usual: ClassVar[bool] = True

    channel: str
    onset_ns: int
    last_ns: int = 0
    """The end of its latest evidence."""
    quiet_ns: int = 0
    """For how long the rows since then have lacked it."""
    raised_ns: int | None = None
    told: Finding | None = None
    """Its finding, which is renewed every ten minutes of data."""

    def describe(self) -> tuple[str, dict[str, Any]]:
        """Return a sentence without the times, and the fields of the finding that depend on the pattern."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        """Tells it from other spells of its pattern that begin with it."""
        return ""

    def goes_on(
        self, heard: bool | None, start_ns: int, end_ns: int, patience_ns: int, ended: list[Finding]
    ) -> bool:
        """Take the next row, and return False once the spell is over.

        ``heard`` says whether the row has the pattern, and is None if it cannot tell. The spell is over
        after ``patience_ns`` of rows without the pattern. Its last finding is then put in ``ended``.
        """
        self.quiet_ns = 0 if heard else self.quiet_ns + (end_ns - start_ns) * (heard is False)
        lasted = self.becomes_usual and self.last_ns - self.onset_ns >= LONGEST_NS
        if lasted or self.quiet_ns >= patience_ns or start_ns - self.last_ns > _LONGEST_GAP_NS:
            if self.raised_ns:
                ended.append(self._finding("accepted" if lasted else "cleared", start_ns))
            return False
        if heard:
            self.last_ns = end_ns
        return True

    def tell(self, at_once: bool = False) -> None:
        """Raise the alert as of the latest evidence, or renew its finding if that is due."""
        self.raised_ns = self.raised_ns or self.last_ns
        if at_once or not self.told or self.last_ns - self.told.updated_ns >= _UPDATE_NS:
            self.told = self._finding("updated" if self.told else "raised", max(self.last_ns, self.raised_ns))

    def _finding(self, status: Any, updated_ns: int) -> Finding:
        sentence, own = self.describe()
        onset, length = iso(self.onset_ns), duration(self.last_ns - self.onset_ns)
        digest = sha256(f"{self.channel} {self.name} {self.onset_ns}".encode()).hexdigest()[:8]
        is_open = status in ("raised", "updated")
        when = f"It began at {onset}." if is_open else f"It lasted {length} from {onset}."
        fields: dict[str, Any] = {"kind": "ocean", "direction": "high", "confirmed_ns": self.raised_ns} | own
        return Finding(
            id=f"{self.pattern}-{iso_date(self.onset_ns).replace('-', '')}-{digest}",
            channel=self.channel,
            pattern=self.pattern,
            status=status,
            onset_ns=self.onset_ns,
            raised_ns=self.raised_ns or 0,
            updated_ns=updated_ns,
            cleared_ns=None if is_open else self.last_ns,
            ending=None if is_open else "lasted" if status == "accepted" else "returned",
            summary=f"{sentence} {when}{' It now counts as usual.' * (status == 'accepted')}",
            **fields,
        )
