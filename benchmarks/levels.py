"""Replay against its peers, on simulated 250 Hz Steim2 days in 512-byte records.

``python -m benchmarks.levels [--days 30] [--pypam PYTHON]``, where PYTHON has lifewatch-pypam and obspy.
"""

import argparse
import io
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import obspy

from benchmarks import levels_peers
from benchmarks.commands import measure
from hydrowatch import band_levels
from hydrowatch.core import times
from hydrowatch.core.config import Settings
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.simulate import observatory, station

MONDAY_NS = times.parse("2020-01-06")


def write_days(folder, days):
    site = observatory.Observatory(MONDAY_NS + 9 * times.WEEK)
    station.inventory([station.channel_epoch(observatory.CHANNEL)], folder / "station.xml")
    files = [folder / f"day-{day:03}" for day in range(days)]
    for day, file in enumerate(files):
        start_ns = MONDAY_NS + day * times.DAY
        file.write_bytes(b"".join(site.recordings(start_ns, start_ns + times.DAY)))
    return folder / "station.xml", files


def replay(xml, files):
    with TemporaryDirectory() as folder:
        return measure("replay", *files, "--inventory", xml, "--db", f"{folder}/a.db", "--jobs", 1)


def cpu_s(work):
    spent_s = []
    for _ in range(3):
        started_s = time.process_time()
        work()
        spent_s.append(time.process_time() - started_s)
    return min(spent_s)


def packet_by_packet(xml, file):
    """Each record is pushed by itself, and the minutes end as stored rows."""
    data = file.read_bytes()[: 512 * 30_000]
    records = [data[at : at + 512] for at in range(0, len(data), 512)]
    context = Context(Settings(db=str(file.with_name("live.db")), inventory=(str(xml),)), live=True)

    def ours():
        with open_pipeline(context) as pipeline:
            for record in records:
                pipeline.push([Packet(channel=observatory.CHANNEL, data=record)])
            pipeline.commit()

    def theirs():
        for record in records[:2000]:
            obspy.read(io.BytesIO(record), "MSEED")

    ours_us, theirs_us = cpu_s(ours) / len(records) * 1e6, cpu_s(theirs) / 2000 * 1e6
    print(f"a packet: {ours_us:.1f} µs; obspy.read {theirs_us:.0f} µs, {theirs_us / ours_us:.1f}x")


def in_python(xml, file):
    (trace,), inventory = obspy.read(file), obspy.read_inventory(xml)
    ours, theirs = (
        cpu_s(lambda: band_levels(trace, inventory)),
        cpu_s(lambda: levels_peers.welch(trace, inventory)),
    )
    print(f"band_levels on a day in memory: {ours:.3f} s; welch {theirs:.3f} s, {theirs / ours:.1f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--pypam")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        xml, files = write_days(Path(folder), options.days)
        replay(xml, files[:1])  # compiles
        few, many = replay(xml, files[:3]), replay(xml, files)
        ours = (many.cpu_s - few.cpu_s) / (len(files) - 3)
        print(
            f"replay: {ours:.3f} CPU s a further day;",
            f"{few.peak_mb:.0f} MB at 3 days, {many.peak_mb:.0f} at {len(files)}",
        )
        pythons = dict.fromkeys(["welch", "lean_welch", "ppsd"], sys.executable) | {"pypam": options.pypam}
        for peer, python in pythons.items():
            if python:
                command = [
                    python,
                    "-P",
                    levels_peers.__file__,
                    peer,
                    xml,
                    *files[: 2 if peer == "ppsd" else 4],
                ]
                theirs = float(
                    subprocess.check_output(command, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
                )
                print(f"obspy.read + {peer}: {theirs:.3f} CPU s a day, {theirs / ours:.1f}x")
        packet_by_packet(xml, files[0])
        in_python(xml, files[0])


if __name__ == "__main__":
    main()
