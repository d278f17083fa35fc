"""The settings by which a database's stored history was last judged."""

import logging
from pathlib import Path

import msgspec

from hydrowatch.core.config import Settings
from hydrowatch.core.state import Changes
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.state import StoredState

log = logging.getLogger(__name__)

OWNER = "settings"
# Together, these sections must cover the ``settings`` of every service in the registry.
_SECTIONS = ("levels", "percentiles", "acute", "forecaster", "sites")
_OF_CALLS = ("detector", "locator", "calls")
_SLOT = ("judging", "sections")


def to_save(database: Database, settings: Settings) -> Changes:
    """Return what to save under ``OWNER`` with the results. Warns if a settings file may be forgotten."""
    last = _last(database)
    if dropped := [name for name in _unset(settings) if getattr(last, name) != getattr(settings, name)]:
        log.warning(
            "%s was last used with settings under [%s], and now the defaults hold for all of its history. "
            "If you did not mean that, repeat the command with your --config",
            database.name,
            "], [".join(dropped),
        )
    return {_SLOT: msgspec.json.encode({name: getattr(settings, name) for name in _SECTIONS + _OF_CALLS})}


def as_last_judged(database: Database, settings: Settings) -> Settings:
    """Take the sections that are not set from the last judging, so that an accept changes no setting."""
    last, unset = _last(database), _unset(settings)
    # The files that the sections name may be relative to another folder.
    files = last.calls.sensors, last.calls.land, last.calls.model
    if not (settings.detector.sites or settings.calls.sensors) and all(Path(f).exists() for f in files if f):
        unset += _OF_CALLS
    return msgspec.structs.replace(settings, **{name: getattr(last, name) for name in unset})


def _last(database: Database) -> Settings:
    return msgspec.json.decode(StoredState(database, OWNER).read(*_SLOT) or b"{}", type=Settings)


def _unset(settings: Settings) -> list[str]:
    return [name for name in _SECTIONS if getattr(settings, name) == getattr(Settings(), name)]
