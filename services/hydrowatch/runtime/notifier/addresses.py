"""The addresses that messages go to, through Apprise. An address is a secret, so it is known by a label."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from hashlib import scrypt
from urllib.parse import unquote

from apprise import Apprise, NotifyFormat, NotifyType

from hydrowatch.core.config.notify import NotifySettings
from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.runtime.notifier.news import Notice

_SCHEME = r"[a-zA-Z][a-zA-Z0-9]{1,15}(?=://)"
_TIMEOUT_S = 60


class DeliveryError(HydrowatchError):
    """A message did not reach its address."""


class Address:
    def __init__(self, url: str, number: int, kinds: Collection[str]) -> None:
        scheme = re.match(_SCHEME, url)
        self.label, self.kinds = f"address {number} ({scheme[0] if scheme else 'no scheme'})", kinds
        self._apprise = Apprise()
        if not scheme or not (service := Apprise.instantiate(url)):
            raise InputError(
                f"notification {self.label} is not one that Apprise can use. Write, for example, "
                "mailtos://USER:PASSWORD@HOST?to=ADDRESS, or jsons://HOST/PATH for a webhook at https://HOST/PATH"
            )
        self._apprise.add(service)
        self.digest = scrypt(url.encode(), salt=b"hydrowatch", n=2**14, r=8, p=1, dklen=8).hex()
        """Names the address in the database. The hash is a slow one, as the address may hold a password."""
        words = re.findall(r"[^:/@?&=,]{4,}", url[scheme.end() :])
        self._secrets = sorted({*words, *map(unquote, words)}, key=len, reverse=True)

    def send(self, notice: Notice) -> None:
        result = self._apprise.notify(
            notice.body, notice.title, NotifyType(notice.tone), NotifyFormat.TEXT, timeout=_TIMEOUT_S
        )
        if not result:
            cause = next((entry.message for entry in result.logs()), "it gave no reason")
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            raise DeliveryError(f"notification {self.label} did not take the message: {cause.rstrip('.')}")


def addresses(settings: NotifySettings) -> list[Address]:
    """Return each distinct address once, with the kinds of news that it gets."""
    logging.getLogger("apprise").propagate = False  # its messages quote parts of addresses
    kinds: dict[str, set[str]] = defaultdict(set)
    for urls, wanted in (
        (settings.urls, {"ocean", "instrument"}),
        (settings.ocean, {"ocean"}),
        (settings.instrument, {"instrument"}),
    ):
        # A variable's value was split at every comma, also at those between the recipients of one address.
        for url in re.split(rf",\s*(?={_SCHEME})", ",".join(urls)) if urls else []:
            kinds[url.strip()] |= wanted
    return [Address(url, number, wanted) for number, (url, wanted) in enumerate(kinds.items(), 1)]
