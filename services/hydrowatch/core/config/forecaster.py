"""Settings of the baseline and its alerts."""

from typing import Annotated

from msgspec import Meta

from hydrowatch.core.config.base import Section


class ForecasterSettings(Section, frozen=True):
    false_alerts_per_year: Annotated[float, Meta(ge=1e-6, le=5)] = 0.15
    """The sensitivity: how often a series that has not changed may raise an alert."""
    min_shift_db: Annotated[float, Meta(ge=0, le=100)] = 0.5
    """Smaller shifts raise no alert, however certain they are."""
    learning_weeks: Annotated[int, Meta(ge=26, le=520)] = 52
    """Until a series has this many weeks with a P10, it is young: only sudden steps are judged."""
    accept_after_weeks: Annotated[int, Meta(ge=2, le=104)] = 40
    """A shift that lasts this long becomes the new normal by itself."""
    history_years: Annotated[int, Meta(ge=3, le=50)] = 12
    """The baseline is trained on this many of the latest years."""
    judge_from_weeks: Annotated[int, Meta(ge=12, le=520)] = 12
    """A series is not judged at all until it has this many weeks with a P10, or `learning_weeks` if fewer."""

    @property
    def first_judged(self) -> int:
        """The number of weeks with a P10 that a forecast needs."""
        return min(self.judge_from_weeks, self.learning_weeks)

    def __post_init__(self) -> None:
        if self.learning_weeks > 26 * self.history_years:
            raise ValueError("learning_weeks must be at most half of history_years")
