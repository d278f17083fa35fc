"""Channels form a site by a setting, by the weekly table's ``site``, or by their coordinates."""

from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

import numpy as np

from hydrowatch.core.config.sites import SitesSettings
from hydrowatch.core.messages.incidents import Position, SiteMember
from hydrowatch.core.names import matches

_EARTH_RADIUS_KM = 6371
_SHORTEST_NAME = 3


def assign_sites(
    table_sites: Mapping[str, str], positions: Mapping[str, Position], settings: SitesSettings
) -> dict[str, SiteMember]:
    """Give each channel its site. ``table_sites`` has every channel, with "" if no table named a site."""
    members = {}
    spellings = {name.casefold(): name for name in sorted(table_sites.values(), reverse=True)}
    for channel, named in table_sites.items():
        if site := next((site for site, group in settings.groups.items() if matches(channel, group)), None):
            members[channel] = SiteMember(channel=channel, site=site, source="setting")
        elif named:
            members[channel] = SiteMember(channel=channel, site=spellings[named.casefold()], source="table")
    placed = [position for name, position in sorted(positions.items()) if name in table_sites]
    clusters = _clusters(placed, settings.within_km) if settings.within_km else []
    names = [_shared_name(cluster) for cluster in clusters]
    taken = Counter([*names, *table_sites, *{member.site for member in members.values()}])
    for cluster, name in zip(clusters, names, strict=True):
        # A new hydrophone joins the site that a table gave to its neighbours.
        nearby = [members[channel] for channel in cluster if channel in members]
        tabled = [member.site for member in nearby if member.source == "table"]
        if len(free := [channel for channel in cluster if channel not in members]) > 1 or tabled:
            site = tabled[0] if tabled else name if name and taken[name] == 1 else free[0]
            members |= {name: SiteMember(channel=name, site=site, source="coordinates") for name in free}
    return {
        channel: members.get(channel) or SiteMember(channel=channel, site=channel, source="alone")
        for channel in sorted(table_sites)
    }


def _clusters(positions: list[Position], within_km: float) -> list[list[str]]:
    """Each channel joins the first cluster whose members are all near it, so no chain becomes one site."""
    latitude, longitude = np.radians([(p.latitude, p.longitude) for p in positions]).reshape(-1, 2).T
    points_km = _EARTH_RADIUS_KM * np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    clusters: list[list[str]] = []
    numbers = np.zeros(len(positions), int)
    for i, position in enumerate(positions):
        far = np.linalg.norm(points_km[:i] - points_km[i], axis=1) > within_km
        numbers[i] = np.bincount(numbers[:i][far], minlength=len(clusters) + 1).argmin()
        if numbers[i] == len(clusters):
            clusters.append([])
        clusters[numbers[i]].append(position.channel)
    return [cluster for cluster in clusters if len(cluster) > 1]


def _shared_name(channels: list[str]) -> str:
    """Return what the network and station codes begin with, such as IM.H11N, or "" if the stations differ."""
    stations = [".".join(channel.split(".")[:2]) for channel in channels]
    agreed = takewhile(lambda letters: len(set(letters)) == 1, zip(*stations, strict=False))
    shared = "".join(letters[0] for letters in agreed)
    if "." not in "".join(channels):  # Recorders may have any name, such as "Bay A" and "Bay B".
        return shared.rstrip(" _-/") if len(shared) >= _SHORTEST_NAME else ""
    return shared if shared.partition(".")[2] else ""
