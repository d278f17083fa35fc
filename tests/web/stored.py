"""Made-up results of known values, written straight to a database: every state that a view can meet."""

import time

import numpy as np

from hydrowatch.core.messages.alerts import Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.calls import CallDensity, SlnrShare
from hydrowatch.core.messages.incidents import Event, Incident, SiteMember
from hydrowatch.core.messages.levels import PERCENTILES, MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.stream import DeadLetter, StreamHealth
from hydrowatch.core.times import MINUTE, WEEK, week_start
from hydrowatch.results.store.recorder import record

NOW = time.time_ns() // MINUTE * MINUTE
THIS_WEEK = week_start(NOW)
BANDS = {"1-10": 92.0, "10-40": 84.0, "40-70": 78.0, "70-100": 73.0, "10-100": 80.0}
HOSTILE = """<img src=x onerror="window.broken=1">'; DROP TABLE alerts; -- $\\frac{$ {{7*7}} &band=#/.."""


def store(database, messages):
    with database.transaction() as connection:
        record(connection, messages)


def packed(levels_db):
    return np.round(np.multiply(levels_db, 100)).astype("<i2").tobytes()


def incident(channel, **fields):
    its = alert(channel)
    usual = {name: getattr(its, name) for name in Incident.__struct_fields__ if hasattr(its, name)}
    usual |= {
        "id": f"incident-{channel.replace(HOSTILE, 'hostile')}",
        "site": channel,
        "shift_u_db": 0.3,
        "alerts": [its.id],
    }
    return Incident(**usual | {"channels": [channel], "bands": [its.band]} | fields)


def minute(channel, time_ns, level=80.0, **fields):
    usual = {"levels": {"10-40": level}, "coverage": 1.0, "quality": "ok", "spectrum": packed([level] * 20)}
    return MinuteLevels(channel=channel, time_ns=int(time_ns), **usual | fields)


def health(channel, **fields):
    usual = {"rate_hz": 250.0, "data_end_ns": NOW, "received_ns": NOW, "latency_s": 2.0, "quality": "ok"}
    usual |= {"condition": "ok", "checked_ns": NOW, "valid_until_ns": NOW + 60 * MINUTE}
    counts = {"records": 182_344, "gaps": 3, "minutes": 12_000}
    return StreamHealth(channel=channel, coverage=1.0, counts=counts, **usual | fields)


def alert(channel, **fields):
    usual = {
        "id": f"id-{channel}",
        "band": "10-40",
        "kind": "ocean",
        "pattern": "shift",
        "status": "raised",
        "direction": "low",
        "onset_ns": THIS_WEEK - 3 * WEEK,
        "raised_ns": THIS_WEEK - 2 * WEEK,
        "updated_ns": THIS_WEEK,
        "shift_db": -2.1,
        "summary": f"{channel} has been 2.1 dB quieter than expected for 3 weeks.",
    }
    return Alert(channel=channel, **usual | fields)


def noisy_minutes(channel, count, top_hz=100, seed=0):
    """Up to now, with passing ships, a whale band and a few clipped minutes."""
    rng, hz = np.random.default_rng(seed), np.arange(1, top_hz + 1)
    ships = np.convolve(rng.random(count) < 0.003, 8 * np.hanning(61), "same")[:count]
    shape = 98 - 12 * np.log10(hz) + 7 * np.exp(-(((hz - 22) / 3) ** 2))
    spectra = shape + np.outer(ships, np.tanh(hz / 30)) + rng.normal(0, 1, (count, top_hz))
    for i, level in enumerate((ships + rng.normal(0, 0.7, count)).tolist()):
        yield minute(
            channel,
            NOW - (count - i) * MINUTE,
            levels={band: round(base + level, 2) for band, base in BANDS.items()},
            spectrum=packed(spectra[i]),
            quality="clipped" if i % 500 < 6 else "ok",
        )


def weeks(channel, count, shift_db=0.0, bands=BANDS, seed=0):
    """Closed weeks up to this one. The last three are shifted in 10-40 Hz."""
    rng = np.random.default_rng(seed)
    for band, base in bands.items():
        for back in range(count, 0, -1):
            series = {"channel": channel, "band": band, "week_ns": THIS_WEEK - back * WEEK}
            expected = base + 1.2 * float(np.sin(back / 52.18 * 2 * np.pi))
            shift = shift_db * (back <= 3 and band == "10-40")
            p10 = expected + rng.normal(0, 0.4) + shift
            levels = {f"p{p}": p10 + (p - 10) / 12 for p in PERCENTILES}
            yield WeeklyLevels(**series, status="final", **levels)
            yield Forecast(
                **series,
                status="scored",
                observed_db=p10,
                expected_db=expected,
                u_db=0.45,
                alert="low" if shift else None,
            )
            yield Baseline(**series, status="fitted", model="m1", weeks=count - back + 1)


def windows(site, count):
    for back in range(count, 0, -1):
        value, start_ns = 0.002 * (1.5 + float(np.sin(back / 4))), THIS_WEEK - back * WEEK
        yield CallDensity(
            site=site,
            window_start_ns=start_ns,
            window_end_ns=start_ns + WEEK,
            status="ok",
            calls=2000 + back,
            measured_density=value / 3,
            density=value,
            lower=value * 0.9,
            upper=value * 1.1,
            by_slnr=[SlnrShare(70.0, 2000 + back, 0.3, value)],
        )


def observatory():
    """A channel that is well, one whose ocean has changed, a silent one, and one with a hostile name."""
    well, changed, silent = (f"XX.SIM{n}..EDH" for n in (1, 2, 3))
    for seed, (channel, shift_db) in enumerate({well: 0, changed: -2.1, silent: 0, HOSTILE: -2.1}.items()):
        yield from weeks(channel, 120, shift_db, seed=seed)
        yield from noisy_minutes(channel, 5000 if channel == changed else 90, seed=seed)
        yield health(channel)
    yield from weeks(HOSTILE, 10, bands={HOSTILE: 80})
    for channel in (changed, HOSTILE):
        yield alert(channel, incident=incident(channel).id)
        yield incident(channel, site=HOSTILE)
        yield SiteMember(channel=channel, site=HOSTILE, source="table")
        yield Event.of(channel, "note", NOW - 30 * MINUTE, text=HOSTILE)
        yield Event.of(channel, "note", THIS_WEEK - 5 * WEEK, text=HOSTILE)
    long_ago = {
        name: THIS_WEEK - (70 - i) * WEEK for i, name in enumerate(("onset_ns", "raised_ns", "cleared_ns"))
    }
    yield alert(changed, id="past", status="cleared", **long_ago)
    quiet = {"band": "", "direction": None, "shift_db": None, "summary": "No packet has come for 15 minutes."}
    yield alert(silent, kind="instrument", pattern="silence", **quiet)
    yield from windows("north", 30)
    yield from windows(HOSTILE, 3)
    yield DeadLetter.of("levels", "offset 7", "not miniSEED", b"junk", NOW)
