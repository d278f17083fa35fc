"""Settings of the bus and the live sources."""

from hydrowatch.config.base import Section


class KafkaSettings(Section, frozen=True):
    pass


class IngestSettings(Section, frozen=True):
    pass
