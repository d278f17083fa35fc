"""HTTP downloads that wait and try again when a server is busy or a connection fails."""

import logging
import re
import time
from http import HTTPStatus

from hydrowatch.core.config.archive import ArchiveSettings
from hydrowatch.core.errors import HydrowatchError

log = logging.getLogger(__name__)

WEB = ("http://", "https://")
MOST_BYTES = 2**28
_LONGEST_PAUSE_S = 300
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.BAD_GATEWAY, HTTPStatus.SERVICE_UNAVAILABLE)


class DownloadError(HydrowatchError):
    """A request has failed for good. ``status`` is that of the server's refusal, if it sent one."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class UnreachableError(DownloadError):
    """The server does not answer or stays busy, so other requests will probably fail too."""


class TooLargeError(DownloadError):
    """The reply would be too large, and a request for less may succeed."""


def download(
    url: str,
    settings: ArchiveSettings,
    query: dict[str, str] | None = None,
    *,
    login: tuple[str, str] | None = None,
    secret: bytes | None = None,
) -> bytes | None:
    """Return the body of the reply, or None if the server says that it has no data (status 204).

    ``login`` is a user and password for digest authentication. A ``secret`` is posted, and follows no
    redirection.
    """
    import requests

    shown = without_secrets(url)
    for attempt in range(1, settings.attempts + 1):
        pause_s: float = 2 ** (attempt - 1)
        try:
            with requests.request(
                "POST" if secret else "GET",
                url,
                params=query,
                data=secret,
                auth=requests.auth.HTTPDigestAuth(*login) if login else None,
                allow_redirects=not secret,
                headers={"User-Agent": "hydrowatch"},
                timeout=settings.timeout_s,
                stream=True,
            ) as reply:
                status = reply.status_code
                if status == HTTPStatus.NO_CONTENT:
                    return None
                body = bytearray()
                for block in reply.iter_content(2**20):
                    body += block
                    if len(body) > MOST_BYTES:
                        raise TooLargeError(f"{shown}: the reply is larger than {MOST_BYTES >> 20} MiB")
                if status == HTTPStatus.OK:
                    return bytes(body)
        except ValueError:
            raise DownloadError(f"{shown} is not a valid URL") from None
        except requests.RequestException as error:
            kind: type[DownloadError] = UnreachableError
            cause = _root_cause(error)
        else:
            # A page of error may quote the request, with its secret.
            text = "" if secret else re.sub(r"<[^>]*>", " ", body[:2000].decode(errors="replace"))
            cause = f"status {status} {' '.join(text.split())[:160] or reply.reason}"
            kind = UnreachableError if status in _BUSY else DownloadError
            if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
                raise TooLargeError(f"{shown}: {cause}")
            if status < 500 and status not in (*_BUSY, HTTPStatus.REQUEST_TIMEOUT):
                raise DownloadError(f"{shown}: {cause}", status)
            pause_s = max(_asked_pause_s(reply.headers.get("Retry-After"), pause_s), settings.spacing_s)
        if attempt < settings.attempts:
            log.info("%s: %s. Trying again in %.0f s", shown, cause, min(pause_s, _LONGEST_PAUSE_S))
            time.sleep(min(pause_s, _LONGEST_PAUSE_S))
    raise kind(f"{shown}: {cause}")


def without_secrets(url: str) -> str:
    """Drop a URL's user, password and query, which may hold a token."""
    return re.sub(r"//[^/]*@", "//", url).partition("?")[0]


def _asked_pause_s(header: str | None, default_s: float) -> float:
    from urllib3 import Retry, exceptions

    try:
        return Retry().parse_retry_after(header or "")
    except exceptions.InvalidHeader:
        return default_s


def _root_cause(error: BaseException) -> str:
    """Describe the innermost error, as the outer ones repeat the URL with any password in it."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)
