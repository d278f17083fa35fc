"""Models saved for reuse, as JSON: one for each site and type of call."""

from pathlib import Path

import msgspec

from hydrowatch.core.errors import InputError
from hydrowatch.tables import replacing
from hydrowatch.whales.distance.joint import FLEXIBLE, Parameters
from hydrowatch.whales.distance.keys import KEYS
from hydrowatch.whales.distance.model import Model, NoFitError
from hydrowatch.whales.distance.surface import FAMILIES
from hydrowatch.whales.distance.survey import Survey

_VERSION = 3


class _ModelFile(msgspec.Struct):
    version: int
    sites: msgspec.Raw


def save_models(models: dict[str, dict[str, Model]], path: Path) -> None:
    """``models`` are by site, and then by type of call."""
    with replacing(path) as draft:
        draft.write_bytes(msgspec.json.encode({"version": _VERSION, "sites": models}) + b"\n")


def saved_model(site: str, call_type: str, survey: Survey) -> Model | None:
    """Return the model in the file that the settings name, if they do.

    A lone site's models serve any site, and a model of calls without a type serves every type.
    """
    if not (path := survey.settings.model):
        return None
    sites = _read(path)
    if site not in sites and len(sites) != 1:
        raise InputError(f"{path}: no model for the site {site!r}, only for {', '.join(sites)}")
    models = sites[site if site in sites else next(iter(sites))]
    if not (model := models.get(call_type) or models.get("")):
        raise NoFitError("the saved model is for other types of call: " + ", ".join(models))
    if model.slnr_edges_db != survey.slnr_edges.tolist():
        raise InputError(f"{path}: the model was fitted with other SLNR bins than the settings give")
    if model.max_range_m < survey.settings.max_range_m:
        raise InputError(f"{path}: the model reaches to {model.max_range_m:g} m only: lower max_range_m")
    if not _is_intact(model, survey.bins):
        raise InputError(f"{path}: the model is damaged")
    if model.sensors_needed > survey.layouts.sum(1).max():
        raise InputError(f"{path}: the model needs {model.sensors_needed} working sensors")
    return model


def _read(path: str) -> dict[str, dict[str, Model]]:
    try:
        file = msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=_ModelFile)
        if file.version == _VERSION:
            return msgspec.json.decode(file.sites, type=dict[str, dict[str, Model]])
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a model from `calls fit`: {error}") from None
    raise InputError(
        f"{path} is from another version. Fit it anew with `hydrowatch calls fit`, from the same calls"
    )


def _is_intact(model: Model, bins: int) -> bool:
    size, sources = Parameters.size(bins), model.sources
    return (
        model.key in (*KEYS, FLEXIBLE)
        and (len(model.theta), len(model.calls)) == (size, bins)
        and len(model.unevenness) == FAMILIES * (model.key == FLEXIBLE)
        and min(model.calls) >= 0 < sum(model.calls)
        and max(map(abs, [*model.theta, *model.unevenness])) < 100
        and [len(row) for row in model.covariance] == [size] * size
        and (not sources or (sources.spread_db > 0 and model.least_area_km2 > 0))
        and 0 <= model.floor < bins
    )
