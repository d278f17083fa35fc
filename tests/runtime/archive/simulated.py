"""A small simulated archive, and commands that run in the test's own process, which is quicker."""

from functools import cached_property
from importlib import import_module
from pkgutil import iter_modules

from msgspec import structs
from typer.testing import CliRunner

from hydrowatch import cli
from hydrowatch.core import times
from hydrowatch.core.errors import HydrowatchError
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.results.reader import Reader
from hydrowatch.simulate import station
from tests.noise.levels.ocean import noise

CHANNELS = ("XX.ONE..EDH", "XX.TWO.10.EDH")
MIDNIGHT = times.parse("2020-01-08")
DAYS = ("--channel", "XX.*", "--from", "2020-01-07", "--to", "2020-01-09")


def run(*args, ok=True):
    """Return all that a command prints, with its error."""
    for module in iter_modules(cli.__path__):
        import_module(f"{cli.__name__}.{module.name}")
    result = CliRunner().invoke(cli.app, list(map(str, args)))
    if result.exception and not isinstance(result.exception, HydrowatchError):
        raise AssertionError(result.output) from result.exception
    text = result.output + str(result.exception or "")
    assert (result.exit_code == 0) == ok, text
    return text


def rows(db, kind=MinuteLevels):
    with Reader.open(db) as reader:
        return [structs.replace(row, revision=0) for row in reader.read(kind)]


class Archive:
    """Two hydrophones for 40 minutes around midnight, in day files. The second has a gap."""

    def __init__(self, folder):
        self.root, self.folder, self.xml = folder, folder / "sds", folder / "station.xml"
        self.folder.mkdir()
        station.inventory(map(station.channel_epoch, CHANNELS), self.xml)
        for seed, channel in enumerate(CHANNELS):
            records = station.miniseed(channel, MIDNIGHT - 20 * times.MINUTE, 250, noise(40, seed))
            half = len(records) // 2 + 5
            later = records[half : half + 300] + records[half + 300 + 100 * seed :]
            for day, part in (("007", records[:half]), ("008", later)):
                (self.folder / f"{channel}.D.2020.{day}").write_bytes(b"".join(part))
        self.files = sorted(self.folder.iterdir())

    @cached_property
    def rows(self):
        """The minutes of a plain local replay."""
        run("replay", self.folder, "--inventory", self.xml, "--db", self.root / "plain.db")
        found = rows(self.root / "plain.db")
        assert sum(row.quality == "ok" for row in found) >= 78
        return found
