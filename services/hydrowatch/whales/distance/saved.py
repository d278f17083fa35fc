"""Models saved for reuse, as JSON: one per site."""

from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.tables import replacing
from hydrowatch.whales.distance import joint, surface
from hydrowatch.whales.distance.cells import nearest
from hydrowatch.whales.distance.fitting import rank_logits
from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.model import Model, NoFitError, fit_model
from hydrowatch.whales.distance.sources import TERMS
from hydrowatch.whales.distance.survey import Survey
from hydrowatch.whales.distance.tally import Tally

_EVEN = 0.15
"""A density whose logarithm scatters less than this over the area may serve another array."""


class _File(msgspec.Struct):
    version: Literal[1, 2]
    sites: dict[str, msgspec.Raw]


class _FirstVersion(msgspec.Struct):
    """Version 1 holds a named curve of the range to one sensor, for an even density."""

    key: str
    rank: Literal[1, 2, 3, 4]
    slnr_edges_db: list[float]
    max_range_m: float
    theta: list[float]
    covariance: list[list[float]]
    calls: list[int]
    misfit: list[bool]
    at_sensor: list[float]

    def converted(self) -> Model:
        bins, given = len(self.calls), len(self.theta)
        shape = KEYS[self.key].shape if self.key in KEYS else None
        steepness = np.log([shape] * bins if shape else [])
        theta = np.r_[self.theta, steepness, np.full(bins, -20), 0, 0, rank_logits(self.rank)]
        covariance = np.pad(self.covariance, (0, len(theta) - given))
        poor = np.logical_or(self.misfit, np.less(self.at_sensor, 0.75)).tolist()
        return Model(
            self.key,
            self.slnr_edges_db,
            self.max_range_m,
            theta.tolist(),
            covariance.tolist(),
            self.calls,
            poor,
        )


def save_models(models: dict[str, Model], path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode({"version": 2, "sites": models}) + b"\n")


def saved_model(site: str, survey: Survey) -> Model | None:
    """The site's model in the file that the settings name, if they do. A lone model serves any site."""
    if not (path := survey.settings.model):
        return None
    try:
        file = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=_File)
        if site not in file.sites and len(file.sites) != 1:
            raise InputError(f"{path}: no model for the site {site!r}, only for {', '.join(file.sites)}")
        text = file.sites[site if site in file.sites else next(iter(file.sites))]
        if file.version == 1:
            model = msgspec.json.decode(text, type=_FirstVersion).converted()
        else:
            model = msgspec.json.decode(text, type=Model)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a model from `calls fit`: {error}") from None
    if model.slnr_edges_db != survey.slnr_edges.tolist():
        raise InputError(f"{path}: the model was fitted with other SLNR bins than the settings give")
    if model.max_range_m < survey.settings.max_range_m:
        raise InputError(
            f"{path}: the model was fitted out to {model.max_range_m:g} m only: lower max_range_m"
        )
    if not _is_intact(model, survey.bins):
        raise InputError(f"{path}: the model is damaged")
    if model.sensors_needed > survey.layouts.sum(1).max():
        raise InputError(f"{path}: the model needs {model.sensors_needed} working sensors")
    if model.bumps and not _serves(model, survey):
        raise InputError(f"{path}: the model holds the uneven density around other sensors: fit it anew")
    return model


def model_or_reason(survey: Survey, tally: Tally) -> Model | NoFitError:
    try:
        return fit_model(survey, tally)
    except NoFitError as reason:
        return reason


def _serves(model: Model, survey: Survey) -> bool:
    """A map of density holds only where it was fitted, unless it is flat."""
    fitted = np.array(model.sensors) @ [1, 1j]
    bumps = np.array(model.bumps)
    log_density = surface.bump_values(bumps, bumps[:, :2] @ [1, 1j]) @ model.parameters.heights
    return bool(log_density.std() < _EVEN or nearest(survey.places, fitted)[1].max() < model.max_range_m / 5)


def _is_intact(model: Model, bins: int) -> bool:
    size = len(model.theta)
    return (
        model.key in (*KEYS, joint.FLEXIBLE)
        and size == joint.PER_BIN * bins + joint.SHARED + len(model.bumps)
        and len(model.calls) == len(model.poor) == bins
        and min(model.calls) >= 0 < sum(model.calls)
        and max(map(abs, model.theta)) < 100
        and [len(row) for row in model.covariance] == [size] * size
        and all(min(bump[2:4]) > 0 and model.sensors for bump in model.bumps)
        and (
            not model.sources
            or (
                len(model.sources.terms) == TERMS
                and 0 < model.sources.spread_db < 500
                and model.least_area_km2 > 0
            )
        )
    )
