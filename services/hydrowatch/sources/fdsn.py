"""An FDSN data centre: its station service gives responses, and its dataselect service gives records."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

from hydrowatch.core import times
from hydrowatch.core.config.archive import ArchiveSettings
from hydrowatch.core.download import WEB, DownloadError, TooLargeError, UnreachableError, download
from hydrowatch.core.errors import InputError
from hydrowatch.core.names import channel_name
from hydrowatch.core.times import HOUR, MINUTE, SECOND
from hydrowatch.waveform import records

REFUSALS = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
_CODES = ("network", "station", "location", "channel")
_WIDER_NS = 2 * HOUR
_SLACK_NS = SECOND // 100


def full_pattern(pattern: str) -> str:
    """Complete a pattern such as ``IM.H11*`` to its four codes."""
    codes = pattern.strip().split(".")
    if len(codes) > len(_CODES):
        raise InputError(f"{pattern!r} is not a channel pattern: write NET.STA.LOC.CHA, as in IM.H11*..EDH")
    return ".".join([code.strip("-") for code in codes] + ["*"] * (len(_CODES) - len(codes)))


@dataclass(eq=False)
class DataCentre:
    url: str
    settings: ArchiveSettings
    login: tuple[str, str] | None = field(default=None, repr=False)
    _has_answered: bool = False
    _next_request_at: float = 0

    @classmethod
    def at(cls, url: str, settings: ArchiveSettings) -> "DataCentre":
        """Take the centre's address, or that of any of its services."""
        if not url.startswith(WEB) or "@" in url:
            raise InputError(
                "--fdsn takes an address such as https://service.example.org. "
                "A login goes into the settings archive.username and archive.password"
            )
        url = url.partition("/fdsnws")[0].rstrip("/")
        if settings.username:
            return cls(url, settings, (settings.username, settings.password))
        return cls(url, settings, _login_for_token(url, settings) if settings.token_file else None)

    def station_xml(self, pattern: str, start_ns: int, end_ns: int) -> Iterator[bytes]:
        """Yield the inventories that match. The station is tried as typed, in upper and in lower case."""
        network, station, *rest = pattern.upper().split(".")
        stations = (pattern.split(".")[1], station, station.lower())
        spellings = dict.fromkeys([*(".".join([network, code, *rest]) for code in stations), pattern])
        for spelling in spellings:
            try:
                reply = self._ask("station", spelling, start_ns, end_ns, level="response")
            except DownloadError as error:
                if error.status == HTTPStatus.BAD_REQUEST and spelling != pattern.upper():
                    continue
                raise
            if reply is not None:
                yield reply
                if not {"*", "?"} & set(station):
                    return

    def refusal(self, channel: str, start_ns: int) -> int | None:
        """Ask for a moment of a channel, and return the status if the centre denies access."""
        try:
            self._ask("dataselect", channel, start_ns, start_ns + SECOND)
        except DownloadError as error:
            return error.status if error.status in REFUSALS else None
        return None

    def wait_for_turn(self) -> None:
        """Sleep until this connection may make its next request."""
        time.sleep(max(0, self._next_request_at - time.monotonic()))
        self._next_request_at = 0  # Another machine's clock would give it another meaning.

    def records(self, channel: str, start_ns: int, end_ns: int) -> Iterator[bytes]:
        """Yield the whole records that reach into a time, and nothing if the centre says that it has none.

        ``channel`` is spelt as the centre spells it.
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
            rows = records.by_channel(data, table).get(channel_name(channel), table[:0])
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
        if self.login and service == "dataselect":
            try:
                return self._get("dataselect/1/queryauth", query, self.login)
            except DownloadError as error:
                # This means "no data", or else that the centre takes no logins and may have open data.
                if error.status != HTTPStatus.NOT_FOUND:
                    raise
        try:
            return self._get(f"{service}/1/query", query | more)
        except DownloadError as error:
            if error.status == HTTPStatus.NOT_FOUND and self._answers(service):
                return None
            if (
                error.status in REFUSALS
                and self.login
                and service == "dataselect"
                and self._takes_logins(query)
            ):
                return None
            raise

    def _takes_logins(self, query: dict[str, str]) -> bool:
        """Tell whether ``queryauth`` exists, in which case it asks for a login and its 404 means no data."""
        try:
            self._get("dataselect/1/queryauth", query)
        except UnreachableError:
            raise
        except DownloadError as error:
            return error.status == HTTPStatus.UNAUTHORIZED
        return False

    def _answers(self, service: str) -> bool:
        """Tell a centre that says 404 for "no data" from a wrong address."""
        if not self._has_answered:
            with suppress(DownloadError):
                self._get(f"{service}/1/version", {})
        return self._has_answered

    def _get(self, path: str, query: dict[str, str], login: tuple[str, str] | None = None) -> bytes | None:
        self.wait_for_turn()
        # A login takes two requests: one for the challenge, and one with the answer.
        self._next_request_at = time.monotonic() + self.settings.spacing_s * (2 if login else 1)
        reply = download(f"{self.url}/fdsnws/{path}", self.settings, query, login=login)
        self._has_answered = True
        return reply


def _login_for_token(url: str, settings: ArchiveSettings) -> tuple[str, str] | None:
    """Exchange an EIDA token for a temporary login. A centre outside EIDA has no such service."""
    if not url.startswith("https://") and urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"):
        raise InputError(f"{url}: an EIDA token is sent only to an address with https://")
    try:
        token = Path(settings.token_file).expanduser().read_bytes()
    except OSError as error:  # The setting may hold the token itself, so it is not repeated.
        raise InputError(f"the file in archive.token_file cannot be read: {error.strerror}") from None
    if not token.strip():
        raise InputError("the file in archive.token_file is empty")
    try:
        reply = download(f"{url}/fdsnws/dataselect/1/auth", settings, secret=token) or b""
    except UnreachableError:
        raise
    except DownloadError as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return None
        raise InputError(
            f"{error}. The centre does not take the EIDA token, which may have expired"
        ) from None
    user, _, password = reply.decode(errors="replace").strip().partition(":")
    return user, password
