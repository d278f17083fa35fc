"""The commands that an incident's page offers. Each must be safe to copy as it stands."""

import shlex

from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.times import DAY, WEEK, iso_date

_ASKED_DATE = "DATE-OF-THE-CHANGE"
"""Only the operator knows it: a fault's onset is not the day of its repair. Left as it is, it is refused."""


def commands(incident: Incident, target: list[str]) -> dict[str, str]:
    """Return each command under what it is for. ``target`` holds the options that name the database."""

    def line(*words: str) -> str:
        return shlex.join(["hydrowatch", *words, *target])

    def log(channel: str, kind: str, start: str, *more: str) -> str:
        return line("events", "add", channel, kind, "--from", start, *more)

    onset, length_ns = iso_date(incident.onset_ns), DAY if incident.pattern == "early-warning" else WEEK
    end = iso_date(incident.last_ns + length_ns if incident.last_ns else incident.updated_ns)
    accept = {} if incident.cleared_ns else {"It is the new normal": line("incidents", "accept", incident.id)}
    return accept | {
        f"{incident.channel} was replaced, or its gain changed. Fill in the date of that": log(
            incident.channel, "new-sensor", _ASKED_DATE
        ),
        "The data is bad, and should be left out": " && ".join(
            log(channel, "exclude", onset, "--to", end) for channel in incident.channels
        ),
        "Keep a note": log(incident.channel, "note", onset, "--text", "What we found"),
    }
