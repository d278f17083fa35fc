"""Finds the minutes that were measured through a response which has since been corrected."""

from hydrowatch.core.messages.levels import MinuteLevels, WeeklyLevels
from hydrowatch.core.messages.recordings import CorrectedResponses
from hydrowatch.core.spans import Span
from hydrowatch.core.times import DAY, MINUTE, week_start
from hydrowatch.results.reader import Reader
from hydrowatch.results.store.schema import TABLES


def miscalibrated(reader: Reader, corrected: CorrectedResponses) -> Span | None:
    """Return the time from the first such minute to the last. A replay of that time makes it None."""
    columns, found = TABLES[MinuteLevels].c, []
    for name, start_ns, end_ns in corrected.replaced:
        # The weeks name their responses, which spares a search of years of minutes that have been mended.
        weeks = reader.between(week_start(start_ns), end_ns)
        rows = weeks.rows(WeeklyLevels, ["week_ns", "calibrations"], channel=corrected.channel)
        first_ns = min([end_ns - DAY, *(row.week_ns for row in rows if name in (row.calibrations or ()))])
        minutes = reader.between(max(start_ns, first_ns), end_ns)
        query = minutes.query(MinuteLevels, ["time_ns"], channel=corrected.channel)
        query = query.where(columns.calibration.contains(name)).limit(1)
        for order in (columns.time_ns.asc(), columns.time_ns.desc()):
            found += [time_ns for (time_ns,) in reader.database.rows(query.order_by(order))]
    return (min(found), max(found) + MINUTE) if found else None
