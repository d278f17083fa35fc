"""The matcher decides which detections on different sensors belong to one call."""

from collections.abc import Iterator

import numpy as np

from hydrowatch.whales.locator import echoes
from hydrowatch.whales.locator.arrivals import SPEED_ERROR, Arrivals
from hydrowatch.whales.locator.fixes import Fix, locate

_MAX_COST = 20.0
"""A detection is no match once the sum of its squared standard scores reaches this."""
_RANGES, _AZIMUTHS = 60, 120
_BEARING_STEPS = np.linspace(-3, 3, 9)
_LEVEL_ERROR_DB = 5.0


class Matcher:
    """The matcher takes the clearest unused detection (the anchor) and tries places for its source, along
    its bearing if it has one. It keeps the place that the times, bearings and levels on most other sensors
    confirm, and groups the anchor with the detections that confirm it.
    """

    def __init__(self, arrivals: Arrivals, is_echo: np.ndarray) -> None:
        """The arrivals must be in order of time. ``is_echo`` marks those whose delay repeats."""
        self.is_echo = is_echo.copy()
        """Each fix corrects this, by how the arrivals after it fit across the sensors."""
        self._reflected = np.zeros(len(is_echo), bool)
        self._sounds = echoes.features(arrivals.table)
        table, locator, durations = arrivals.table, arrivals.plane.settings.locator, arrivals.durations
        self._arrivals, self._table, self._speed_m_s = arrivals, table, locator.sound_speed_m_s
        self._time_errors = locator.timing_error_s + 0.05 + np.where(arrivals.partial, 0.4, 0.06) * durations
        self._max_delay_ns = int((arrivals.plane.max_delay_s + durations.max(initial=0)) * 1e9)
        self._starts = table["time_ns"].copy()
        self._listening = np.unique(table["row"])
        self._unused = np.ones(len(table), bool)
        self._explained = np.zeros(len(table), bool)
        self._grid = np.geomspace(locator.max_range_m / 1000, locator.max_range_m, _RANGES)[:, None]

    def fixes(self) -> Iterator[Fix]:
        clarity = np.where(np.isnan(self._table["snr_db"]), self._table["rms_db"], self._table["snr_db"])
        anchors = np.lexsort((-np.nan_to_num(clarity), self._arrivals.partial)).tolist()
        # Four arrival times of different calls and echoes fit some place by chance, but five hardly do.
        # So where more sensors listen, fixes from four wait until the others have taken their detections.
        for last_turn in (False, True) if len(self._listening) > 4 else (True,):
            waiting = []
            for anchor in anchors:
                free = self._unused[anchor] and not (self._explained[anchor] or self.is_echo[anchor])
                if not (free and (fix := self._fix(anchor))):
                    continue
                if fix.timed and len(fix.members) == 4:
                    if not last_turn:
                        waiting.append(anchor)
                    if not last_turn or self._rests_on_echoes(fix):
                        continue
                self._unused[fix.members] = False
                self._explained[self._overlapping(fix, self._near(anchor))] = True
                self._judge_followers(fix)
                yield fix
            anchors = waiting

    def _near(self, anchor: int) -> np.ndarray:
        """Return the free detections that are close enough in time to be the same call."""
        first, last = self._starts.searchsorted(self._starts[anchor] + np.array([-1, 1]) * self._max_delay_ns)
        return first + np.flatnonzero(self._unused[first:last] & ~self.is_echo[first:last])

    def _fix(self, anchor: int) -> Fix | None:
        near = self._near(anchor)
        others = near[self._table["row"][near] != self._table["row"][anchor]]
        shape_cost = self._shape_cost(anchor, others)
        members = self._partners(anchor, others[shape_cost < _MAX_COST], shape_cost[shape_cost < _MAX_COST])
        fix = locate(self._arrivals, members) if len(members) > 1 else None
        # A fix needs two detections that no other call explains.
        return fix if fix and np.count_nonzero(~self._explained[fix.members]) >= 2 else None

    def _rests_on_echoes(self, fix: Fix) -> bool:
        """Say whether two detections are suspect: they misfit, or follow a stronger one that no call has."""
        rows, count = self._table["row"], fix.wild
        for member in fix.members:
            first = self._starts.searchsorted(self._starts[member] - int(echoes.LONGEST_STEP_S * 1e9))
            earlier = first + np.flatnonzero(
                self._unused[first:member] & (rows[first:member] == rows[member])
            )
            count += any(echoes.may_echo(self._sounds[call], self._sounds[member]) for call in earlier)
        return count >= 2

    def _judge_followers(self, fix: Fix) -> None:
        if fix.direction:
            return
        starts = self._starts[fix.members]
        first, last = self._starts.searchsorted([starts.min(), starts.max() + int(echoes.LATEST_S * 1e9)])
        reflected, calls = echoes.followers(
            fix, self._sounds, first + np.flatnonzero(self._unused[first:last])
        )
        self._reflected[reflected] = self.is_echo[reflected] = True
        self.is_echo[calls] = self._reflected[calls]

    def _shape_cost(self, anchor: int, others: np.ndarray) -> np.ndarray:
        """Return how far each differs from the anchor in band and duration, in squared standard scores."""
        a, b = self._table[anchor], self._table[others]
        looseness = np.where(self._arrivals.partial[others] | self._arrivals.partial[anchor], 2.5, 1.0)
        width = np.maximum(a["high_hz"] - a["low_hz"], b["high_hz"] - b["low_hz"])
        with np.errstate(divide="ignore", invalid="ignore"):
            scores = np.array(
                [
                    (b["low_hz"] - a["low_hz"]) / (0.15 * width + 1),
                    (b["high_hz"] - a["high_hz"]) / (0.15 * width + 1),
                    np.log(b["duration_s"] / a["duration_s"]) / 0.25,
                ]
            )
        apart = (b["low_hz"] > a["high_hz"]) | (b["high_hz"] < a["low_hz"])
        return np.nansum((scores / looseness) ** 2, axis=0) + _MAX_COST * apart

    def _partners(self, anchor: int, others: np.ndarray, shape_cost: np.ndarray) -> np.ndarray:
        if not len(others):
            return others
        heard = self._arrivals
        if np.isnan(heard.bearings[anchor]):
            azimuths, prior = np.arange(_AZIMUTHS) * (2 * np.pi / _AZIMUTHS), np.zeros(_AZIMUTHS)
        else:
            azimuths = heard.bearings[anchor] + _BEARING_STEPS * heard.bearing_errors[anchor]
            prior = _BEARING_STEPS**2
        trials = (heard.places[anchor] + self._grid * np.exp(1j * (np.pi / 2 - azimuths))).ravel()
        own = np.hypot(self._grid, heard.below_call_m[anchor]).repeat(len(azimuths))
        rows, first, of_row = np.unique(self._table["row"][others], return_index=True, return_inverse=True)
        offsets = trials - heard.places[others[first], None]
        ranges = np.hypot(np.abs(offsets), heard.below_call_m[others[first], None]) + 1

        late = (heard.times[others] - heard.times[anchor])[:, None] - (ranges - own)[of_row] / self._speed_m_s
        costs = shape_cost[:, None] + (late / self._lateness_error(anchor, others)[:, None]) ** 2
        loss = heard.plane.settings.calls.transmission_loss_db
        louder = (self._table["rms_db"][others] - self._table["rms_db"][anchor])[:, None]
        if np.isfinite(louder).all():
            costs += ((louder + (loss(ranges) - loss(own))[of_row]) / _LEVEL_ERROR_DB) ** 2
        if (aimed := np.isfinite(heard.bearings[others])).any():
            turns = np.exp(1j * (heard.bearings[others[aimed], None] - np.pi / 2))
            # Beside a sensor, the step between trial places is a wide angle.
            variance = (
                heard.bearing_errors[others[aimed], None] ** 2 + (0.04 * own / ranges)[of_row[aimed]] ** 2
            )
            costs[aimed] += np.angle(offsets[of_row[aimed]] * turns) ** 2 / variance

        support = sum((_MAX_COST - costs[of_row == row].min(axis=0)).clip(0) for row in range(len(rows)))
        best = costs[:, np.argmax(support - np.tile(prior, _RANGES))]
        order = np.lexsort((best, of_row))
        chosen = order[np.diff(of_row[order], prepend=-1) > 0]
        return np.r_[anchor, others[chosen[best[chosen] < _MAX_COST]]]

    def _lateness_error(self, anchor: int, others: np.ndarray) -> np.ndarray:
        crossing_s = np.abs(self._arrivals.places[others] - self._arrivals.places[anchor]) / self._speed_m_s
        return np.hypot(self._time_errors[anchor], self._time_errors[others]) + SPEED_ERROR * crossing_s

    def _lateness(self, fix: Fix, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how many seconds later each detection came than the fix predicts, with standard errors."""
        nearest, heard = fix.members[0], self._arrivals
        offsets = fix.place - heard.places[np.r_[nearest, others]]
        ranges = np.hypot(np.abs(offsets), heard.below_call_m[np.r_[nearest, others]]) + 1e-3
        late = heard.times[others] - heard.times[nearest] - (ranges[1:] - ranges[0]) / self._speed_m_s
        slope = np.abs(offsets[1:] / ranges[1:] - offsets[0] / ranges[0]) / self._speed_m_s
        return late, np.hypot(self._lateness_error(nearest, others), slope * fix.uncertainty_m)

    def _overlapping(self, fix: Fix, near: np.ndarray) -> np.ndarray:
        """Return the detections that this call may have caused or spoilt: its fragments, those with outlying
        bearings, and its blends with other calls. They can support another call, but cannot start one.
        """
        call, table = (
            self._table[fix.members[np.argmin(self._arrivals.partial[fix.members])]],
            self._table[near],
        )
        late, error = self._lateness(fix, near)
        together = np.maximum(np.nan_to_num(call["duration_s"]), np.nan_to_num(table["duration_s"])) / 2
        apart = (table["low_hz"] > call["high_hz"]) | (table["high_hz"] < call["low_hz"])
        return near[(np.abs(late) < together + np.minimum(error, 1)) & ~apart]
