"""The page's views. Each reads what its template shows, and leaves the figures to the data endpoints."""

import time
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import flask
from werkzeug import Response

from hydrowatch.core.config import Settings
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import ACUTE_PATTERNS, Alert
from hydrowatch.core.messages.baselines import Baseline, Forecast
from hydrowatch.core.messages.imported import ImportedLevels
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.messages.levels import USABLE, MinuteLevels
from hydrowatch.core.names import channel_name, matches
from hydrowatch.core.times import DAY, HOUR, MINUTE, WEEK
from hydrowatch.results import minutes, verdicts
from hydrowatch.results.explanation import explain
from hydrowatch.results.fleet import Channel, read_channels, read_stalled
from hydrowatch.results.incidents import (
    alerts_of,
    read_events,
    read_incidents,
    read_sites,
    why_withdrawn,
    worst_first,
)
from hydrowatch.results.notifications import read_failing
from hydrowatch.results.reader import Reader
from hydrowatch.runtime.probe import Probe
from hydrowatch.web import advice
from hydrowatch.web.address import ShownPeriod, argument, shown_period

_SPANS = {"baseline": ("year", "3 years", "all"), "minutes": ("hour", "day", "week", "month", "year", "all")}
_USUAL_SPAN = {"baseline": "3 years", "minutes": "day", "spectrum": "month"}


