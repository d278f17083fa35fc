"""The figure of an incident's change by frequency."""

from functools import partial

import numpy as np
import pandas as pd

from hydrowatch.figures.spectra import change_chart
from hydrowatch.results.explanation import explain
from hydrowatch.results.incidents import read_incidents
from hydrowatch.web.data.figure import Asked, Figure

_REFERENCES = {
    "before_db": "against the weeks before",
    "season_db": "against the same season of earlier years",
    "others_db": "against the site's other hydrophones",
}


def change(asked: Asked) -> Figure:
    for incident in read_incidents(asked.reader.between(), id=asked.incident):
        found = explain(asked.reader, incident)
        known = {name: db.round(2) for name in _REFERENCES if np.isfinite(db := getattr(found, name)).any()}
        if known:
            return Figure(
                change_chart(found.frequencies_hz, {_REFERENCES[name]: db for name, db in known.items()}),
                "A change of gain is the same at all frequencies. A new source shows in its own.",
                partial(pd.DataFrame, {"frequency_hz": found.frequencies_hz, **known}),
            )
    return Figure()
