"""Metrics that are read from the database at each scrape, so that no restart can lose them."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from hydrowatch.core.config.monitor import HttpSettings
from hydrowatch.core.errors import HydrowatchError
from hydrowatch.core.messages.alerts import FEED_PATTERNS
from hydrowatch.core.messages.baselines import Baseline
from hydrowatch.core.messages.calls import CallDensity
from hydrowatch.core.messages.incidents import Incident
from hydrowatch.core.times import SECOND, WEEK
from hydrowatch.results.fleet import Channel, read_channels, read_stalled
from hydrowatch.results.incidents import read_incidents
from hydrowatch.results.reader import Reader
from hydrowatch.results.upgrade import Inherited
from hydrowatch.results.verdicts import of_pipeline

log = logging.getLogger(__name__)

MAX_BANDS = 16
MAX_ALERTS = 10_000
_STREAM_FAULTS = ("gaps", "overlaps", "damaged", "stray", "timing")

MEANINGS = {
    "store_up": "1 if the database could be read.",
    "store_read_timestamp_seconds": "When it was read.",
    "alert_open_timestamp_seconds": "The same time, for each open alert that should reach a person.",
    "incident_open_timestamp_seconds": "The same time, for each open incident that should reach a person.",
    "open_incidents": "Open incidents. Those of history, from before an upgrade or too short have news=no.",
    "open_alerts": "Open alerts. Those of replayed or imported history have news=no.",
    "metrics_left_out": "Channels, bands, sites or alerts past the limits on label values.",
    "channel_live": "1 for a channel fed live, 0 for replayed or imported history.",
    "channel_condition": "1 for the present condition of a live channel's feed.",
    "pipeline_stalled": "1 if the levels service has stopped reporting on a live channel.",
    "rhythm_seconds": "The learned time between a channel's deliveries, or 0 for a stream.",
    "unused_minutes": "Minutes with data that came too late to be used. A replay takes it in.",
    "unfilled_seconds": "Data that is still missing from the SeedLink gaps of the last 30 days.",
    "data_age_seconds": "Since the channel's newest sample that is not dated after its arrival.",
    "latency_seconds": "From the newest sample to its arrival.",
    "coverage_ratio": "The share of the newest minute that its levels rest on.",
    "minute_usable": "1 if the newest minute counts in the percentiles.",
    "stream_faults_total": "Faults in the channel's records.",
    "level_db": "The newest minute's level, if usable, in dB re 1 µPa²/Hz.",
    "week_observed_db": "The last closed week's P10.",
    "week_expected_db": "What the baseline expected of it.",
    "week_uncertainty_db": "The standard uncertainty u of that.",
    "model_age_seconds": "Since the end of the last week that the baseline was trained on.",
    "model_failed": "1 if the last fit failed, and an older model is in use.",
    "call_density": "In the site's latest window, in calls/km²/min, with its 95% interval.",
}

Sample = tuple[str, dict[str, str], float | None]


class StoredGauges(Collector):
    def __init__(self, reader: Callable[[], Reader], http: HttpSettings) -> None:
        self._reader, self._http = reader, http

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in self._readings():
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                families[name] = Metric(f"hydrowatch_{name}".removesuffix("_total"), MEANINGS[name], kind)
            if value is not None:
                families[name].add_sample(f"hydrowatch_{name}", labels, value)
        yield from families.values()

    def _readings(self) -> Iterator[Sample]:
        now_s, limit = time.time(), self._http.metric_channels
        try:
            channels = read_channels(self._reader(), self._http.history_days)
            models = {(model.channel, model.band): model for model in self._reader().newest(Baseline)}
            sites, stalled = self._reader().newest(CallDensity), read_stalled(self._reader())
            incidents, inherited = (
                read_incidents(self._reader(), cleared_ns=None),
                Inherited.read(self._reader()),
            )
        except HydrowatchError as error:
            log.warning("no gauges of results: %s", error)
            yield "store_up", {}, 0
            return
        yield "store_up", {}, 1
        yield "pipeline_stalled", {}, of_pipeline(channels, stalled=stalled).state == "stalled"
        yield from _incidents(incidents, channels, inherited, now_s)
        yield from _alerts(channels, inherited, now_s)
        for channel in sorted(channels, key=lambda channel: not channel.live)[:limit]:
            yield from _channel(channel, models, now_s)
        for window in sites[:limit]:
            yield from _site(window)
        live = [channel for channel in channels if channel.live]
        yield "metrics_left_out", {"what": "channels"}, len(live[limit:])
        yield "metrics_left_out", {"what": "sites"}, len(sites[limit:])
        yield "metrics_left_out", {"what": "bands"}, sum(len(c.bands[MAX_BANDS:]) for c in live)


def _incidents(
    incidents: list[Incident], channels: list[Channel], inherited: Inherited, now_s: float
) -> Iterator[Sample]:
    by_name = {channel.name: channel for channel in channels}
    news = [
        incident
        for incident in incidents
        if any(by_name[name].is_news(incident.updated_ns) for name in incident.channels if name in by_name)
        and not (inherited.covers(incident) or incident.is_passing)
    ]
    for kind in ("ocean", "instrument"):
        count, total = (sum(incident.kind == kind for incident in found) for found in (news, incidents))
        yield "open_incidents", {"kind": kind, "news": "yes"}, count
        yield "open_incidents", {"kind": kind, "news": "no"}, total - count
    for incident in news[:MAX_ALERTS]:
        labels = {
            name: getattr(incident, name)
            for name in ("id", "site", "kind", "pattern", "direction", "summary")
        }
        # One hydrophone's trouble mutes the ocean incidents with its name, so a site's own have none.
        alone = incident.kind == "instrument" or incident.channels == [incident.site]
        yield "incident_open_timestamp_seconds", labels | {"channel": incident.channels[0] * alone}, now_s


def _alerts(channels: list[Channel], inherited: Inherited, now_s: float) -> Iterator[Sample]:
    alerts = [
        (a, channel.is_news(a.updated_ns, a.pattern in FEED_PATTERNS) and not a.is_passing)
        for channel in channels
        for a in channel.alerts
    ]
    counts = Counter((alert.kind, is_news) for alert, is_news in alerts)
    for kind in ("ocean", "instrument"):
        yield "open_alerts", {"kind": kind, "news": "yes"}, counts[kind, True]
        yield "open_alerts", {"kind": kind, "news": "no"}, counts[kind, False]
    # Oldest first: a flood of new alerts must not push out, and so resolve, those already sent.
    news = sorted((alert for alert, is_news in alerts if is_news), key=lambda a: (a.raised_ns, a.id))
    fields = ("id", "channel", "band", "kind", "pattern", "direction", "incident", "summary")
    for alert in news[:MAX_ALERTS]:
        labels = {name: getattr(alert, name) or "" for name in fields}
        if kind_then := inherited.open_alerts.get(alert.id):  # It goes on as Alertmanager knows it.
            labels |= {"kind": kind_then, "incident": ""}
        yield "alert_open_timestamp_seconds", labels, now_s
    yield "store_read_timestamp_seconds", {}, now_s
    yield "metrics_left_out", {"what": "alerts"}, len(news[MAX_ALERTS:])


def _channel(channel: Channel, models: dict[tuple[str, str], Baseline], now_s: float) -> Iterator[Sample]:
    own = {"channel": channel.name}
    yield "channel_live", own, channel.live
    if channel.live:
        yield "channel_condition", own | {"condition": channel.condition}, 1
    if channel.data_end_ns:
        yield "data_age_seconds", own, (channel.now_ns - channel.data_end_ns) / SECOND
    if health := channel.health:
        yield "latency_seconds", own, health.latency_s
        yield "rhythm_seconds", own, (health.rhythm_s or 0) if channel.live else None
        yield "unused_minutes", own, health.unused.minutes if health.unused else 0
        yield "unfilled_seconds", own, channel.unfilled.missing_ns / SECOND if channel.unfilled else 0
        for reason in _STREAM_FAULTS:
            yield "stream_faults_total", own | {"reason": reason}, health.counts.get(reason, 0)
    if channel.minute:
        yield "coverage_ratio", own, channel.minute.coverage
        yield "minute_usable", own, channel.usable
    for band in channel.bands[:MAX_BANDS]:
        series = own | {"band": band}
        if channel.minute and channel.usable:
            yield "level_db", series, channel.minute.levels.get(band)
        if week := channel.weeks.get(band):
            yield "week_observed_db", series, week.observed_db
            yield "week_expected_db", series, week.expected_db
            yield "week_uncertainty_db", series, week.u_db
        if model := models.get((channel.name, band)):
            yield "model_age_seconds", series, now_s - (model.week_ns + WEEK) / SECOND
            yield "model_failed", series, model.status == "failed"


def _site(window: CallDensity) -> Iterator[Sample]:
    for bound, value in (("estimate", window.density), ("lower", window.lower), ("upper", window.upper)):
        yield "call_density", {"site": window.site, "call_type": window.call_type, "bound": bound}, value
