"""Reads records from Kafka at given offsets, with a bound on the memory that they can take.

kafka-python's consumer unpacks a compressed batch whatever its size, so 300 kB on the bus can need a
gigabyte. This module therefore sends the fetch requests itself, and measures each batch before unpacking it.
"""

import gzip
import io
import struct
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import lz4.frame
import zstandard
from kafka import IsolationLevel, TopicPartition, errors
from kafka.protocol.consumer import FetchRequest
from kafka.record.default_records import DefaultRecordBatch

from hydrowatch.runtime.kafka.client import Bus

MAX_BATCH_BYTES = 32 << 20
MAX_BATCH_RECORDS = 200_000
_FETCH_BYTES, _PARTITION_BYTES = 16 << 20, 4 << 20
_WAIT_MS = 250
_BATCH_START = struct.Struct(">qi")
"""A batch starts with its first offset, and the number of bytes that follow these two fields."""

_UNPACKERS: dict[int, Callable[[io.BytesIO], Any]] = {
    DefaultRecordBatch.CODEC_GZIP: gzip.open,
    DefaultRecordBatch.CODEC_LZ4: lz4.frame.open,
    DefaultRecordBatch.CODEC_ZSTD: lambda file: zstandard.ZstdDecompressor().stream_reader(
        file, read_across_frames=True
    ),
}
"""Snappy is not here, as it cannot compress a batch that a broker takes from far above the limit."""


@dataclass
class Fetched:
    """What one partition gave."""

    next_offset: int
    records: list[Any] = field(default_factory=list)
    refused: list[tuple[int, str, bytes]] = field(default_factory=list)
    """The offset, the reason and the bytes of each batch that was not unpacked."""
    expired: int = 0
    """This many messages were deleted before they could be read."""
    rolled_back: bool = False
    """The partition ends before the offset that was asked for, so the broker has lost messages."""


class Fetcher:
    """Keeps one request open to each broker that leads any of the partitions."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._network = bus, bus.network()
        self._requests: dict[int, tuple[Any, dict[TopicPartition, int]]] = {}
        self._turn = self._room = 0

    def fetch(self, offsets: Mapping[TopicPartition, int], timeout_s: float) -> dict[TopicPartition, Fetched]:
        """Return what the partitions hold from these offsets on. Those without news are left out."""
        self._send(offsets)
        deadline = time.monotonic() + timeout_s
        while not (done := [node for node, (future, _) in self._requests.items() if future.is_done]):
            if (left_s := deadline - time.monotonic()) <= 0:
                return {}
            self._network.poll(timeout_ms=1000 * left_s)
        found, failed, self._room = {}, False, MAX_BATCH_BYTES
        for future, asked in map(self._requests.pop, done):
            failed |= future.failed()
            for topic in future.value.responses if future.succeeded() else []:
                for answer in topic.partitions:
                    place = TopicPartition(topic.topic, answer.partition_index)
                    if offsets.get(place) == asked[place]:
                        fetched = self._read(place, asked[place], answer)
                        failed |= fetched is None
                        if fetched and fetched.next_offset != asked[place]:
                            found[place] = fetched
        if failed:
            time.sleep(0.1)
            self._bus.topics.refresh()
        return found

    def _send(self, offsets: Mapping[TopicPartition, int]) -> None:
        """The partitions take turns to be first, as a full answer leaves the last ones out."""
        places, self._turn = list(offsets), (self._turn + 1) % max(1, len(offsets))
        by_leader: dict[int, dict[TopicPartition, int]] = defaultdict(dict)
        for place in places[self._turn :] + places[: self._turn]:
            by_leader[self._bus.topics.leader(place)][place] = offsets[place]
        for node, asked in by_leader.items():
            if node >= 0 and node not in self._requests:
                self._requests[node] = self._network.send(node, _request(asked)), asked

    def _read(self, place: TopicPartition, offset: int, answer: Any) -> Fetched | None:
        """Return None if the partition has moved to another broker, or is moving."""
        error = errors.for_code(answer.error_code)
        if error is errors.OffsetOutOfRangeError:
            start, end = self._bus.starts([place])[place], self._bus.ends([place])[place]
            if start <= offset <= end:
                return None
            return Fetched(start, expired=max(0, start - offset), rolled_back=offset > end)
        if error is not errors.NoError:
            if issubclass(error, errors.RetriableError):
                return None
            raise error(f"cannot read {place.topic}")
        fetched, aborted = Fetched(offset), list(answer.aborted_transactions or [])
        for data in _batches(answer.records or b""):
            if self._room <= 0:
                break
            batch = DefaultRecordBatch(data)
            fetched.next_offset = max(offset, batch.next_offset)
            undone = aborted and [
                transaction
                for transaction in aborted
                if transaction.producer_id == batch.producer_id
                and transaction.first_offset <= batch.last_offset
            ]
            if batch.is_control_batch:  # It ends its producer's transaction.
                aborted = [transaction for transaction in aborted if transaction not in undone]
            elif not (undone and batch.is_transactional):
                self._unpack(batch, data, offset, fetched)
        return fetched

    def _unpack(self, batch: DefaultRecordBatch, data: memoryview, offset: int, fetched: Fetched) -> None:
        if not batch.validate_crc():
            raise errors.CorruptRecordError(f"the batch at offset {batch.base_offset} came damaged")
        size = len(data)
        if batch.compression_type in _UNPACKERS:
            packed = io.BytesIO(data[DefaultRecordBatch.HEADER_STRUCT.size :])
            with _UNPACKERS[batch.compression_type](packed) as file:
                size = 0
                while size <= MAX_BATCH_BYTES and (piece := file.read(1 << 20)):
                    size += len(piece)
        if size > MAX_BATCH_BYTES or batch.records_count > MAX_BATCH_RECORDS:
            limit = f"{MAX_BATCH_BYTES:,} bytes or {MAX_BATCH_RECORDS:,} messages"
            reason = f"this batch of {batch.records_count:,} unpacks to more than the limit of {limit}"
            fetched.refused.append((batch.base_offset, reason, bytes(data)))
        else:
            records = [record for record in batch if record.offset >= offset]
            fetched.records += records
            self._room -= sum([record.size_in_bytes for record in records]) + 100 * len(records)


def _request(offsets: Mapping[TopicPartition, int]) -> FetchRequest:
    topic = FetchRequest.FetchTopic
    by_topic = defaultdict(list)
    for place, offset in offsets.items():
        by_topic[place.topic].append(
            topic.FetchPartition(
                partition=place.partition, fetch_offset=offset, partition_max_bytes=_PARTITION_BYTES
            )
        )
    return FetchRequest(
        max_wait_ms=_WAIT_MS,
        min_bytes=1,
        max_bytes=_FETCH_BYTES,
        isolation_level=IsolationLevel.READ_COMMITTED,
        topics=[topic(topic=name, partitions=partitions) for name, partitions in by_topic.items()],
        min_version=4,
        max_version=12,  # Later versions name topics by their ids.
    )


def _batches(data: bytes) -> Iterator[memoryview]:
    """Yield the whole batches. A broker cuts the last one short where its answer is full."""
    view = memoryview(data)
    while len(view) >= _BATCH_START.size:
        end = _BATCH_START.size + _BATCH_START.unpack_from(view)[1]
        if end > len(view):
            return
        yield view[:end]
        view = view[end:]
