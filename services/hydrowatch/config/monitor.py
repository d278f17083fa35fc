"""Settings of the page, metrics and probes."""

from hydrowatch.config.base import Section


class HttpSettings(Section, frozen=True):
    pass
