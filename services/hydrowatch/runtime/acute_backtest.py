"""Runs the acute service over stored history under other settings, and stores nothing."""

import time
from collections import defaultdict
from functools import partial

from msgspec.structs import asdict

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import Alert, Finding
from hydrowatch.core.messages.checkpoints import Stored
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Incident, SiteMember
from hydrowatch.core.messages.levels import MinuteLevels
from hydrowatch.core.messages.stream import DeadLetter
from hydrowatch.core.service import Context
from hydrowatch.core.state import State
from hydrowatch.core.times import DAY, WEEK
from hydrowatch.noise.acute.usual import DAYS
from hydrowatch.noise.incidents.acute import acute_incidents
from hydrowatch.results.reader import Reader
from hydrowatch.results.store import restoring
from hydrowatch.results.store.state import StoredState
from hydrowatch.runtime.instance import Instance
from hydrowatch.runtime.registry import FLEET, SERVICES


def acute_history(reader: Reader, settings: Settings, start_ns: int, end_ns: int) -> list[Incident] | None:
    """Return the acute incidents that were raised in a span, oldest first, or None if it has no rows."""
    if not reader.between(start_ns, end_ns).count(MinuteLevels) + reader.between(
        start_ns - WEEK, end_ns
    ).count(ImportedLevels):
        return None
    database, first_ns = reader.database, max(start_ns - 2 * DAYS * DAY, 0)
    wanted = [one for one in SERVICES["acute"].stored if one.topic not in (MinuteLevels.topic, Finding.topic)]
    wanted += [
        Stored(MinuteLevels.topic, only=(name, first_ns, end_ns)) for name in reader.keys(MinuteLevels)
    ]
    state = State(FLEET, StoredState(database, "nothing is saved under this name"), {})
    service = Instance("acute", FLEET, state, Context(settings, stored=partial(restoring.read, database)))
    batches = restoring.DatabaseInput(database, wanted, FLEET).rows(FLEET)
    now_ns = time.time_ns()
    results = [one for rows in batches for one in service.handle(rows, now_ns)]
    results += service.tell("finish", now_ns)
    if failure := next((result for result in results if isinstance(result, DeadLetter)), None):
        raise InputError(f"{failure.origin}: {failure.reason}")
    sites, alerts = {member.channel: member.site for member in reader.read(SiteMember)}, defaultdict(list)
    for finding in {result.identifier: result for result in results}.values():
        if not finding.is_withdrawn:
            alerts[sites.get(finding.key, finding.key)].append(Alert(**asdict(finding)))
    found = (incident for site, own in alerts.items() for incident in acute_incidents(site, own))
    return sorted((one for one in found if start_ns <= one.raised_ns < end_ns), key=lambda one: one.raised_ns)
