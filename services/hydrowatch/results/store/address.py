"""Reads the ``--db`` option. An address may hold a password, so no error here repeats it."""

import re

import sqlalchemy as sql
from sqlalchemy.exc import ArgumentError

from hydrowatch.core.errors import InputError

_DRIVER = "postgresql+psycopg"
_KEYWORDS = re.compile(r"(^|[\s;])(host|hostaddr|port|dbname|user|service)\s*=|password\s*=", re.IGNORECASE)
_MISTYPED = re.compile(
    r"^\W*(jdbc:|postgres(ql)?(\+\w+)?\s*(:|;|//|\\\\))|^(?![A-Z]:[\\/]).*:.*@", re.IGNORECASE
)
_MALFORMED = (
    "the database address is malformed: write postgresql://USER@HOST:PORT/NAME, and give the password in "
    "PGPASSWORD. In an address, write a password's @ as %40"
)


def database_url(location: str) -> sql.URL:
    """Take a SQLite path, a URL, or PostgreSQL's ``host=... dbname=...``."""
    if "://" not in location:
        if _KEYWORDS.search(location):
            return _from_keywords(location)
        if _MISTYPED.search(location):
            raise InputError(_MALFORMED)
        return sql.URL.create("sqlite", database=location)
    try:
        url = sql.make_url(location)
    except (ArgumentError, ValueError):
        raise InputError(_MALFORMED) from None
    if url.get_backend_name() == "sqlite" and not (url.host or url.username):
        return url
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(f"{url.drivername} addresses are not supported: use a SQLite path or PostgreSQL")
    # A password with a stray character runs on into the parts that messages show.
    rest = location.partition("@")[2] if url.password is not None else ""
    shown = f"{url.username} {url.host} {url.database}"
    if "@" in rest.partition("=")[0] or "@" in f"{url.host} {url.database}" or re.search("[=;]", shown):
        raise InputError(_MALFORMED)
    return url.set(drivername=_DRIVER)


def _from_keywords(text: str) -> sql.URL:
    from psycopg import ProgrammingError
    from psycopg.conninfo import conninfo_to_dict

    try:
        options = {name: str(value) for name, value in conninfo_to_dict(text).items()}
    except ProgrammingError:
        raise InputError(_MALFORMED) from None
    if any("=" in value for name, value in options.items() if name not in ("password", "options")):
        raise InputError(_MALFORMED)
    user, password, name = (options.pop(field, None) for field in ("user", "password", "dbname"))
    return sql.URL.create(_DRIVER, user, password, database=name, query=options)
