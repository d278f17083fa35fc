"""The Kafka runner. docs/live.md explains how it keeps results right through crashes."""
