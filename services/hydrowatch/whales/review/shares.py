"""The share of false detections through time, from the verdicts on a random sample.

Knocking and strumming come in spells, so one share would be too high for most hours and too low for the rest.
The verdicts of a sample, in order of time, are taken as a hidden Markov chain with two states. Each state has
its own share of false detections and its own chance of ending. A Gibbs sampler draws all of these, and each
stretch between two verdicts gets a share for each draw. Sums over stretches then keep their correlations.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import sparse

from hydrowatch.core.compiled import kernel
from hydrowatch.core.messages.detections import BLOCK
from hydrowatch.core.messages.review import FalseShare
from hydrowatch.core.spans import widened

DRAWS, _BURN_IN, _THINNING = 200, 50, 2
_CONCENTRATION = 2.0
"""A spell can lie wholly between two verdicts. To allow for it, a stretch's share scatters about that of its
state as a beta distribution whose parameters add up to this."""
LEAST_SAMPLE = 20
"""A sample stands for its period once so many calls of a sensor and type, or so many fixes, are judged."""


class Trial(NamedTuple):
    """A verdict on a detection of a random sample."""

    sensor: str
    """Empty where the verdict stands for the fix that the detection is part of."""
    call_type: str
    time_ns: int
    false: bool
    weight: float
    """The inverse of its chance of being drawn, to any scale."""
    sample: tuple[int, int]


def false_shares(site: str, trials: Iterable[Trial]) -> Iterator[FalseShare]:
    """Yield stretches of whole blocks that cover the periods of the samples that are large enough."""
    for (sensor, call_type), group in groupby(sorted(trials), lambda trial: trial[:2]):
        own = list(group)
        sizes = Counter(sample for sample, _ in {(t.sample, t.time_ns) for t in own})
        enough = (t for t in own if sizes[t.sample] >= LEAST_SAMPLE)
        periods = {(min(t.sample[0], t.time_ns), max(t.sample[1], t.time_ns + 1)) for t in enough}
        for start_ns, end_ns in widened(periods, BLOCK):
            inside = [trial for trial in own if start_ns <= trial.time_ns < end_ns]
            for first_ns, last_ns, share, draws in _stretches(inside, start_ns, end_ns):
                yield FalseShare(
                    site=site,
                    sensor=sensor,
                    call_type=call_type,
                    start_ns=first_ns,
                    end_ns=last_ns,
                    share=round(share, 4),
                    draws=np.rint(255 * draws).astype(np.uint8).tobytes(),
                )


def true_draws(
    rows: Sequence[FalseShare], places: np.ndarray, amounts: np.ndarray, groups: np.ndarray, count: int
) -> np.ndarray:
    """Return, for each of ``count`` groups and each draw, how much of the group's amounts is true.

    Amount i lies in the stretch ``rows[places[i]]``, and belongs to the group numbered ``groups[i]``.
    """
    draws = np.frombuffer(b"".join(row.draws for row in rows), np.uint8).reshape(-1, DRAWS)
    return sparse.csr_array((amounts, (groups, places)), (count, len(rows))) @ (1 - draws / 255)


def true_share(
    rows: Sequence[FalseShare],
    times_ns: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    certain: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weighted share of true calls in each of ``count`` groups, and its variance.

    ``rows`` are the stretches of one sensor and type in order of time. The share is NaN for a group with
    a call that is neither ``certain`` to be true nor in a stretch.
    """
    parts = weights[~certain] / np.bincount(groups, weights)[groups[~certain]]
    times_ns, groups = times_ns[~certain], groups[~certain]
    places = np.searchsorted([row.start_ns for row in rows], times_ns, "right") - 1
    known = times_ns < np.array([*(row.end_ns for row in rows), 0])[places]
    false = np.where(known, np.array([*(row.share for row in rows), 0])[places], np.nan)
    draws = true_draws(rows, places[known], parts[known], groups[known], count) if rows else [[0]]
    return 1.0 - np.bincount(groups, parts * false, count), np.var(draws, axis=1)


def _stretches(
    trials: list[Trial], start_ns: int, end_ns: int
) -> Iterator[tuple[int, int, float, np.ndarray]]:
    """A stretch runs from one block with a verdict to the next. Its state changes anywhere in it."""
    false, weights = (np.array([getattr(t, name) for t in trials], float) for name in ("false", "weight"))
    fitted = _gibbs(false, weights / weights.mean())
    blocks, firsts, counts = np.unique(
        [t.time_ns // BLOCK for t in trials], return_index=True, return_counts=True
    )
    of_blocks = np.add.reduceat(fitted, firsts) / counts[:, None]
    before, after = np.r_[of_blocks[:1], of_blocks], np.r_[of_blocks, of_blocks[-1:]]
    rng = np.random.default_rng(0)
    mixed = (before + (after - before) * rng.random(before.shape)).clip(1e-6, 1 - 1e-6)
    draws = rng.beta(_CONCENTRATION * mixed, _CONCENTRATION * (1 - mixed))
    # The prior pulls every share towards a half. Scaling them to the sample's own share takes that out.
    shares = (before + after).mean(axis=1) / 2
    mean, seen = np.average([fitted.mean(axis=1), false], axis=1, weights=weights)
    shares = shares * seen / mean if seen < mean else 1 - (1 - shares) * (1 - seen) / (1 - mean)
    edges = [start_ns, *(blocks * BLOCK).tolist(), end_ns]
    return (own for own in zip(edges, edges[1:], shares.tolist(), draws, strict=False) if own[0] < own[1])


@kernel
def _gibbs(false: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return draws of the false share at each verdict, as (verdicts, draws). The priors are Jeffreys'."""
    np.random.seed(0)
    count = len(false)
    states, in_spell = false.astype(np.int64), np.empty(count)
    fitted = np.empty((count, DRAWS))
    for sweep in range(-_BURN_IN, DRAWS * _THINNING):
        seen, moves = np.full((2, 2), 0.5), np.full((2, 2), 0.5)
        for i in range(count):
            seen[states[i], int(false[i])] += weights[i]
            moves[states[i - 1], states[i]] += i > 0
        share = np.array([np.random.beta(seen[s, 1], seen[s, 0]) for s in range(2)]).clip(1e-9, 1 - 1e-9)
        enter = np.array([np.random.beta(moves[s, 1], moves[s, 0]) for s in range(2)]).clip(1e-9, 1 - 1e-9)
        if sweep >= 0:
            fitted[:, sweep // _THINNING] = share[states]
        # Filter forwards, and then draw the states backwards.
        expected = enter[0] / (enter[0] + 1 - enter[1])
        for i in range(count):
            ratio = share[1] / share[0] if false[i] else (1 - share[1]) / (1 - share[0])
            odds = expected / (1 - expected) * ratio ** weights[i]
            in_spell[i] = odds / (1 + odds)
            expected = enter[0] + in_spell[i] * (enter[1] - enter[0])
        calm, spell = 1.0, 1.0
        for i in range(count - 1, -1, -1):
            states[i] = (
                np.random.random() * (calm * (1 - in_spell[i]) + spell * in_spell[i]) < spell * in_spell[i]
            )
            calm, spell = (enter[0], enter[1]) if states[i] else (1 - enter[0], 1 - enter[1])
    return fitted
