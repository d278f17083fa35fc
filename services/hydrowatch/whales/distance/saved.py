"""Models saved for reuse, as JSON: one per site."""

from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from hydrowatch.core.errors import InputError
from hydrowatch.tables import replacing
from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.model import Model, NoFitError, fit_model
from hydrowatch.whales.distance.survey import Survey


class _File(msgspec.Struct):
    version: Literal[1]
    sites: dict[str, Model]


def save_models(models: dict[str, Model], path: Path) -> None:
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode(_File(1, models)) + b"\n")


def saved_model(site: str, survey: Survey) -> Model | None:
    """The site's model in the file that the settings name, if they do. A lone model serves any site."""
    if not (path := survey.settings.model):
        return None
    try:
        models = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=_File).sites
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a model from `calls fit`: {error}") from None
    if site not in models and len(models) != 1:
        raise InputError(f"{path}: no model for the site {site!r}, only for {', '.join(models)}")
    model = models.get(site) or next(iter(models.values()))
    if model.slnr_edges_db != survey.slnr_edges.tolist():
        raise InputError(f"{path}: the model was fitted with other SLNR bins than the settings give")
    if model.max_range_m < survey.settings.max_range_m:
        raise InputError(
            f"{path}: the model was fitted out to {model.max_range_m:g} m only: lower max_range_m"
        )
    if not 1 <= model.rank <= survey.ranks:
        raise InputError(f"{path}: the model needs {model.rank} working sensors: raise min_sensors to that")
    if not _is_intact(model, survey.shape[2]):
        raise InputError(f"{path}: the model is damaged")
    return model


def model_or_reason(survey: Survey, counts: np.ndarray) -> Model | NoFitError:
    try:
        return fit_model(survey, counts)
    except NoFitError as reason:
        return reason


def _is_intact(model: Model, bins: int) -> bool:
    size = len(model.theta)
    return (
        model.key in KEYS
        and size == KEYS[model.key].size * bins
        and len(model.calls) == len(model.misfit) == len(model.at_sensor) == bins
        and min(model.calls) >= 0 < sum(model.calls)
        and max(map(abs, model.theta)) < 100
        and [len(row) for row in model.covariance] == [size] * size
        and bool(np.linalg.eigvalsh(model.covariance)[0] > 0)
    )
