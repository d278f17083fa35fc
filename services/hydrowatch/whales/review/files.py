"""Reads tables of verdicts, and of another detector's calls."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd
from msgspec.structs import replace

from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.detections import BLOCK, MOST_CALLS, Detection, ImportedDetections
from hydrowatch.core.messages.review import Judgement, Verdict
from hydrowatch.core.spans import Span, union
from hydrowatch.core.times import DAY, LATEST, iso
from hydrowatch.tables import Column, read_table
from hydrowatch.tables.raven import read_selections
from hydrowatch.whales.columns import DETECTION, text

WORDS: dict[str, Judgement] = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "tp", "accept", "accepted", "confirmed"), "true"),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "fp", "reject", "rejected"), "false"),
    "withdrawn": "withdrawn",
}
_UNSURE = ("", "?", "unsure")
_MOST_TYPES, _MOST_DAYS = 20, 3660
_MEASURES = (*DETECTION, Column("score", required=False, aliases=("confidence", "probability")))
_LABELS = (
    *(text("id", "selection"), text("kind"), text("sensor")),
    text("call_type", "type", "label", "class", "annotation", "species"),
    Column("start", "time", required=False, aliases=("start_time",)),
    Column("end", "time", required=False, aliases=("end_time",)),
)


def read_verdicts(path: Path) -> list[Verdict]:
    """Read ``id,verdict``. Rows without a verdict are passed over, and Raven's two views count once."""
    table = read_table(path, [Column("id", "text", blanks=True), Column("verdict", "text", blanks=True)])
    found: dict[str, Verdict] = {}
    for line, id, word in table[~table["verdict"].str.lower().isin(_UNSURE)][["id", "verdict"]].itertuples():
        try:
            if word.lower() not in WORDS:
                raise InputError(f"the verdict {word[:80]!r} is none of true, false, unsure and withdrawn")
            verdict = Verdict.of(id, WORDS[word.lower()])
            if found.setdefault(id, verdict) != verdict:
                raise InputError(f"an earlier line has another verdict on {id}")
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
    if not found:
        raise InputError(f"{path} holds no verdict")
    return list(found.values())


def as_sample(verdicts: list[Verdict], start_ns: int | None, end_ns: int | None) -> list[Verdict]:
    """Mark verdicts as a random sample of a period.

    By default it is that of the verdicts, and five of their mean intervals more at each end.
    """
    first_ns, last_ns = min(v.time_ns for v in verdicts), max(v.time_ns for v in verdicts)
    reach_ns = 5 * (last_ns - first_ns) // len(verdicts)
    start_ns, end_ns = start_ns or max(0, first_ns - reach_ns), end_ns or min(LATEST, last_ns + reach_ns + 1)
    if not start_ns <= first_ns <= last_ns < end_ns:
        raise InputError(f"the verdicts run from {iso(first_ns)} to {iso(last_ns)}, beyond --from and --to")
    return [replace(verdict, sample_start_ns=start_ns, sample_end_ns=end_ns) for verdict in verdicts]


def read_searched(path: Path) -> list[Span]:
    """Read ``start,end``."""
    columns = [
        Column("start", "time", aliases=("from", "start_time")),
        Column("end", "time", aliases=("to", "end_time")),
    ]
    table = read_table(path, columns)
    if (backwards := table["end"] <= table["start"]).any():
        raise InputError(f"{path}, line {backwards.idxmax()}: the end is not after the start")
    return list(zip(*(table[name].astype("int64").tolist() for name in ("start", "end")), strict=True))


