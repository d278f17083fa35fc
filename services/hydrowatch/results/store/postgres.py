"""Connections to PostgreSQL that never wait without end, and that also work through a pooler.

A frozen server keeps its connections open, so neither TCP nor the server's own time-outs end a wait on it.
A slow query is just as silent. To tell them apart, a connection that has waited a while opens a second one.
"""

import time
from collections.abc import Generator
from contextlib import closing
from typing import Any, Self

import psycopg
from psycopg.errors import ConnectionTimeout

CONNECT_S = 10
_CHECK_AFTER_S = 15
_KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


class LimitedConnection(psycopg.Connection[Any]):
    limit_s: float = 3600
    """The longest wait for an answer from a server that still answers other connections."""
    _parameters: dict[str, Any]

    @classmethod
    def open(cls, **parameters: Any) -> Self:
        """Connect with libpq's ``parameters``."""
        parameters = {"connect_timeout": CONNECT_S, **_KEEPALIVES, **parameters}
        self = cls.connect(**parameters, autocommit=True)
        self._parameters, self.limit_s = parameters, CONNECT_S
        # A pooler makes up the process id that it announces. It may give each transaction another session,
        # which would not know this one's prepared statements.
        if self.execute("SELECT pg_backend_pid()").fetchone() != (self.info.backend_pid,):
            self.prepare_threshold = None
        self.autocommit, self.limit_s = False, cls.limit_s
        return self

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        """psycopg does all its waiting here: for statements, rows and commits."""
        try:
            return super().wait(self._watched(gen), *args, **options)
        except ConnectionTimeout:
            self.pgconn.finish()
            raise

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Pass on psycopg's steps. It resumes them several times a second, ``ready`` or not."""
        heard = checked = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                ready = yield wanted
                now = time.monotonic()
                if ready:
                    heard = checked = now
                check = now - checked > _CHECK_AFTER_S
                if now - heard > self.limit_s or (check and self._is_frozen()):
                    raise ConnectionTimeout(f"no answer for {time.monotonic() - heard:.0f} s")
                if check:
                    checked = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _is_frozen(self) -> bool:
        try:
            with closing(self.open(**self._parameters)):
                return False
        except psycopg.Error as error:  # A refusal, such as for too many connections, is an answer.
            return isinstance(error, ConnectionTimeout)
