"""How soon acute events are raised in a simulated ocean, and how many incidents the real hourly tables give.

``python -m benchmarks.acute [--seeds 100 101] [--days 4] [--plantings 20] [--cache DIR] [--cost]``
"""

import argparse
import time
from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import msgspec
import numpy as np
from msgspec.structs import replace

from benchmarks.levels import write_days
from hydrowatch.core.config import Settings
from hydrowatch.core.config.acute import Limit
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import Packet
from hydrowatch.core.service import Context
from hydrowatch.core.times import MINUTE
from hydrowatch.noise.levels import estimator
from hydrowatch.runtime.embedded.pipeline import open_pipeline
from hydrowatch.runtime.registry import SERVICES
from hydrowatch.simulate.observatory import CHANNEL
from tests.noise.acute import ocean as sea
from tests.noise.acute.real import hourly_table, raised_within_3_hours, site_years
from tests.support import SHARED_DATA


def background(ocean, days, cache):
    file = cache and cache / f"ocean-{ocean.seed}-{days}"
    if file and file.exists():
        return msgspec.msgpack.decode(file.read_bytes(), type=list[list[MinuteLevels]])
    site = [ocean.minutes(number, 0, days * 1440) for number in range(3)]
    if file:
        file.write_bytes(msgspec.msgpack.encode(site))
    return site


def plantings(ocean, site, rng):
    """Yield each event's name, its pattern, the minutes allowed, its onset and the findings."""
    at = int(rng.integers(1500, len(site[0]) - 400))
    low_hz, hz, interval_s = (
        rng.choice([1, 10, 28, 56]),
        rng.uniform(8, 95),
        np.exp(rng.uniform(0, np.log(120))),
    )
    events = {
        "loud, +30 dB": (15, sea.loud(at, at + 99, 30, low_hz, rng.choice([1.6 * low_hz + 5, 125]))),
        "pulses, regular": (20, sea.pulses(at, at + 99, interval_s, 0.03, 26, at)),
        "pulses, intervals ±35%": (20, sea.pulses(at, at + 99, interval_s, 0.35, 26, at)),
        "tone, +20 dB": (45, sea.tone(at, at + 99, hz, np.interp(hz, sea.HZ, sea.QUIET_DB) + 20)),
    }
    for name, (allowed, event) in events.items():
        yield (
            name,
            allowed,
            at,
            sea.judged(site[0][:at], planted := ocean.minutes(0, at, at + allowed + 2, event)),
        )
        if name.startswith("loud"):
            over_db = min(minute.levels["10-100"] for minute in planted) - 0.5
            if all(minute.levels["10-100"] < over_db for minute in site[0][at - 11 : at]):
                limits = {"rule": Limit("10-100", over_db, 10, "density")}
                yield "limit of 10 minutes", 11, at, sea.judged(site[0][at - 11 : at], planted, limits=limits)
    for size_db, allowed in ((3, 30), (1, 360)):
        stepped = sea.gained(site[0][at : at + allowed], size_db * rng.choice([-1, 1]))
        others = (own[: at + allowed] for own in site[1:])
        yield f"gain, {size_db} dB", allowed, at, sea.judged(site[0][:at], stepped, *others)


def cost(folder, days=6):
    """Replay simulated days with and without all acute work, in turn, and time the live service."""
    xml, files = write_days(folder, days)
    spent_s, started_s = defaultdict(list), 0
    for run, whole in enumerate([True, False] * 4):
        context = Context(Settings(db=str(folder / f"{run}.db"), inventory=(str(xml),)))
        services = {name: entry for name, entry in SERVICES.items() if whole or name != "acute"}
        sounds = estimator._sounds if whole else lambda *_: {}
        with (
            patch.dict(SERVICES, services, clear=True),
            patch.object(estimator, "_sounds", sounds),
            open_pipeline(context) as pipeline,
        ):
            for number, file in enumerate(files):
                started_s = time.process_time() if number == 1 else started_s
                minutes = pipeline.push([Packet(channel=CHANNEL, data=file.read_bytes(), replayed=True)])
            pipeline.finish()
            pipeline.commit()
        spent_s[whole].append((time.process_time() - started_s) / (days - 1))
    print(f"replay: {min(spent_s[True]):.3f} CPU s a day, and {min(spent_s[False]):.3f} without acute work")

    minutes, bench = [m for m in minutes if isinstance(m, MinuteLevels)], sea.service(live=True)
    for number, minute in enumerate(minutes[:90]):
        started_s = time.process_time() if number == 30 else started_s
        for first in range(0, 50, 5):
            bench.feed([replace(minute, channel=f"XX.S{n}..HDH") for n in range(first, first + 5)])
        bench.stored |= bench.host.checkpoint()
        bench.host.saved()
    print(f"live: {(time.process_time() - started_s) / 60 / 50 * 1e3:.2f} ms for each channel and minute")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="*", default=[100, 101, 102, 103])
    parser.add_argument("--days", type=int, default=4)
    parser.add_argument("--plantings", type=int, default=20)
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--no-real", action="store_true")
    parser.add_argument("--cost", action="store_true", help="Measure the CPU time instead.")
    options = parser.parse_args()
    if options.cost:
        with TemporaryDirectory() as folder:
            return cost(Path(folder))
    delays, unplanted, already = defaultdict(list), Counter(), Counter()
    for seed in options.seeds:
        ocean, rng = sea.Ocean(seed, options.days), np.random.default_rng(seed)
        site = background(ocean, options.days, options.cache)
        unplanted.update((one.pattern, bool(one.confirmed_ns)) for one in sea.incidents(sea.judged(*site)))
        for _ in range(options.plantings):
            for name, allowed, at, findings in plantings(ocean, site, rng):
                onset_ns, pattern = sea.START + at * MINUTE, name.split()[0].rstrip(",")
                own = [
                    f
                    for f in findings
                    if (f.pattern, f.channel) == (pattern, sea.CHANNELS[0]) and not f.cleared_ns
                ]
                if any(f.raised_ns <= onset_ns for f in own):
                    already[name] += 1  # The background had raised it, so the planting shows nothing.
                    continue
                found = [
                    ((f.raised_ns - onset_ns) / MINUTE, abs(f.onset_ns - onset_ns) / MINUTE) for f in own
                ]
                delays[name, allowed].append(min(found, default=(np.inf, np.inf)))
    for (name, allowed), found in delays.items():
        delay, error = np.array(found).T
        print(
            f"{name}: {(delay <= allowed).sum()} of {len(delay)} within {allowed} minutes,",
            f"median {np.median(delay):.0f}; {(error <= 5).sum()} onsets within 5 minutes",
        )
    print(f"plantings left out, as such an alert was open before them: {dict(already)}")
    print(f"incidents without a planting, as (pattern, notified): {dict(unplanted)}")
    for name in () if options.no_real else ("NRS11", "OC02"):
        table = hourly_table(SHARED_DATA / f"series/{name}_hourly.csv")
        count, share = len(sea.incidents(sea.judged(table))), raised_within_3_hours(table, 200, seed=1)
        print(
            f"{name}: {count / site_years(table):.1f} incidents a site-year;",
            f"{share:.0%} of +20 dB sources within 3 hours",
        )


if __name__ == "__main__":
    main()
