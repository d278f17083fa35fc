"""Simulated channels at 250 Hz on a real broker, one 512-byte record a message. Needs Linux's /proc.

First a levels worker drains a backlog, beside a consumer that calls ``obspy.read`` on each packet.
Then the channels run in real time through levels, percentiles and the recorder.
"""

import argparse
import io
import os
import signal
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from kafka import KafkaConsumer, KafkaProducer

from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.times import MINUTE, SECOND
from hydrowatch.runtime.deliver import subscribe
from hydrowatch.runtime.kafka.client import BusError
from hydrowatch.simulate import station
from hydrowatch.simulate.station import ocean_noise
from hydrowatch.waveform import records
from tests.runtime import scenario
from tests.runtime.harness import Cluster, until
from tests.servers import Postgres, new_broker

PACKETS = "hydrowatch.seed.packets"
BACKLOG_MINUTES = 10
PEER_PACKETS = 20_000


def cpu_s(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory_mb(pid, field="VmRSS"):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


class Feed:
    """Records in the order of their ends. Channels share twenty recordings, cut at different times."""

    def __init__(self, address, names, start_ns, minutes):
        # Small batches, as a live feeder leaves them on the bus: large ones are cheaper to read.
        self._producer = KafkaProducer(bootstrap_servers=address, batch_size=4096, linger_ms=10)
        self._names, self.completed_at, self.sent = names, {}, 0
        rng, self._schedule = np.random.default_rng(0), []
        for group in range(min(20, len(names))):
            counts = ocean_noise(60 * minutes + 10, 80, rng)
            recording = station.miniseed(names[0], start_ns - group * 60_000_000, 250, counts)
            table = records.scan(b"".join(recording))
            spans = zip(table["end_ns"].tolist(), table["start_ns"].tolist(), recording, strict=True)
            self._schedule += [(*span, group) for span in spans]
        self._schedule.sort(reverse=True)

    def send_until(self, until_ns):
        """Each record at its end, or at once if that has passed."""
        while self._schedule[-1][1] < until_ns or self._schedule[-1][0] < until_ns + 3 * SECOND:
            end_ns, start_ns, data, group = self._schedule.pop()
            time.sleep(max(0, (end_ns - time.time_ns()) / 1e9))
            for name in self._names[group::20]:
                if start_ns // MINUTE != end_ns // MINUTE:
                    self.completed_at[name, start_ns // MINUTE * MINUTE] = time.monotonic()
                self._producer.send(PACKETS, data[:8] + name[3:8].encode() + data[13:], name.encode())
                self.sent += 1
                if not self.sent % 10_000:
                    self._producer.flush()
        self._producer.flush()


class Arrivals(dict):
    """When each whole minute's level reached a subscriber."""

    def __init__(self, settings):
        threading.Thread(target=self._listen, args=(settings,), daemon=True).start()

    def _listen(self, settings):
        with suppress(BusError):  # the broker stops when the benchmark ends
            for minute in subscribe(settings, MinuteLevels, from_start=True):
                if minute.quality == "ok" and minute.coverage > 0.99:
                    self.setdefault((minute.channel, minute.time_ns), time.monotonic())

    def wait(self, names, minute_ns):
        until(lambda: all((name, minute_ns) in self for name in names), 600, every_s=0.2)


def peer_packets_per_cpu_s(address):
    import obspy

    consumer = KafkaConsumer(PACKETS, bootstrap_servers=address, auto_offset_reset="earliest")
    for count, record in enumerate(consumer):
        obspy.read(io.BytesIO(record.value), format="MSEED")
        if count == 100:
            began = time.process_time()
        if count == 100 + PEER_PACKETS:
            rate = PEER_PACKETS / (time.process_time() - began)
            consumer.close()
            return rate


def drain(cluster, feed, arrivals, names, start_ns):
    worker = cluster["levels"].popen
    feed.send_until(start_ns + MINUTE)
    arrivals.wait(names, start_ns)  # each channel's response has now been evaluated
    worker.send_signal(signal.SIGSTOP)
    before = feed.sent
    feed.send_until(start_ns + (1 + BACKLOG_MINUTES) * MINUTE)
    peer = peer_packets_per_cpu_s(cluster.settings.kafka.servers)
    began = cpu_s(worker.pid)
    worker.send_signal(signal.SIGCONT)
    arrivals.wait(names, start_ns + BACKLOG_MINUTES * MINUTE)
    ours = (feed.sent - before) / (cpu_s(worker.pid) - began)
    per_channel = (feed.sent - before) / len(names) / (60 * BACKLOG_MINUTES)
    print(f"backlog of {feed.sent - before:,} packets, {per_channel:.2f} a second from each channel")
    print(f"  levels worker    {ours:9,.0f} packets per CPU second, {memory_mb(worker.pid, 'VmHWM'):.0f} MB")
    print(f"  obspy.read each  {peer:9,.0f} packets per CPU second")
    print(
        f"  ratio {ours / peer:.1f}; a core drains as fast as {ours / per_channel:,.0f} channels send",
        flush=True,
    )


def real_time(cluster, feed, arrivals, names, minutes, broker):
    pids = {name: cluster[name].popen.pid for name in cluster.processes} | {"broker": broker.process.pid}
    while (first_ns := time.time_ns() // MINUTE * MINUTE) not in {minute + MINUTE for _, minute in arrivals}:
        feed.send_until(time.time_ns() - 3 * SECOND)
    feed.send_until(time.time_ns() + 2 * SECOND)
    if time.time_ns() > first_ns + 55 * SECOND:
        feed.send_until((first_ns := first_ns + MINUTE) + 5 * SECOND)
    began, used, memory = time.time_ns(), {name: cpu_s(pid) for name, pid in pids.items()}, []
    for number in range(1, minutes + 1):
        feed.send_until(began + number * MINUTE - 3 * SECOND)
        memory.append(memory_mb(pids["levels"]))
    elapsed_s = (time.time_ns() - began) / 1e9
    cores = {name: (cpu_s(pid) - used[name]) / elapsed_s for name, pid in pids.items()}
    arrivals.wait(names, first_ns + (minutes - 1) * MINUTE)
    slots = [(name, first_ns + number * MINUTE) for name in names for number in range(minutes)]
    p50, p99, worst = np.percentile([arrivals[s] - feed.completed_at[s] for s in slots], [50, 99, 100])
    print(f"{len(names):,} channels in real time, {len(slots):,} minutes")
    print(
        f"  completing packet to level at a subscriber: p50 {p50:.2f} s, p99 {p99:.2f} s, max {worst:.2f} s"
    )
    print(f"  levels worker's memory, minute by minute: {', '.join(f'{mb:.0f}' for mb in memory)} MB")
    for name, share in cores.items():
        print(
            f"  {name:12} {share:.3f} cores, {memory_mb(pids[name]):4.0f} MB; "
            f"{len(names) / share:7,.0f} channels a core; {share * 10_000 / len(names):.1f} cores for 10,000"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=1000)
    parser.add_argument("--minutes", type=int, default=3, help="Of real time. 0 leaves that part out.")
    given = parser.parse_args()
    names = scenario.channels(given.channels)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(new_broker(folder / "kafka"))
        settings = {"kafka_servers": broker.address, "inventory": scenario.write_inventory(folder, names)}
        settings["db"] = stack.enter_context(Postgres()).new_database()
        # The session outlasts the pause in which the backlog builds up. Checkpoints are as by default.
        cluster = stack.enter_context(Cluster(folder, kafka_session_s=600, kafka_checkpoint_s=10, **settings))
        cluster.start("recorder")  # A new worker asks it whether there is state to restore.
        cluster.start("levels").wait_for("took partition", cluster.settings.kafka.partitions)
        arrivals = Arrivals(cluster.settings)
        start_ns = (time.time_ns() // MINUTE - BACKLOG_MINUTES - 2) * MINUTE
        feed = Feed(broker.address, names, start_ns, BACKLOG_MINUTES + given.minutes + 20)
        drain(cluster, feed, arrivals, names, start_ns)
        if given.minutes:
            cluster.start("percentiles").wait_for("took partition", cluster.settings.kafka.partitions)
            real_time(cluster, feed, arrivals, names, given.minutes, broker)


if __name__ == "__main__":
    main()
