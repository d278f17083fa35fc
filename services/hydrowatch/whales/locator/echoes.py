"""In deep water a call reaches each sensor several times, by the surface and the seabed.

Two tests tell these echoes from calls. On one sensor, an echo follows call after call at the same delay.
Across sensors, the delays fit one longer path, whereas a second call would follow equally late on all.
"""

import numpy as np
from numba import njit

from hydrowatch.whales.locator.arrivals import middles
from hydrowatch.whales.locator.fixes import Fix

CONTEXT_S = 200.0
"""A delay is looked for among the calls this long before and after."""
LATEST_S = 15.0
"""The last echo that is looked for comes this long after its call."""
LONGEST_STEP_S = 7.0
"""Sound goes down and up through 5,000 m of water in this time, so no echo is further from the one before."""
_WEAKER_DB, _SAME_LEVEL_DB = 1.0, 4.0
_SAME_WAY_DEG = 15.0
_FOLLOWERS, _NEIGHBOURS = 4, 40
_LEAST_EVIDENCE = 6.0
"""This is the natural logarithm of a likelihood ratio."""
_TIME, _LEVEL, _LOW, _HIGH, _DURATION, _BEARING = range(6)


def features(table: np.ndarray) -> np.ndarray:
    """Return what the tests compare: a row of time, level, band, duration and bearing for each arrival."""
    level = np.where(np.isnan(table["rms_db"]), table["snr_db"], table["rms_db"])
    shape = table["low_hz"], table["high_hz"], np.nan_to_num(table["duration_s"]), table["bearing_deg"]
    return np.column_stack([middles(table), level, *shape])


def repeating(table: np.ndarray) -> np.ndarray:
    """Mark the arrivals that follow a stronger one on their sensor, at a delay that keeps coming back."""
    sounds, marked = features(table), np.zeros(len(table), bool)
    for row in np.unique(table["row"]):
        own = np.flatnonzero(table["row"] == row)
        own = own[np.argsort(sounds[own, _TIME], kind="stable")]
        marked[own] = _repeating(sounds[own])
    return marked


def followers(fix: Fix, sounds: np.ndarray, candidates: np.ndarray) -> tuple[list[int], list[int]]:
    """Sort the weaker arrivals after a located call into its echoes, and further calls of the same whale.

    ``sounds`` are the ``features`` of all arrivals. One that fits both accounts, or neither, is in no list.
    """
    rows, speed_m_s = fix.arrivals.table["row"], fix.arrivals.plane.settings.locator.sound_speed_m_s
    member, at = np.nonzero(rows[fix.members, None] == rows[candidates])
    later = candidates[at]
    delays = sounds[later, _TIME] - sounds[fix.members[member], _TIME]
    kept = np.flatnonzero((delays > 0) & (delays < LATEST_S))
    kept = kept[np.array([may_echo(sounds[fix.members[member[k]]], sounds[later[k]]) for k in kept], bool)]
    member, later, delays = member[kept], later[kept], delays[kept]
    # An echo comes straight from an image of the whale, which adds the same to each squared range.
    ranges = fix.ranges_m[member]
    added = (ranges + speed_m_s * delays) ** 2 - ranges**2
    tolerance = 0.12 + 0.05 * sounds[later, _DURATION] + 0.02 * delays
    most = max(2, 0.75 * len(fix.members))
    echoes: list[int] = []
    calls: list[int] = []
    for k in range(len(later)):
        as_echo = np.abs(delays - (np.sqrt(ranges**2 + added[k]) - ranges) / speed_m_s) / tolerance
        as_call = np.abs(delays - delays[k]) / tolerance
        # Two sensors are enough for an echo if its bearings confirm it, as two could also locate its ghost.
        accounts = (as_echo, as_call, most if fix.timed else 2, echoes), (as_call, as_echo, most, calls)
        for misfit, rival, least, found in accounts:
            if len(set(member[fitting := misfit < 1])) >= least and rival[fitting].max() > 1.5:
                found += later[fitting].tolist()
    return echoes, calls


@njit(cache=True, nogil=True)
def _alike(a: np.ndarray, b: np.ndarray) -> bool:
    """Sounds are alike if they share most of their band and come the same way, as far as is known."""
    shared = min(a[_HIGH], b[_HIGH]) - max(a[_LOW], b[_LOW])
    widest = max(a[_HIGH] - a[_LOW], b[_HIGH] - b[_LOW])
    return not (shared < 0.55 * widest or abs((a[_BEARING] - b[_BEARING] + 180) % 360 - 180) > _SAME_WAY_DEG)


@njit(cache=True, nogil=True)
def may_echo(call: np.ndarray, later: np.ndarray) -> bool:
    return bool(later[_LEVEL] < call[_LEVEL] - _WEAKER_DB and _alike(call, later))


@njit(cache=True, nogil=True)
def _repeating(sounds: np.ndarray) -> np.ndarray:
    marked = np.zeros(len(sounds), np.bool_)
    for call in range(len(sounds)):
        for later in range(call + 1, min(call + 1 + _FOLLOWERS, len(sounds))):
            near = sounds[later, _TIME] - sounds[call, _TIME] <= LONGEST_STEP_S
            if near and not marked[later] and may_echo(sounds[call], sounds[later]):
                marked[later] = _evidence(sounds, call, later) > _LEAST_EVIDENCE
    return marked


@njit(cache=True, nogil=True)
def _evidence(sounds: np.ndarray, call: int, later: int) -> float:
    """Weigh how often calls like this one are followed in the same way, against how often chance gives it."""
    first, second = sounds[call], sounds[later]
    delay, drop = second[_TIME] - first[_TIME], first[_LEVEL] - second[_LEVEL]
    tolerance = 0.12 + 0.05 * first[_DURATION]
    tried = hits = not_weaker = 0
    faint, reach = 1, 30.0
    for other in range(max(0, call - _NEIGHBOURS), min(call + _NEIGHBOURS + 1, len(sounds))):
        sound = sounds[other]
        apart = abs(sound[_TIME] - first[_TIME])
        if other in (call, later) or apart > CONTEXT_S or not _alike(first, sound):
            continue
        reach = max(reach, apart)
        faint += abs(sound[_LEVEL] - second[_LEVEL]) <= _SAME_LEVEL_DB
        if not abs(sound[_LEVEL] - first[_LEVEL]) <= _SAME_LEVEL_DB:
            continue
        tried += 1
        for after in sounds[other + 1 : other + 1 + _FOLLOWERS]:
            # The delay drifts as the whale swims.
            if abs(after[_TIME] - sound[_TIME] - delay) <= tolerance + 3e-4 * apart and _alike(sound, after):
                weaker = sound[_LEVEL] - after[_LEVEL]
                hits += weaker > 0 and abs(weaker - drop) <= _SAME_LEVEL_DB
                not_weaker += weaker <= 0
                break
    chance = min(faint * tolerance / reach, 0.9)
    # In a regular song the next note keeps its delay too, but it is as often louder as weaker.
    if hits < 2 or hits <= chance * tried or not_weaker > hits / 5:
        return 0.0
    share = min(hits / tried, 0.95)
    return float(hits * np.log(share / chance) + (tried - hits) * np.log((1 - share) / (1 - chance)))
