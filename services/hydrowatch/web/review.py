"""``calls review``: the one view that writes. Only the browser that first brings its token can use it."""

import secrets
from hmac import compare_digest
from threading import Lock
from typing import Any, Literal

import flask
import pandas as pd

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import HydrowatchError
from hydrowatch.core.messages.review import Verdict
from hydrowatch.runtime.deliver import deliver
from hydrowatch.web.listening import is_local
from hydrowatch.web.page import dress

_VERDICTS: tuple[Literal["true", "false", "withdrawn"], ...] = ("true", "false", "withdrawn")


class Review:
    """Serves a sample of detections, and stores the verdicts on them.

    The token travels in the fragment of the printed address. The page trades it, once, for a key that it
    sends in a header. No cookie is used, as a browser would give that to every server on this machine.
    """

    def __init__(self, settings: Settings, sample: pd.DataFrame) -> None:
        self._settings, self._lock = settings, Lock()
        self.calls: dict[str, dict[Any, Any]] = {call["id"]: call for call in sample.to_dict("records")}
        self.token = self._key = secrets.token_urlsafe()

    def blueprint(self) -> flask.Blueprint:
        review = flask.Blueprint("review", __name__, url_prefix="/review")
        review.add_url_rule("", "page", lambda: flask.render_template("review.html"))
        review.add_url_rule("/open", "open", self._open, methods=["POST"])
        review.add_url_rule("/verdict", "verdict", self._judge, methods=["POST"])
        dress(review, self._settings)
        return review

    def _open(self) -> dict[str, Any]:
        with self._lock:
            self._admit()
            if self._key == self.token:
                self._key = secrets.token_urlsafe()
        # Scores are left out, so that they cannot sway a verdict.
        calls = [
            {name: call[name] for name in ("id", "site", "sensor", "call_type", "verdict")}
            for call in self.calls.values()
        ]
        return {"key": self._key, "calls": calls}

    def _judge(self) -> flask.typing.ResponseReturnValue:
        with self._lock:
            self._admit()
            call = self.calls.get(flask.request.form.get("id", ""))
            verdict = next((one for one in _VERDICTS if one == flask.request.form.get("verdict")), None)
            if not call or not verdict:
                return "That is no verdict on a call of this sample.", 400
            drawn_from = call["sample_start_ns"], call["sample_end_ns"]
            try:
                deliver(self._settings, [Verdict.of(call["id"], verdict, drawn_from)], 0, as_last_judged=True)
            except HydrowatchError as error:
                return flask.Response(str(error), 503, mimetype="text/plain")
            call["verdict"] = "" if verdict == "withdrawn" else verdict
        return "", 204

    def _admit(self) -> None:
        request = flask.request
        own_page = request.headers.get("Origin") == request.host_url.rstrip("/")
        key = request.headers.get("X-Review-Key", "")
        if not (is_local() and own_page and compare_digest(key.encode(), self._key.encode())):
            flask.abort(403)
