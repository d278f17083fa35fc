"""A backtest reviews the sites of a weekly table as the live service would."""

from collections.abc import Iterable

from hydrowatch.core.config import Settings
from hydrowatch.core.messages.alerts import AcceptShift, Finding
from hydrowatch.core.messages.incidents import Event, Position, latest_positions
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.noise.incidents.records import Hydrophone
from hydrowatch.noise.incidents.review import SiteResults, review_site
from hydrowatch.noise.sites import assign_sites


def review_history(
    weeks: Iterable[WeeklyLevels],
    findings: Iterable[Finding],
    settings: Settings,
    notes: Iterable[AcceptShift | Event | Position] = (),
) -> SiteResults:
    """Return the alerts and incidents of all sites. ``findings`` are the alerts of the single series."""
    fleet: dict[str, Hydrophone] = {}
    table_sites: dict[str, str] = {}
    for week in weeks:
        hydrophone = fleet.setdefault(week.channel, Hydrophone(week.channel))
        hydrophone.series.setdefault(week.band, {})[week.week_ns] = week
        table_sites[week.channel] = week.site or table_sites.get(week.channel, "")
    for finding in findings:
        fleet[finding.channel].findings.append(finding)
    positions = []
    for note in (note for note in notes if note.channel in fleet):
        if isinstance(note, Position):
            positions.append(note)
        elif isinstance(note, Event):
            fleet[note.channel].events.append(note)
        else:
            fleet[note.channel].accepts.append(note)
    sites: dict[str, list[Hydrophone]] = {}
    for member in assign_sites(table_sites, latest_positions(positions), settings.sites).values():
        sites.setdefault(member.site, []).append(fleet[member.channel])
    reviews = [review_site(name, site, settings.forecaster) for name, site in sites.items()]
    return SiteResults(
        [alert for review in reviews for alert in review.alerts],
        [incident for review in reviews for incident in review.incidents],
        {name: partners for review in reviews for name, partners in review.compared_with.items()},
    )