class DetectionImport:
    """The calls of some tables, with the time in which they were sought."""

    def __init__(
        self, paths: Sequence[Path], searched: Sequence[Span], call_types: Sequence[str], start_ns: int | None
    ) -> None:
        """With ``call_types``, rows of other types are left out. ``start_ns`` is the sound file's start."""
        self._spans = np.array(union(searched), np.int64).reshape(-1, 2)
        self.searched_ns = int(np.diff(self._spans).sum())
        if not 0 < self.searched_ns <= _MOST_DAYS * DAY:
            raise InputError("the time searched must end after it starts, and be ten years at most")
        self._named = _type_names(pd.Series(call_types, dtype="str")).tolist()
        table = pd.concat([self._read(path, start_ns) for path in paths])
        self.calls = table[table["call_type"].isin(self._named)] if call_types else table
        self.calls = self.calls.drop_duplicates(["time_ns", "call_type", "low_hz", "high_hz"]).sort_values(
            "time_ns"
        )
        self.left_out = len(table) - len(self.calls)
        self.call_types = sorted({*self._named, *self.calls["call_type"]}) or ["call"]
        if len(self.call_types) > _MOST_TYPES:
            raise InputError(
                f"there are over {_MOST_TYPES} call types: name those that count with --call-type"
            )
        if (counts := (self.calls["time_ns"] // BLOCK).value_counts()).max() > MOST_CALLS:
            raise InputError(
                f"there are over {MOST_CALLS} calls in the five minutes from {iso(counts.idxmax() * BLOCK)}"
            )

    def blocks(self, site: str, sensor: str, channel: str) -> Iterator[ImportedDetections]:
        calls, spans = defaultdict(list), defaultdict(list)
        for row in self.calls.astype(object).where(self.calls.notna(), None).to_dict("records"):
            calls[row["time_ns"] // BLOCK].append(Detection(**row))
        for start_ns, end_ns in self._spans.tolist():
            for block in range(start_ns // BLOCK, (end_ns - 1) // BLOCK + 1):
                spans[block].append((max(start_ns, block * BLOCK), min(end_ns, (block + 1) * BLOCK)))
        for block, own in spans.items():
            yield ImportedDetections(
                site=site,
                sensor=sensor,
                start_ns=block * BLOCK,
                channel=channel,
                spans=own,
                call_types=self.call_types,
                calls=calls[block],
            )

    def _read(self, path: Path, start_ns: int | None) -> pd.DataFrame:
        table = read_selections(path, (*_LABELS, *_MEASURES), start_ns)
        if "time" not in table and "start" not in table:
            raise InputError(
                f"{path}: it needs a column named time. For a Raven table in seconds, give --start"
            )
        if "sensor" in table and table["sensor"].nunique() > 1:
            raise InputError(f"{path} has the calls of several sensors: import each sensor's on their own")
        table = table[table["kind"].str.lower() != "airgun"] if "kind" in table else table
        time = table["time" if "time" in table else "start"]
        calls = table.reindex(columns=[column.name for column in _MEASURES]).assign(
            time_ns=time.astype("int64")
        )
        if "end" in table:
            calls["duration_s"] = calls["duration_s"].fillna((table["end"] - time).dt.total_seconds())
        calls = calls.fillna({"duration_s": 1.0, "low_hz": 0.0, "high_hz": 0.0})
        names = _type_names(table.get("call_type", pd.Series("", table.index, "str")))
        starts_ns, ends_ns = self._spans.T
        places = starts_ns.searchsorted(calls["time_ns"], "right") - 1
        for wrong, cause in (
            ((places < 0) | (calls["time_ns"] >= ends_ns[places]), "lies outside the time searched"),
            (~calls["duration_s"].between(0, 600), "must last 0 to 600 s"),
            (calls["low_hz"] > calls["high_hz"], "has its low frequency above its high one"),
            ((names == "") & (len(self._named) > 1), "has no call type"),
        ):
            if wrong.any():
                raise InputError(f"{path}, line {wrong.idxmax()}: the call {cause}")
        return calls.assign(
            call_type=names.replace("", self._named[0] if self._named else "call"),
            duration_s=calls["duration_s"].clip(lower=0.001),
            bearing_deg=calls["bearing_deg"] % 360,
        )


def _type_names(written: pd.Series) -> pd.Series:
    """Write `Fin 20 Hz` as `fin-20-hz`."""
    names = {
        name: "-".join(re.findall(r"\w+", normalize("NFKC", name).lower()))[:40] for name in set(written)
    }
    return written.map(names).astype("str")
