"""The settings by which a database's stored weeks were last judged."""

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.service import Changes
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import StoredState

OWNER = "settings"
SERVICES = ("percentiles", "forecaster", "incidents")
"""These services revise all their results when one of the sections below changes."""

_SECTIONS = ("percentiles", "forecaster", "sites")
_SLOT = ("judging", "sections")


def changes(database: Database, settings: Settings) -> Changes:
    """Return what to save under ``OWNER`` once these settings are applied: nothing, unless they are new."""
    encoded = msgspec.json.encode({name: getattr(settings, name) for name in _SECTIONS})
    return {} if StoredState(database, OWNER).read(*_SLOT) == encoded else {_SLOT: encoded}


def as_last_judged(database: Database, settings: Settings) -> Settings:
    """Take the sections that are not set from the last judging, so that an accept changes no setting."""
    last = msgspec.json.decode(StoredState(database, OWNER).read(*_SLOT) or b"{}", type=Settings)
    unset = [name for name in _SECTIONS if getattr(settings, name) == getattr(Settings(), name)]
    return msgspec.structs.replace(settings, **{name: getattr(last, name) for name in unset})
