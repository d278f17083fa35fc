"""The addresses that messages go to, through Apprise. An address is a secret, so it is known by a label."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection
from hashlib import scrypt
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

from apprise import Apprise, NotifyFormat, NotifyType
from apprise.conversion import text_to_markdown

from hydrowatch.core.config.notify import NotifySettings
from hydrowatch.core.errors import HydrowatchError, InputError
from hydrowatch.runtime.notifier.news import Notice

_SCHEME = r"[a-zA-Z][a-zA-Z0-9]{1,15}(?=://)"
_TIMEOUT_S, _ANSWER_S = 60, 45
_WEBHOOKS = ("json", "xml", "form")
_LOGIN_OPTIONS = ("user", "pass", "password", "port")


class DeliveryError(HydrowatchError):
    """A message did not reach its address."""


class Recipient:
    """One mailbox, channel or webhook. ``secrets`` are the parts of its address that no error may show."""

    def __init__(self, service: Any, label: str, secrets: list[str]) -> None:
        self.label, self._secrets = label, secrets
        self._apprise = Apprise()
        self._apprise.add(service)
        self._format = service.resolve_format(NotifyFormat.TEXT)

    def send(self, notice: Notice) -> None:
        title, body, form = notice.title, notice.body, NotifyFormat.TEXT
        if self._format == NotifyFormat.MARKDOWN:
            body, form = "\n\n".join(map(_as_markdown, filter(None, body.splitlines()))), self._format
        result = self._apprise.notify(body, title, NotifyType(notice.tone), form, timeout=_TIMEOUT_S)
        if not result:
            cause = next((entry.message for entry in result.logs()), "it gave no reason")
            for secret in self._secrets:
                cause = cause.replace(secret, "***")
            raise DeliveryError(f"notification {self.label} did not take the message: {cause.rstrip('.')}")


class Address:
    """One Apprise URL. Apprise fails it as a whole, so each of its recipients is sent to by itself."""

    def __init__(self, url: str, number: int, kinds: Collection[str]) -> None:
        scheme = re.match(_SCHEME, url)
        self.label, self.kinds = f"address {number} ({scheme[0] if scheme else 'no scheme'})", kinds
        if not scheme or not (service := _service(url)):
            raise InputError(
                f"notification {self.label} is not one that Apprise can use. Write, for example, "
                "mailtos://USER:PASSWORD@HOST?to=ADDRESS, or jsons://HOST/PATH for a webhook at https://HOST/PATH"
            )
        self.digest = scrypt(url.encode(), salt=b"hydrowatch", n=2**14, r=8, p=1, dklen=8).hex()
        """Names the address in the database. The hash is a slow one, as the address may hold a password."""
        words = re.findall(r"[^:/@?&=,]{4,}", url[scheme.end() :])
        secrets = sorted({*words, *map(unquote, words)}, key=len, reverse=True)
        self.recipients = [Recipient(service, self.label, secrets)]
        targets = getattr(service, "targets", None)
        if isinstance(targets, list) and len(service) == len(targets) > 1:
            self.recipients = []
            for place, target in enumerate(targets, 1):
                (alone := _service(url)).targets = [target]
                self.recipients.append(Recipient(alone, f"{self.label}, recipient {place}", secrets))


def _service(url: str) -> Any:
    """Return Apprise's service for a URL, set up as people expect, or None if there is none."""
    service: Any = Apprise.instantiate(url)
    if not service:
        return None
    scheme, options = url.partition(":")[0].lower().removesuffix("s"), dict(parse_qsl(url.partition("?")[2]))
    if "rto" not in options:  # Apprise waits only 4 s, so a message that is slow to be taken would repeat.
        service.socket_read_timeout = _ANSWER_S
    if scheme in _WEBHOOKS:  # Apprise drops the parameters that it does not know.
        known = {*service.template_args, *_LOGIN_OPTIONS}
        service.params |= {k: v for k, v in options.items() if k.lower() not in known and k[0] not in " +-:"}
    elif scheme == "mailto":
        if service.port == 465 and "mode" not in options:
            service.secure, service.secure_mode = True, "ssl"
        copies = sorted((service.cc | service.bcc) - {mailbox for _, mailbox in service.targets})
        service.targets += [(False, mailbox) for mailbox in copies]
        service.cc, service.bcc = set(), set()
    return service


def _as_markdown(line: str) -> str:
    """Escape a line of text. A link has a line of its own, and escapes would break it."""
    if re.fullmatch(r"https?://\S+", line):
        return f"[Open in hydrowatch]({quote(line, safe=':/?=&%#[]@')})"
    return str(text_to_markdown(line))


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
