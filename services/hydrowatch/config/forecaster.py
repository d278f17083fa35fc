"""Settings of the baseline and its alerts."""

from hydrowatch.config.base import Section


class ForecasterSettings(Section, frozen=True):
    pass
