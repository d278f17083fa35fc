"""The runners, which drive services: embedded in one process, or on Kafka."""
