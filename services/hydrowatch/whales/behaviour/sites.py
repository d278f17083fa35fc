"""A site's behavioural response, as tables and as sentences."""

import pandas as pd

from hydrowatch.core.times import HOUR
from hydrowatch.whales.behaviour import results
from hydrowatch.whales.behaviour.findings import findings
from hydrowatch.whales.behaviour.study import Study


class Response:
    def __init__(self, study: Study, now_ns: int, reference_db: float | None) -> None:
        self.study, self.density = study, study.densities(now_ns, reference_db)
        for edge in ("window_end", "window_start"):
            self.density.insert(0, edge, pd.to_datetime(self.density.pop(f"{edge}_ns"), unit="ns", utc=True))
        self.slopes, self.curves = results.slopes(study), results.curves(study)
        self.distributions, self.findings = results.distributions(study), list(findings(self.slopes))

    @property
    def notes(self) -> list[str]:
        """Say what could not be worked out, and why."""
        study, notes = self.study, []
        if not study.can_unmask:
            notes.append(f"Nothing is unmasked, for want of a localization function: {study.model}.")
        elif study.density_case(False) not in study.regressions:
            notes.append("There is no behavioural correction: too few calls without airguns.")
        elif study.airguns.any() and study.density_case(True) not in study.regressions:
            notes.append("The behavioural correction is for noise alone: too few calls with airguns.")
        if study.record is None:
            hours = len(study.windows.effort) * study.windows.length_ns / HOUR
            notes.append(
                f"Without a noise record (--noise), calls were counted only in the {hours:,.0f} hours "
                f"in which a call beyond {study.ranges_m[0] / 1000:g} km showed the noise."
            )
        return notes
