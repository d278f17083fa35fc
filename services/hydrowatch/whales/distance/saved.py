"""Models saved for reuse, as JSON: one for each site and type of call."""

from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.tables import replacing
from hydrowatch.whales.distance.fitting import rank_logits
from hydrowatch.whales.distance.joint import FLEXIBLE, Parameters
from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.model import Model, NoFitError
from hydrowatch.whales.distance.sources import TERMS
from hydrowatch.whales.distance.surface import FAMILIES
from hydrowatch.whales.distance.survey import Survey


class _File(msgspec.Struct):
    version: Literal[1, 2, 3]
    sites: dict[str, msgspec.Raw]
    """From version 3 on, each site has a model for each type of call."""


class _Earlier(Model, frozen=True):
    """Version 1 has only σ and b, and names the sensor that counts. Version 2 has one more value per bin."""

    rank: Literal[1, 2, 3, 4, None] = None

    def converted(self) -> Model:
        bins, theta, covariance = len(self.calls), np.array(self.theta), np.array(self.covariance)
        if self.rank:
            shape = KEYS[self.key].shape if self.key in KEYS else None
            theta = np.r_[theta, np.log([shape] * bins if shape else []), 0, 0, rank_logits(self.rank)]
        else:
            kept = ~np.isin(np.arange(len(theta)), range(2 * bins, 3 * bins))
            theta, covariance = theta[kept], covariance[np.ix_(kept, kept)]
        padded = np.pad(covariance, (0, len(theta) + 2 - len(covariance))).tolist()
        return Model(self.key, self.slnr_edges_db, self.max_range_m, [*theta, 0, 0], padded, self.calls)


def save_models(models: dict[str, dict[str, Model]], path: Path) -> None:
    """``models`` are by site, and then by type of call."""
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode({"version": 3, "sites": models}) + b"\n")


def saved_model(site: str, call_type: str, survey: Survey) -> Model | None:
    """Return the model in the file that the settings name, if they do.

    A lone site's models serve any site, and a model of calls without a type serves every type.
    """
    if not (path := survey.settings.model):
        return None
    try:
        file = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=_File)
        if site not in file.sites and len(file.sites) != 1:
            raise InputError(f"{path}: no model for the site {site!r}, only for {', '.join(file.sites)}")
        text = file.sites[site if site in file.sites else next(iter(file.sites))]
        if file.version == 3:
            models = msgspec.json.decode(text, type=dict[str, Model])
        else:
            models = {"": msgspec.json.decode(text, type=_Earlier).converted()}
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError, IndexError, RecursionError) as error:
        raise InputError(f"{path}: not a model from `calls fit`: {error}") from None
    if not (model := models.get(call_type) or models.get("")):
        raise NoFitError("the saved model is for other types of call: " + ", ".join(models))
    if file.version < 3 and model.key == FLEXIBLE:
        raise InputError(
            f"{path}: this model is from version 0.2, and holds one season's map of the whales. "
            "Fit it anew with `hydrowatch calls fit`, from the same calls"
        )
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
    return model


def _is_intact(model: Model, bins: int) -> bool:
    size, sources = Parameters.size(bins), model.sources
    return (
        model.key in (*KEYS, FLEXIBLE)
        and (len(model.theta), len(model.calls)) == (size, bins)
        and len(model.unevenness) == FAMILIES * (model.key == FLEXIBLE)
        and min(model.calls) >= 0 < sum(model.calls)
        and max(map(abs, [*model.theta, *model.unevenness])) < 100
        and [len(row) for row in model.covariance] == [size] * size
        and (not sources or (len(sources.terms) == TERMS and 0 < sources.spread_db < 100))
        and (not sources or model.least_area_km2 > 0)
    )
