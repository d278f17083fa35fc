"""Settings: defaults, then a TOML file, then ``HYDROWATCH_*`` variables, then the command line."""

import os
import tomllib
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect

from hydrowatch.core.config.acute import AcuteSettings
from hydrowatch.core.config.archive import ArchiveSettings
from hydrowatch.core.config.audio import AudioSettings
from hydrowatch.core.config.base import Section
from hydrowatch.core.config.calls import CallsSettings
from hydrowatch.core.config.chorus import ChorusSettings
from hydrowatch.core.config.detector import DetectorSettings, LocatorSettings
from hydrowatch.core.config.forecaster import ForecasterSettings
from hydrowatch.core.config.levels import LevelsSettings, PercentilesSettings
from hydrowatch.core.config.live import IngestSettings, KafkaSettings
from hydrowatch.core.config.monitor import HttpSettings
from hydrowatch.core.config.notify import NotifySettings
from hydrowatch.core.config.sites import SitesSettings
from hydrowatch.core.config.sound import SoundSettings
from hydrowatch.core.errors import InputError

PREFIX = "HYDROWATCH_"
FILE_VARIABLE = PREFIX + "CONFIG"


class Settings(Section, frozen=True):
    db: str = "hydrowatch.db"
    """A SQLite path or a database URL."""
    inventory: tuple[str, ...] = ()
    """StationXML, RESP or dataless SEED files, folders of them, or their URLs."""
    archive: ArchiveSettings = ArchiveSettings()
    audio: AudioSettings = AudioSettings()
    ingest: IngestSettings = IngestSettings()
    kafka: KafkaSettings = KafkaSettings()
    levels: LevelsSettings = LevelsSettings()
    percentiles: PercentilesSettings = PercentilesSettings()
    forecaster: ForecasterSettings = ForecasterSettings()
    acute: AcuteSettings = AcuteSettings()
    sites: SitesSettings = SitesSettings()
    chorus: ChorusSettings = ChorusSettings()
    detector: DetectorSettings = DetectorSettings()
    locator: LocatorSettings = LocatorSettings()
    calls: CallsSettings = CallsSettings()
    http: HttpSettings = HttpSettings()
    sound: SoundSettings = SoundSettings()
    notify: NotifySettings = NotifySettings()

    def __repr__(self) -> str:
        return "Settings(...)"  # they hold passwords


def load(file: Path | str | None = None, **options: Any) -> Settings:
    """The settings in force. ``options`` are named like the variables: ``db``, ``kafka_servers``.

    An option that is None was not given. ``db`` without ``kafka_servers`` means that database and not Kafka,
    whatever the file and the variables say, so a trial cannot enter live results.
    """
    if options.get("db") and not options.get("kafka_servers"):
        options["kafka_servers"] = ""
    file = file or os.environ.get(FILE_VARIABLE)
    tree = _read(Path(file)) if file else {}
    places = {"_".join(path): (path, kind) for path, kind in _leaves(inspect.type_info(Settings))}
    variables = [name for name in os.environ if name.startswith(PREFIX) and name != FILE_VARIABLE]
    given = {name.removeprefix(PREFIX).lower().replace("__", "_"): os.environ[name] for name in variables}
    typed = {name: value for name, value in options.items() if value is not None}
    for name, value in (given | typed).items():
        if name not in places:
            known = [PREFIX + place.upper() for place in places]
            raise InputError(_unknown(PREFIX + name.upper(), known))
        (*tables, leaf), kind = places[name]
        if isinstance(value, str) and isinstance(kind, inspect.CollectionType):
            value = [item.strip() for item in value.split(",") if item.strip()]
        table = tree
        for step in tables:
            table = table.setdefault(step, {})
        table[leaf] = value
    try:
        settings = msgspec.convert(tree, Settings, strict=False)
        if kinds := [kind for site in settings.detector.sites.values() for kind in site.sought]:
            # Unless the user sets the band of the density, it takes in whatever the detector looks for.
            band = {"low_hz": min(k.low_hz for k in kinds), "high_hz": max(k.high_hz for k in kinds)}
            settings = msgspec.convert(tree | {"calls": band | tree.get("calls", {})}, Settings, strict=False)
        return settings
    except msgspec.ValidationError as error:
        at_fault = str(error).rpartition("$.")[2].rstrip("`").replace(".", "_")
        others = [] if at_fault in typed else [str(file)] * bool(file) + variables
        sources = ", ".join(others) or "options"
        raise InputError(f"settings ({sources}): {str(error).replace('$.', '')}") from None


def _leaves(kind: inspect.Type, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], inspect.Type]]:
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield from _leaves(field.type, (*path, field.name))
    else:
        yield path, kind


def _read(file: Path) -> dict[str, Any]:
    try:
        tree: dict[str, Any] = _match_names(
            tomllib.loads(file.read_text("utf-8-sig")), inspect.type_info(Settings)
        )
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: {error}") from None
    return tree


def _match_names(value: Any, kind: inspect.Type, path: str = "") -> Any:
    """Take names in any letter case and with hyphens, and a single value for a list of one."""
    if isinstance(kind, inspect.StructType):
        if not isinstance(value, dict):
            raise ValueError(f"{path.rstrip('.')} must be a table")
        fields = {field.name: field.type for field in kind.fields}
        matched = {}
        for written, item in value.items():
            name = written.lower().replace("-", "_")
            if name not in fields:
                raise ValueError(_unknown(path + written, [path + field for field in fields]))
            if name in matched:
                raise ValueError(f"{path}{name} is set twice")
            matched[name] = _match_names(item, fields[name], f"{path}{name}.")
        return matched
    if isinstance(kind, inspect.DictType) and isinstance(value, dict):
        return {name: _match_names(item, kind.value_type, f"{path}{name}.") for name, item in value.items()}
    if isinstance(kind, inspect.CollectionType):
        return [
            _match_names(item, kind.item_type, path)
            for item in (value if isinstance(value, list) else [value])
        ]
    return value


def _unknown(name: str, known: list[str]) -> str:
    return f"unknown setting {name}" + "".join(
        f" (did you mean {near}?)" for near in get_close_matches(name, known, 1)
    )
