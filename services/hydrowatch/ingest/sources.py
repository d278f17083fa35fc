"""The live sources that the settings name."""

from pathlib import Path

from hydrowatch.config import Settings
from hydrowatch.errors import InputError
from hydrowatch.ingest.seedlink import SeedLinkSource
from hydrowatch.ingest.watch import WatchedFolder
from hydrowatch.runtime.intake import Source


def sources(settings: Settings) -> list[Source]:
    ingest = settings.ingest
    chosen: list[Source] = [SeedLinkSource(address, ingest) for address in ingest.seedlink]
    chosen += [WatchedFolder(Path(folder), ingest.scan_s, database=settings.db) for folder in ingest.watch]
    if not chosen:
        raise InputError("name a source: --seedlink HOST:PORT or --watch DIR")
    return list({source.name: source for source in chosen}.values())
