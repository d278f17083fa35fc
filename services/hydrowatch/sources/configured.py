"""The live sources that the settings name."""

from pathlib import Path

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.sources.contract import Source
from hydrowatch.sources.seedlink import SeedLinkSource
from hydrowatch.sources.watch import WatchedFolder


def sources(settings: Settings) -> list[Source]:
    ingest = settings.ingest
    chosen: list[Source] = [SeedLinkSource(address, ingest) for address in ingest.seedlink]
    chosen += [WatchedFolder(Path(folder), ingest.scan_s, settings.db, settings) for folder in ingest.watch]
    if not chosen:
        raise InputError("name a source: --seedlink HOST:PORT or --watch DIR")
    return list({source.name: source for source in chosen}.values())
