"""Errors whose text is written for the operator: the command line prints them without a traceback."""


class HydrowatchError(Exception):
    """The root of every error that hydrowatch raises on purpose."""


class InputError(HydrowatchError, ValueError):
    """A file, message, setting or argument cannot be used. The text names it and the cause."""


class StoreError(HydrowatchError):
    """The database or saved state cannot be read or written. The input is not at fault."""


def missing_extra(extra: str, purpose: str) -> InputError:
    """Return the error for a feature whose libraries are not installed."""
    return InputError(
        f"{purpose} needs more libraries: run pip install 'PATH[{extra}]', with hydrowatch's folder as PATH"
    )
