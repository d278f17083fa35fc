"""An FDSN data centre: its station service gives responses, and its dataselect service gives records."""

from collections.abc import Iterator
from dataclasses import dataclass

from hydrowatch.core import times
from hydrowatch.core.config.archive import ArchiveSettings
from hydrowatch.core.download import WEB, DownloadError, TooLargeError, download
from hydrowatch.core.errors import InputError
from hydrowatch.core.times import HOUR, MINUTE, SECOND
from hydrowatch.waveform import records

_CODES = ("network", "station", "location", "channel")
_WIDER_NS = 2 * HOUR
_SLACK_NS = SECOND // 100


def full_pattern(pattern: str) -> str:
    """Complete a pattern such as ``IM.H11*`` to its four codes."""
    codes = pattern.strip().upper().split(".")
    if len(codes) > len(_CODES):
        raise InputError(f"{pattern!r} is not a channel pattern: write NET.STA.LOC.CHA, as in IM.H11*..EDH")
    return ".".join([code.strip("-") for code in codes] + ["*"] * (len(_CODES) - len(codes)))


@dataclass(frozen=True)
class DataCentre:
    url: str
    settings: ArchiveSettings

    @classmethod
    def at(cls, url: str, settings: ArchiveSettings) -> "DataCentre":
        """Take the centre's address, or that of any of its services."""
        if not url.startswith(WEB) or "@" in url:
            raise InputError("--fdsn takes the address of open data, such as https://service.example.org")
        return cls(url.partition("/fdsnws")[0].rstrip("/"), settings)

    def station_xml(self, pattern: str, start_ns: int, end_ns: int) -> bytes | None:
        return self._ask("station", pattern, start_ns, end_ns, level="response")

    def records(self, channel: str, start_ns: int, end_ns: int) -> Iterator[bytes]:
        """Yield the whole records that reach into a time, and nothing if the centre says that it has none.

        A reply that was cut off can look like data that ends early, so the rest is always asked for again.
        """
        while start_ns < end_ns - _SLACK_NS:
            try:
                found = self._reply(channel, start_ns, end_ns)
            except TooLargeError:
                if end_ns - start_ns < 2 * MINUTE:
                    raise
                middle_ns = (start_ns + end_ns) // 2
                yield from self.records(channel, start_ns, middle_ns)
                start_ns = middle_ns
                continue
            if not found:
                return
            data, start_ns = found
            yield data

    def _reply(self, channel: str, start_ns: int, end_ns: int) -> tuple[bytes, int] | None:
        """Return the records of one reply and the time that they reach, or None if there are no more.

        EarthScope's portable server sends an empty reply when a window ends in the last hour of one of its
        files. So an empty reply is followed by a request for a longer window.
        """
        for wider_ns in (0, _WIDER_NS):
            data = self._ask("dataselect", channel, start_ns, end_ns + wider_ns - 1000)
            if data is None:
                return None
            table = records.scan(data)
            rows = records.by_channel(data, table).get(channel, table[:0])
            rows = rows[(rows["end_ns"] > start_ns) & (rows["start_ns"] < end_ns)]
            if len(rows):
                return records.gather(data, rows), int(rows["end_ns"].max())
            if len(table) and table[-1]["flags"] < records.JUNK:
                return None
        cause = f"its reply is unusable: {records.unreadable(table)[-1]}" if data else "its reply is empty"
        raise DownloadError(f'{self.url}: {cause}, and it does not say "no data"')

    def _ask(self, service: str, pattern: str, start_ns: int, end_ns: int, **more: str) -> bytes | None:
        query = dict(zip(_CODES, [code or "--" for code in pattern.split(".")], strict=True))
        for name, time_ns in (("starttime", start_ns), ("endtime", end_ns)):
            query[name] = f"{times.to_datetime(time_ns):%Y-%m-%dT%H:%M:%S.%f}"
        return download(f"{self.url}/fdsnws/{service}/1/query", self.settings, query | more)
