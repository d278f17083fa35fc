"""The loop of one worker: follow the group, read, tick and checkpoint."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from kafka import TopicPartition

from hydrowatch.runtime.kafka.checkpoint_log import RECLAIM_S, FencedError
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.kafka.membership import Membership
from hydrowatch.runtime.kafka.partition import Partition
from hydrowatch.runtime.pace import TURN_S
from hydrowatch.runtime.supervisor import LoopStatus

log = logging.getLogger(__name__)

_FRESH_S = 5


class Worker:
    def __init__(
        self, bus: Bus, status: LoopStatus, group: Membership, open_partition: Callable[[int], Partition]
    ) -> None:
        self._bus, self._status, self._group, self._open = bus, status, group, open_partition
        self._consumer = bus.consumer(max_partition_fetch_bytes=4 << 20)
        self._partitions: dict[int, Partition] = {}
        self._retry_at: dict[int, float] = defaultdict(float)
        self._ends: dict[TopicPartition, int] = {}
        self._observed_at = 0.0

    def run(self, each_turn: Callable[[], None] = lambda: None) -> None:
        try:
            while not self._status.stop.is_set():
                began = time.monotonic()
                self._status.probe.beat()
                each_turn()
                settled = self._follow_group()
                self._read(timeout_ms=250 if settled else 0)
                if began > self._observed_at + 1:
                    self._observe()
                self._checkpoint_one()
                time.sleep(max(0, began + TURN_S - time.monotonic()))
            for number in list(self._partitions):
                self._release(number)
        finally:
            for partition in self._partitions.values():
                partition.close()

    def _follow_group(self) -> bool:
        """Follow the assignment, and return whether that is done.

        One new partition is taken at a time, so the others wait for one restore at most.
        """
        wanted = self._group.numbers()
        for number in self._partitions.keys() - wanted:
            self._release(number)
        new = [n for n in sorted(wanted - self._partitions.keys()) if time.monotonic() > self._retry_at[n]]
        for number in new[:1]:
            with self._fenced(number):
                partition = self._partitions[number] = self._open(number)
                self._assign()
                for place, offset in partition.offsets.items():
                    self._consumer.seek(place, offset)
                log.info("%s: took partition %d", self._status.name, number)
        return len(new) < 2

    def _read(self, timeout_ms: int) -> None:
        if not self._partitions:
            return time.sleep(timeout_ms / 1000)
        by_partition: dict[int, dict[TopicPartition, Any]] = defaultdict(dict)
        for place, records in self._consumer.poll(timeout_ms=timeout_ms).items():
            by_partition[place.partition % self._bus.topics.width][place] = records
        for number, batches in by_partition.items():
            partition = self._partitions[number]
            for place, records in batches.items():
                self._warn_of_loss(place, partition.offsets.get(place), records[0].offset)
            with self._fenced(number):
                partition.handle(batches)

    def _warn_of_loss(self, place: TopicPartition, expected: int | None, got: int) -> None:
        """Log input that expired unread. Compaction and transactions also skip offsets, and lose nothing."""
        if expected is not None and got > expected + 1:
            start = self._bus.starts([place])[place]
            if start > expected:
                log.error("%s-%d: %d messages expired before they were read", *place, start - expected)

    def _observe(self) -> None:
        """Measure the lag and let the services tick.

        This asks the bus, so no channel is called silent while the bus itself does not answer.
        """
        watched = [place for partition in self._partitions.values() for place in partition.watched]
        before = self._ends if time.monotonic() < self._observed_at + _FRESH_S else {}
        self._observed_at = time.monotonic()
        self._ends = self._bus.ends(watched)
        lag = 0
        for number, partition in list(self._partitions.items()):
            at = {place: self._consumer.position(place, timeout_ms=1000) or 0 for place in partition.topics}
            lag += sum(max(0, self._ends[place] - at[place]) for place in at)
            # Under a steady flow, having all that was there a moment ago is as good as it gets.
            caught_up = all(at[place] >= before.get(place, self._ends[place]) for place in at)
            with self._fenced(number):
                partition.observe(self._ends, caught_up and time.monotonic() < self._observed_at + _FRESH_S)
        self._group.show(
            {p: at for partition in self._partitions.values() for p, at in partition.offsets.items()}
        )
        self._status.probe.measure_lag(self._status.name, lambda: lag)
        self._status.ready()

    def _checkpoint_one(self) -> None:
        """Checkpoint one partition that is due, in rotation, so input waits for one checkpoint at most."""
        for number, partition in list(self._partitions.items()):
            with self._fenced(number):
                if partition.checkpoint(if_due=True):
                    self._partitions[number] = self._partitions.pop(number)
                    return

    def _release(self, number: int) -> None:
        with self._fenced(number):
            self._partitions[number].checkpoint()
            self._drop(number)
            log.info("%s: gave up partition %d", self._status.name, number)

    def _drop(self, number: int) -> None:
        if partition := self._partitions.pop(number, None):
            partition.close()
            self._assign()

    def _assign(self) -> None:
        self._consumer.assign(
            [place for partition in self._partitions.values() for place in partition.topics]
        )

    @contextmanager
    def _fenced(self, number: int) -> Iterator[None]:
        try:
            yield
        except FencedError as error:
            log.warning("%s: %s", self._status.name, error)
            self._retry_at[number] = time.monotonic() + RECLAIM_S
            self._drop(number)
