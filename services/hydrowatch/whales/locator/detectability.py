"""How many of a sensor's calls it still hears as the noise rises, learned from its own detections.

A call that is detected with a margin of 10 dB would be lost in 10 dB more noise. Quiet hours therefore
show what share of the calls would survive in loud ones. Calls that were lost already are never seen, so
the shares are chained decibel by decibel, as in the estimator of Lynden-Bell (1971) for truncated data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.ndimage import gaussian_filter1d

from hydrowatch.core.messages.detections import BLOCK, CLEAR_MARGIN_DB, NOISE_STEP_DB, Detectability
from hydrowatch.core.state import State
from hydrowatch.whales.backlog import BLOCKS_A_DAY

_SMOOTHING_DB, _NEAR_DB = 0.6, 2.0
_PRIOR_CALLS = 3.0
"""Where fewer calls than this show the loss, it leans on the mean loss, and that on the spreading law."""


class BlockCalls(Struct, array_like=True):
    """This is what one block of one sensor adds. Levels are counted in steps of ``NOISE_STEP_DB``."""

    noise: int
    seconds: int
    calls: int
    margins: list[int]
    """Each clear call has its margin here, less ``CLEAR_MARGIN_DB``."""

    @classmethod
    def of(cls, noise_db: float, coverage: float, margins_db: list[float]) -> "BlockCalls":
        clear = [steps(margin - CLEAR_MARGIN_DB) for margin in margins_db if margin >= CLEAR_MARGIN_DB]
        return cls(steps(noise_db), round(coverage * BLOCK / 1e9), len(margins_db), clear)


class _AtNoise(NamedTuple):
    """These are the sums at one step of noise."""

    seconds: int = 0
    calls: int = 0
    clear: int = 0
    lost: int = 0
    """So many clear calls, heard at any noise level, would stop being clear just above this one."""


def steps(level_db: float) -> int:
    return int(np.floor(level_db / NOISE_STEP_DB + 1e-3))


class DetectabilityLearner:
    """The learner keeps sums by noise level, and each block's part in them so that it can be revised."""

    def __init__(
        self, site: str, state: State, spreading_db: float, reference_db: Callable[[str], float | None]
    ) -> None:
        """``reference_db`` gives the reference noise level of a call type, where one is set."""
        self._site, self._state, self._reference_db = site, state, reference_db
        # Among evenly spread whales, the area that is heard shrinks by this much with each step.
        self._assumed_loss = 1 - 10 ** (-2 * NOISE_STEP_DB / max(spreading_db, 5))

    def update(
        self, sensor: str, call_type: str, blocks: dict[int, BlockCalls | None]
    ) -> Detectability | None:
        """Put these blocks in the place of their earlier versions, and return the new curve."""
        sums = self._state.get(f"noise sums/{call_type}/{sensor}", dict[int, _AtNoise]) or {}
        for day in {block // BLOCKS_A_DAY for block in blocks}:
            name = f"noise parts/{day}/{call_type}/{sensor}"
            parts = self._state.get(name, dict[int, BlockCalls]) or {}
            for block in (block for block in blocks if block // BLOCKS_A_DAY == day):
                if old := parts.pop(block, None):
                    _add(sums, old, -1)
                if new := blocks[block]:
                    _add(sums, parts.setdefault(block, new), 1)
            self._state.put(name, parts)
        sums = {step: sums[step] for step in sorted(sums) if any(sums[step])}
        self._state.put(f"noise sums/{call_type}/{sensor}", sums)
        return self._curve(sensor, call_type, sums) if any(found.seconds for found in sums.values()) else None

    def _curve(self, sensor: str, call_type: str, sums: dict[int, _AtNoise]) -> Detectability:
        heard = [step for step, found in sums.items() if found.seconds or found.calls]
        reference_db = self._reference_db(call_type)
        chosen = [] if reference_db is None else [steps(reference_db)]
        first = min(heard + chosen)
        table = np.zeros((max([*sums, *chosen]) - first + 1, 4))
        table[np.array(list(sums)) - first] = list(sums.values())
        seconds, calls, clear, lost = table.T
        reference = chosen[0] - first if chosen else int(seconds.cumsum().searchsorted(seconds.sum() / 2))

        present = clear.cumsum() - lost.cumsum() + lost
        mean_loss = (lost.sum() + _PRIOR_CALLS) / (present.sum() + _PRIOR_CALLS / self._assumed_loss)
        lost, present = gaussian_filter1d([lost, present], _SMOOTHING_DB / NOISE_STEP_DB, mode="constant")
        loss = (lost + _PRIOR_CALLS * mean_loss) / (present + _PRIOR_CALLS)
        log_share = np.r_[0, np.log1p(-loss).cumsum()]
        # Faint calls are added in the proportion that is seen near each noise level.
        width = _NEAR_DB / NOISE_STEP_DB
        near = gaussian_filter1d([calls, clear], width, mode="constant") * width * np.sqrt(2 * np.pi)
        per_clear = (near[0] + 30 * (calls.sum() + 1) / (clear.sum() + 1)) / (near[1] + 30)
        log_share = log_share[:-1] + np.log(per_clear)
        shares = np.exp((log_share - log_share[reference]).clip(-30, 30))[: max(heard) - first + 1]
        return Detectability(
            site=self._site,
            sensor=sensor,
            call_type=call_type,
            reference_noise_db=reference_db or round((first + reference + 0.5) * NOISE_STEP_DB, 2),
            first_db=round(first * NOISE_STEP_DB, 2),
            shares=[float(f"{share:.4g}") for share in shares],
            clear_calls=int(clear.sum()),
        )


def _add(sums: dict[int, _AtNoise], part: BlockCalls, sign: int) -> None:
    changes = [(part.noise, _AtNoise(part.seconds, part.calls, len(part.margins)))]
    for step, change in changes + [(part.noise + margin, _AtNoise(lost=1)) for margin in part.margins]:
        sums[step] = _AtNoise(
            *(a + sign * b for a, b in zip(sums.get(step, _AtNoise()), change, strict=True))
        )
