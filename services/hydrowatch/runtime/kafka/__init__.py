"""The Kafka runner. docs/reference/live.md explains how it keeps results right through crashes."""
