"""The loop of one worker: follow the group, read, tick and checkpoint."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kafka import TopicPartition

from hydrowatch.runtime.kafka.checkpoint_log import RECLAIM_S, FencedError
from hydrowatch.runtime.kafka.client import Bus
from hydrowatch.runtime.kafka.fetcher import Fetched, Fetcher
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
        self._fetcher = Fetcher(bus)
        self._partitions: dict[int, Partition] = {}
        self._retry_at: dict[int, float] = defaultdict(float)
        self._ends: dict[TopicPartition, int] = {}
        self._observed_at = self._refreshed_at = 0.0

    def run(self, each_turn: Callable[[], None] = lambda: None) -> None:
        try:
            while not self._status.stop.is_set():
                began = time.monotonic()
                self._status.probe.beat()
                each_turn()
                if began > self._refreshed_at + _FRESH_S:
                    self._bus.topics.refresh()
                    self._refreshed_at = began
                settled = self._follow_group()
                self._read(timeout_s=0.25 if settled else 0.01)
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
                self._partitions[number] = self._open(number)
                log.info("%s: took partition %d", self._status.name, number)
        return len(new) < 2

    def _read(self, timeout_s: float) -> None:
        offsets = {p: at for partition in self._partitions.values() for p, at in partition.to_read.items()}
        readers = {
            place: number for number, partition in self._partitions.items() for place in partition.topics
        }
        by_number: dict[int, dict[TopicPartition, Fetched]] = defaultdict(dict)
        for place, fetched in self._fetcher.fetch(offsets, timeout_s).items():
            by_number[readers[place]][place] = fetched
        for number, records in by_number.items():
            partition = self._partitions[number]
            for place, fetched in records.items():
                if fetched.expired and place != partition.restore_place:
                    log.error("%s-%d: %d messages expired before they were read", *place, fetched.expired)
                    self._status.probe.expired(fetched.expired)
                if fetched.rolled_back:
                    log.error("%s-%d: the broker has lost messages that had been read", *place)
            with self._fenced(number):
                partition.handle(records)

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
            at = partition.offsets
            lag += sum(max(0, self._ends[place] - at[place]) for place in at)
            # Under a steady flow, having all that was there a moment ago is as good as it gets.
            caught_up = all(at[place] >= before.get(place, self._ends[place]) for place in at)
            with self._fenced(number):
                partition.observe(self._ends, caught_up and time.monotonic() < self._observed_at + _FRESH_S)
        self._group.show(
            {p: at for partition in self._partitions.values() for p, at in partition.offsets.items()}
        )
        self._status.probe.measure_lag(self._status.name, lambda: lag)
        self._status.ready(unless=next(filter(None, (p.obstacle for p in self._partitions.values())), None))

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

    @contextmanager
    def _fenced(self, number: int) -> Iterator[None]:
        try:
            yield
        except FencedError as error:
            log.warning("%s: %s", self._status.name, error)
            self._retry_at[number] = time.monotonic() + RECLAIM_S
            self._drop(number)
