"""Errors whose text is written for the operator: the command line prints them without a traceback."""

import re

_PASSWORD = re.compile(
    r"(?P<before>\b[a-z][\w+]*:/+[^\s:/@]*:)\S+(?=@)|(?P<name>\b(password|token|secret)=)('[^']*'|[^\s&]+)",
    re.IGNORECASE,
)


def without_passwords(text: str) -> str:
    """Mask the password of any address in a text that is about to be shown."""
    return _PASSWORD.sub(lambda found: f"{found['before'] or found['name']}***", text)


class HydrowatchError(Exception):
    """The root of every error that hydrowatch raises on purpose."""

    def __str__(self) -> str:
        return without_passwords(super().__str__())


class InputError(HydrowatchError, ValueError):
    """A file, message, setting or argument cannot be used. The text names it and the cause."""


class StoreError(HydrowatchError):
    """The database or saved state cannot be read or written. The input is not at fault."""


def missing_extra(extra: str, purpose: str) -> InputError:
    """Return the error for a feature whose libraries are not installed."""
    return InputError(
        f"{purpose} needs more libraries: run pip install 'PATH[{extra}]', with hydrowatch's folder as PATH"
    )
