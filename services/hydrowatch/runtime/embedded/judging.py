"""The settings by which a database's stored history was last judged."""

from pathlib import Path

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.state import Changes
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import StoredState

OWNER = "settings"
# Together, these sections must cover the ``settings`` of every service in the registry.
_SECTIONS = ("levels", "percentiles", "acute", "forecaster", "sites")
_OF_CALLS = ("detector", "locator", "calls")
_SLOT = ("judging", "sections")


def saved(settings: Settings) -> Changes:
    """Return what to save under ``OWNER`` when results are stored under these settings."""
    return {_SLOT: msgspec.json.encode({name: getattr(settings, name) for name in _SECTIONS + _OF_CALLS})}


def as_last_judged(database: Database, settings: Settings) -> Settings:
    """Take the sections that are not set from the last judging, so that an accept changes no setting."""
    last = msgspec.json.decode(StoredState(database, OWNER).read(*_SLOT) or b"{}", type=Settings)
    unset = [name for name in _SECTIONS if getattr(settings, name) == getattr(Settings(), name)]
    # The files that the sections name may be relative to another folder.
    files = last.calls.sensors, last.calls.land, last.calls.model
    if not (settings.detector.sites or settings.calls.sensors) and all(Path(f).exists() for f in files if f):
        unset += _OF_CALLS
    return msgspec.structs.replace(settings, **{name: getattr(last, name) for name in unset})
