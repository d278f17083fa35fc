"""The pattern ``gain``: a hydrophone steps away from the others of its site, alike at all frequencies.

Its levels are compared with those of two neighbours, in three parts of the spectrum. A passing ship makes
them differ too, but gradually and for an hour or two. So a step must be large and sudden, or else last.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import Struct, field

from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.names import band_edges, band_name
from hydrowatch.core.spectra import Floats
from hydrowatch.core.times import HOUR, MINUTE
from hydrowatch.noise.acute.readings import Readings, finest, quantile
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.usual import Usual, in_order

SAMPLE_NS = 5 * MINUTE
"""A lasting step is sought in one row of each such time."""
_PARTS = 3
_SUDDEN_DB, _BEFORE, _AFTER = 2.0, 6, 10
"""A sudden step has this size, and the difference is smooth in so many rows before and after it."""
_OFFSETS = np.delete(np.arange(-_BEFORE, _AFTER + 1), _BEFORE)
_STEP_MODEL = np.column_stack([_OFFSETS > 0, np.vander(_OFFSETS / _AFTER, 4)])
"""Those rows are fitted by a step, and by a cubic for what a passing ship adds."""
_CLEAR = 16
"""A sudden step is this many times the fit's misfit, against each neighbour. A close ship fits far worse."""
_LASTING, _KEPT = 48, 108
"""A lasting step holds in this many of the latest samples, and did not in those kept from before it."""
_ALIKE = 0.5
"""Each part of the spectrum, against each neighbour, may differ from the step by this share of it."""


def comparable(rows: Readings) -> Readings:
    """Leave out clipped minutes, wide bands, and those below 10 Hz, where each mooring has its own noise."""
    bands = [band for band in finest(rows.bands) if band_edges(band)[1] > 10]
    levels = rows.levels[:, [rows.bands.index(band) for band in bands]]
    return rows._replace(bands=bands, levels=levels, tones=[None] * len(levels)).where(~rows.clipped)


def difference(own: Readings, other: Readings | None) -> Readings:
    """Return one hydrophone's levels less another's, with NaN where that has none."""
    theirs = np.full_like(own.levels, np.nan)
    if other:
        _, own_rows, its_rows = np.intersect1d(own.starts_ns, other.starts_ns, True, True)
        shared = [band for band in own.bands if band in other.bands]
        own_bands, its_bands = (np.array([one.bands.index(b) for b in shared], int) for one in (own, other))
        theirs[own_rows[:, None], own_bands] = other.levels[its_rows[:, None], its_bands]
    return own._replace(levels=own.levels - theirs)


class Gain(Spell, kw_only=True):
    pattern = "gain"

    band: str
    shift_db: float
    compared_with: list[str]
    usual: list[list[float]]
    """The differences as they were before the step."""

    def describe(self) -> tuple[str, dict[str, Any]]:
        low, others = self.shift_db < 0, " and ".join(self.compared_with)
        sentence = (
            f"{self.channel} reads {abs(self.shift_db):.1f} dB {'lower' if low else 'higher'} than usual "
            f"against {others}, alike across {self.band} Hz, as after a change of its gain."
        )
        fields = {"band": self.band, "shift_db": round(self.shift_db, 2), "compared_with": self.compared_with}
        return sentence, fields | {"kind": "instrument", "direction": "low" if low else "high"}


class _Latest(Struct):
    starts_ns: list[int] = []
    packed: bytes = b""

    def extend(self, starts_ns: list[int], parts: Floats, kept: int) -> tuple[list[int], Floats]:
        """Return the earlier rows followed by these, and remember the last ``kept`` of them."""
        starts_ns = self.starts_ns + starts_ns
        joined = np.frombuffer(self.packed + parts.astype("<f2").tobytes(), "<f2").reshape(-1, 3, _PARTS)
        self.starts_ns, self.packed = starts_ns[-kept:], joined[-kept:].tobytes()
        return starts_ns, joined.astype(float)