@dataclass
class Views:
    settings: Settings
    reader: Reader
    probe: Probe

    def fleet(self) -> str:
        channels = self._channels()
        each = [verdicts.of_channel(channel) for channel in channels]
        answers = {
            "Ocean": verdicts.of_ocean(channels, each),
            "Instruments": verdicts.of_instruments(channels, each),
            "Pipeline": verdicts.of_pipeline(channels, self.probe.obstacle, read_stalled(self.reader)),
        }
        if failing := read_failing(self.reader):
            answers["Notifications"] = verdicts.Assessment(
                "fault", "failing", "Not delivered", " ".join(failing)
            )
        sites = {
            member.channel: site for site, members in read_sites(self.reader).items() for member in members
        }
        rows = [
            (c, verdict)
            for c, verdict in zip(channels, each, strict=True)
            if _wanted(c.name, sites.get(c.name, ""))
        ]
        rows.sort(key=lambda row: verdicts.WORST_FIRST[row[1].tone])
        incidents, alerts = self._news()
        return flask.render_template(
            "fleet.html", verdicts=answers, rows=rows, incidents=incidents, alerts=alerts
        )

    def alerts(self) -> str:
        every = read_incidents(self.reader)
        found: list[Incident | Alert] = [one for one in every if _wanted(one.site, *one.channels)]
        found += _alone(self.reader.read(Alert), every)
        past = sorted((one for one in found if one.cleared_ns), key=lambda one: -one.raised_ns)
        incidents, alerts = self._news()
        return flask.render_template("alerts.html", incidents=incidents, alerts=alerts, past=past)

    def incident(self, name: str) -> str:
        found = read_incidents(self.reader.including_withdrawn(), id=name.replace("\0", ""))
        if not found:
            raise InputError(f"There is no incident {name}.")
        (incident,) = found
        alerts = sorted(alerts_of(self.reader, incident), key=lambda alert: -abs(alert.shift_db or 0))
        acute = [alert for alert in alerts if alert.pattern in ACUTE_PATTERNS]
        # An acute incident is shown by its minutes, until a weekly alert joins it.
        parts: list[Incident | Alert] = [incident, *alerts]
        weekly = next((one for one in parts if one.pattern not in ACUTE_PATTERNS), None)
        onset_ns, last_ns = incident.onset_ns, incident.cleared_ns or incident.updated_ns
        margin_ns = max(HOUR, (last_ns - onset_ns) // 2)
        usual = onset_ns - margin_ns, last_ns + margin_ns * bool(incident.cleared_ns)
        if weekly:
            usual = onset_ns - 60 * WEEK, last_ns + (13 if incident.cleared_ns else 2) * WEEK
        period = shown_period("all", usual)
        heard = min(
            acute, key=lambda alert: (alert.channel != incident.channel, alert.raised_ns), default=None
        )
        heard_ns = heard.raised_ns if heard else incident.updated_ns
        return flask.render_template(
            "incident.html",
            incident=incident,
            resembles=why_withdrawn(self.reader, incident) or explain(self.reader, incident).sentence,
            alerts=alerts,
            weekly=weekly,
            period=period,
            around=ShownPeriod(onset_ns - 2 * WEEK, min(last_ns, onset_ns + 6 * WEEK)) if weekly else period,
            heard=heard,
            minute=ShownPeriod(heard_ns - MINUTE, heard_ns),
            events=read_events(self.reader.between(*period[:2]), channel=incident.channels),
            commands=self._commands(incident),
        )

    def listen(self) -> str:
        """Open on the channel's newest usable minute, unless the address names a time."""
        name = channel_name(argument("channel"))
        _, last_ns = self.reader.span(MinuteLevels, channel=name, quality=USABLE) or (0, time.time_ns())
        period = shown_period("minute", (last_ns, last_ns + MINUTE))
        around = ShownPeriod(max(period.start_ns - 30 * MINUTE, 0), period.end_ns + 30 * MINUTE)
        return flask.render_template("listen.html", channel=name, period=period, around=around)

    def channel(self) -> Response:
        """Open a channel on its baseline if it has one, and else on its minutes."""
        channel = self._channel(argument("channel"))
        judged = any(week.status == "scored" for week in channel.weeks.values())
        tab = "baseline" if judged or (channel.weeks and not channel.minute) else "minutes"
        return flask.redirect(
            flask.url_for(".station", tab=tab, channel=channel.name, band=argument("band") or None)
        )

    def station(self, tab: str) -> str:
        channel = self._channel(argument("channel"))
        bands = channel.bands or list(self.settings.levels.edges())
        alerted = [band for band in bands if any(alert.band == band for alert in channel.alerts)]
        band = argument("band") or next(iter(alerted), "10-40" if "10-40" in bands else bands[0])
        if band not in bands:
            raise InputError(f"{channel.name} has no band {band}. Its bands are {', '.join(bands)}.")
        values: dict[str, Any] = {}
        if tab == "baseline":
            weeks = self.reader.rows(Forecast, ["week_ns"], channel=channel.name, band=band)
            stored = (weeks[0].week_ns, weeks[-1].week_ns + WEEK) if weeks else None
            past = [
                alert
                for alert in self.reader.read(Alert, channel=channel.name, band=band)
                if alert.cleared_ns
            ]
            values["model"] = next(iter(self.reader.newest(Baseline, channel=channel.name, band=band)), None)
            values["past"] = sorted(past, key=lambda alert: -alert.raised_ns)
        else:
            stored = minutes.extent(self.reader, channel.name)
            if imported := self.reader.span(ImportedLevels, channel=channel.name):
                last_ns = (
                    stored[1] if stored and channel.minute else channel.data_end_ns or imported[1] + WEEK
                )
                stored = min(imported[0], (stored or imported)[0]), last_ns
        verdict, now_ns = verdicts.of_channel(channel), time.time_ns() // MINUTE * MINUTE
        first_ns, end_ns = stored or (now_ns - DAY, now_ns)
        if channel.live and verdict.tone == "fault":  # so that the silence shows
            end_ns = max(end_ns, now_ns)
        if tab != "baseline" and first_ns < now_ns:
            end_ns = min(end_ns, now_ns)
        incidents = [i for i in read_incidents(self.reader, cleared_ns=None) if channel.name in i.channels]
        return flask.render_template(
            f"{tab}.html",
            news=[*worst_first(incidents), *_alone(channel.alerts, incidents)],
            tab=tab,
            channel=channel,
            verdict=verdict,
            band=band,
            bands=bands,
            spans=_SPANS.get(tab, _SPANS["minutes"]),
            period=shown_period(_USUAL_SPAN[tab], (first_ns, end_ns)),
            **values,
        )

    def calls(self) -> str:
        from hydrowatch.web.calls import calls_view  # pandas is not loaded until someone looks

        return calls_view(self.reader)

    def _channels(self, **only: str) -> list[Channel]:
        return read_channels(self.reader, self.settings.http.history_days, **only)

    def _channel(self, name: str) -> Channel:
        for channel in self._channels(channel=name) or self._channels(channel=channel_name(name)):
            return channel
        raise InputError(f"There is no channel {name}.")

    def _news(self) -> tuple[list[Incident], list[Alert]]:
        """Return the open incidents by site, worst first, and the open alerts that are part of none."""
        incidents, by_site = read_incidents(self.reader, cleared_ns=None), defaultdict(list)
        for incident in worst_first(incidents):
            if _wanted(incident.site, *incident.channels):
                by_site[incident.site].append(incident)
        alerts = _alone(self.reader.read(Alert, cleared_ns=None), incidents)
        alerts.sort(key=lambda alert: (bool(alert.band), -abs(alert.shift_db or 0)))
        return [incident for at_site in by_site.values() for incident in at_site], alerts

    def _commands(self, incident: Incident) -> dict[str, str]:
        """Each command under what it is for. On Kafka, the settings already say where results are."""
        database = self.reader.database
        where = str(database.path.resolve()) if database.path else database.name.replace(":***@", "@")
        return advice.commands(incident, [] if self.settings.kafka.servers else ["--db", where])


def _alone(alerts: list[Alert], incidents: list[Incident]) -> list[Alert]:
    """Keep the alerts that the search finds, and that none of these incidents holds."""
    held = {name for incident in incidents for name in incident.alerts}
    return [alert for alert in alerts if alert.id not in held and _wanted(alert.channel)]


def _wanted(*names: str) -> bool:
    """The search takes the command line's patterns. A word without ``*`` or ``?`` is any part of a name."""
    words = argument("q").replace(",", " ").split()
    parts = [f"*{word}*" for word in words if not {"*", "?"} & set(word)]
    return not words or any(matches(name, words + parts) for name in names)
