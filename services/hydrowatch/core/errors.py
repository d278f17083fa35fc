"""Errors whose text is written for the operator: the command line prints them without a traceback."""


class HydrowatchError(Exception):
    """The root of every error that hydrowatch raises on purpose."""


class InputError(HydrowatchError, ValueError):
    """A file, message, setting or argument cannot be used. The text names it and the cause."""


class StoreError(HydrowatchError):
    """The database or saved state cannot be read or written. The input is not at fault."""
