"""Another detector's calls take the place of the same type's earlier ones, in the time that it searched."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from hydrowatch.core.messages.detections import BLOCK, Detections, ImportedDetections, Search

_STEP = BLOCK // 3000


def standing(measured: Iterable[Detections], imported: Iterable[ImportedDetections]) -> list[Detections]:
    """Return one block for each sensor and time, in that order, with the imports laid over it in turn."""
    blocks = {block.identifier: block for block in measured}
    ordered = sorted(imported, key=lambda row: (row.site, row.sensor, row.start_ns, row.revision))
    for (site, sensor, start_ns), rows in groupby(ordered, lambda row: (row.site, row.sensor, row.start_ns)):
        own = list(rows)
        empty = Detections(site=site, sensor=sensor, start_ns=start_ns, channel=own[-1].channel, coverage=0.0)
        blocks[site, sensor, start_ns] = _covered(blocks.get((site, sensor, start_ns), empty), own)
    return [blocks[key] for key in sorted(blocks)]


def searches(block: Detections) -> dict[str, Search]:
    """Return the types that a block was searched for. One from before 0.3.0 has them together, under ""."""
    named = {"": Search(block.coverage, block.noise_level_db)} if block.searched is None else block.searched
    return {name: search for name, search in named.items() if search.coverage}


def _covered(block: Detections, imports: list[ImportedDetections]) -> Detections:
    calls, searched, instants = block.calls, searches(block), dict[str, np.ndarray]()
    for row in imports:
        calls = [call for call in calls if not (call.call_type in row.call_types and row.holds(call.time_ns))]
        calls += row.calls
        for name in row.call_types:
            for start_ns, end_ns in row.spans:
                first, last = (round((at_ns - row.start_ns) / _STEP) for at_ns in (start_ns, end_ns))
                instants.setdefault(name, np.zeros(BLOCK // _STEP, bool))[first:last] = True
    for name, imported in instants.items():
        # Where in the block the built-in detector searched is not known, so it is taken to overlap.
        own = searched[name].coverage if name in searched else 0
        searched[name] = Search(round(max(float(imported.mean()), own), 4))
    return replace(
        block,
        calls=sorted(calls, key=lambda call: (call.time_ns, call.low_hz)),
        searched=searched,
        coverage=max(block.coverage, *(search.coverage for search in searched.values())),
    )
