"""Settings of the call service."""

from hydrowatch.config.base import Section


class CallsSettings(Section, frozen=True):
    pass