class GainWatch(Struct):
    """Keeps the latest rows to find a sudden step, and one row in five minutes to find a lasting one.

    A row is (3, parts) of dB: the difference from each of two neighbours, and the hydrophone's own level.
    """

    rows: _Latest = field(default_factory=_Latest)
    samples: _Latest = field(default_factory=_Latest)
    spell: Gain | None = None

    def watch(
        self,
        channel: str,
        own: Readings,
        against: Mapping[str, tuple[Readings, Usual]],
        least_db: float,
        ended: list[Finding],
    ) -> None:
        """``against`` has the difference from each neighbour, and what is usual for it."""
        if len(own.bands) < _PARTS:
            return
        levels = np.full((len(own.levels) + 1, 3, len(own.bands)), np.nan)  # The first row is the usual one.
        levels[0, 2], levels[1:, 2] = 0, own.levels
        for i, (apart, usual) in enumerate(against.values()):
            levels[0, i], levels[1:, i] = in_order(usual.median, own.bands), apart.levels
        parts = np.stack([part.mean(axis=2) for part in np.array_split(levels, _PARTS, axis=2)], axis=2)
        offsets, parts = parts[0], parts[1:]
        shared = np.isfinite(parts[:, :2]).all(axis=2).any(axis=1)
        parts, starts_ns, ends_ns = parts[shared], own.starts_ns[shared], own.ends_ns[shared].tolist()
        sampled = np.diff(starts_ns // SAMPLE_NS, prepend=sum(self.samples.starts_ns[-1:]) // SAMPLE_NS) > 0
        row_ns, rows = self.rows.extend(starts_ns.tolist(), parts, _BEFORE + _AFTER)
        sample_ns, samples = self.samples.extend(starts_ns[sampled].tolist(), parts[sampled], _KEPT)

        ready_ns = min(usual.ready_ns for _, usual in against.values())
        rows -= offsets
        shifts, first = _shifts(rows), len(rows) - len(parts)
        stops = (len(samples) - sampled.sum() + sampled.cumsum()).tolist()
        jumped = np.zeros(len(rows) + _AFTER + 1, bool)
        jumped[_AFTER + 1 : -2] = np.abs(shifts[2:] - shifts[:-2]) >= _SUDDEN_DB / 2
        for new in np.flatnonzero(jumped[first : len(rows)] | sampled).tolist():
            i, step, span = first + new, None, slice(max(0, stops[new] - _KEPT), stops[new])
            if self.spell:
                if sampled[new]:
                    self._follow(self.spell, sample_ns[span], samples[span], ends_ns[new], ended)
                continue
            if jumped[i] and i >= _BEFORE + _AFTER:
                step = _sudden(row_ns[i - _BEFORE - _AFTER : i + 1], rows[i - _BEFORE - _AFTER : i + 1])
            if not step and sampled[new] and abs(shifts[i]) >= least_db:
                step = _lasting(sample_ns[span], samples[span] - offsets, least_db)
            if step and abs(step[1]) >= least_db and ends_ns[new] > ready_ns:
                self.spell = Gain(
                    channel=channel,
                    onset_ns=step[0],
                    last_ns=ends_ns[new],
                    band=band_name(band_edges(own.bands[0])[0], band_edges(own.bands[-1])[1]),
                    shift_db=step[1],
                    compared_with=[name for n, name in enumerate(against) if np.isfinite(rows[i, n, 0])],
                    usual=offsets.tolist(),
                )
                self.spell.tell()

    def _follow(
        self, spell: Gain, times_ns: list[int], samples: Floats, end_ns: int, ended: list[Finding]
    ) -> None:
        shifts = _shifts(samples - spell.usual)
        held = (shifts / spell.shift_db > 0.5) & (np.array(times_ns) >= spell.onset_ns)
        end_ns = max(end_ns, times_ns[-1] + SAMPLE_NS * (not held[-1]))  # A sample stands for five minutes.
        if not spell.goes_on(bool(held[-1]), times_ns[-1], end_ns, 2 * HOUR, ended):
            self.spell = None
        elif held[-1]:
            if held.sum() >= _LASTING // 2:
                spell.shift_db = float(np.median(shifts[held]))
            spell.tell()


def _shifts(rows: Floats) -> Floats:
    """Return each row's median departure."""
    found: Floats = quantile(rows[:, :2].reshape(-1, 2 * _PARTS).T, 0.5)[0]
    return found


def _is_own(changes: Floats, shift_db: float) -> bool:
    """Tell whether (3, parts) of changes are alike, and this hydrophone's.

    Against a single neighbour, they are those of the hydrophone whose own level moved.
    """
    shares = changes / shift_db
    return bool(
        np.nanmax(np.abs(shares[:2] - 1)) <= _ALIKE and (np.isfinite(shares).all() or shares[2].mean() > 0.5)
    )


def _sudden(times_ns: list[int], rows: Floats) -> tuple[int, float] | None:
    """Return the onset and the size of a step within the row that follows the first ``_BEFORE``."""
    around = np.delete(rows, _BEFORE, axis=0).reshape(len(_STEP_MODEL), -1)
    fit = np.linalg.pinv(_STEP_MODEL) @ around
    changes, misfits = fit[0].reshape(rows[0].shape), (around - _STEP_MODEL @ fit).reshape(-1, *rows[0].shape)
    shift_db = float(_shifts(changes[None])[0])
    misfit_db = np.fmax(*misfits[:, :2].mean(axis=2).std(axis=0))
    if not (abs(shift_db) >= max(_SUDDEN_DB, _CLEAR * misfit_db) and _is_own(changes, shift_db)):
        return None
    before, within, after = _shifts(rows[_BEFORE - 1 : _BEFORE + 2])
    return times_ns[_BEFORE + bool(abs(within - before) < abs(after - within) / 3)], shift_db


def _lasting(times_ns: list[int], samples: Floats, least_db: float) -> tuple[int, float] | None:
    """Return the onset and the size of a step that most of the latest samples show."""
    shifts = _shifts(samples)
    if len(shifts) < _LASTING or abs(shift_db := float(np.median(shifts[-_LASTING:]))) < least_db:
        return None
    # The step lies where the samples turn from being nearer to the usual to being nearer to the step.
    at = int(np.where(shifts / shift_db > 0.5, 1, -1)[::-1].cumsum()[::-1].argmax())
    if not _BEFORE <= at <= len(shifts) - _LASTING or np.median(shifts[:at]) / shift_db > 0.5:
        return None
    (changes,) = quantile(samples[at:], 0.5)
    changes[2] = samples[at, 2] - samples[at - 1, 2]
    # When a sound neighbour drops out, a faulty one's old departure is all that is left.
    is_new = np.isfinite(samples[at - 1]).sum() <= np.isfinite(samples[at]).sum()
    return (times_ns[at], float(np.median(shifts[at:]))) if is_new and _is_own(changes, shift_db) else None
