"""Settings for keeping and hearing recordings."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Positive, Section


class SoundSettings(Section, frozen=True):
    folder: str = ""
    """Where a live feed's sound is kept. Unset: beside a SQLite file, as ``hydrowatch.db-sound``, and for
    PostgreSQL under ``~/.local/state/hydrowatch``."""
    keep_days: Positive = 7
    """How long it is kept. One minute of each acute alert stays for good."""
    keep_gb: Annotated[float, Meta(ge=0, le=1e6)] = 2
    """The most space that those days may take. The oldest sound goes first, and 0 keeps none."""
    names: tuple[str, ...] = ()
    """Host names or addresses under which the page plays sound to other machines. Unset: to this one only."""
