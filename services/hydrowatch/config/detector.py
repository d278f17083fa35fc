"""Settings of the detector and the locator."""

from hydrowatch.config.base import Section


class DetectorSettings(Section, frozen=True):
    pass


class LocatorSettings(Section, frozen=True):
    pass
