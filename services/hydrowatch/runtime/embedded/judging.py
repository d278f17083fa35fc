"""The settings by which a database's stored weeks were last judged."""

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.state import Changes
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import StoredState

OWNER = "settings"
_SECTIONS = ("percentiles", "forecaster", "sites")
_SLOT = ("judging", "sections")


def saved(settings: Settings) -> Changes:
    """Return what to save under ``OWNER`` when results are stored under these settings."""
    return {_SLOT: msgspec.json.encode({name: getattr(settings, name) for name in _SECTIONS})}


def as_last_judged(database: Database, settings: Settings) -> Settings:
    """Take the sections that are not set from the last judging, so that an accept changes no setting."""
    last = msgspec.json.decode(StoredState(database, OWNER).read(*_SLOT) or b"{}", type=Settings)
    unset = [name for name in _SECTIONS if getattr(settings, name) == getattr(Settings(), name)]
    return msgspec.structs.replace(settings, **{name: getattr(last, name) for name in unset})
