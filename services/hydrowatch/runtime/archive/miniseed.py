"""Jobs that read miniSEED files. The numerical libraries are imported only when there is work to do."""

import io
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from hydrowatch.core.service import Context
from hydrowatch.core.storage import BUCKETS, File
from hydrowatch.runtime.archive.jobs import Job, Outcome, Task
from hydrowatch.waveform.responses import responses_of

if TYPE_CHECKING:
    from hydrowatch.sources.files import Chunk

PART_BYTES = 2**25
"""Workers share a file that is over twice this size, in parts of about this size."""
_GROUP_BYTES = 2**22
_MOST_GROUPED = 500


@dataclass(frozen=True)
class MiniseedFile:
    file: File
    recipe: str = "miniSEED"

    @property
    def name(self) -> str:
        return self.file.url

    @property
    def files(self) -> tuple[File, ...]:
        return (self.file,)

    def run(self, context: Context) -> Iterator[Outcome]:
        return _read_files([self.file], context)


def tasks(jobs: list[Job], shared: bool) -> Iterator[Task]:
    """Put files in time order, and take small ones together. If work is ``shared``, cut up large ones."""
    from hydrowatch.sources.files import in_time_order, record_boundaries

    by_file = {job.files[0]: job for job in jobs}
    for group in _groups(in_time_order(by_file)):
        file, own = group[0], tuple(by_file[file] for file in group)
        cuts = record_boundaries(file, PART_BYTES) if shared and file.size > 2 * PART_BYTES else []
        if not cuts:
            yield Task(partial(_read_files, group), own, own, file.url)
            continue
        for start, stop in pairwise([0, *cuts, file.size]):
            run = partial(_read_part, file, start, stop)
            yield Task(run, () if start else own, own if stop == file.size else (), file.url)


def _groups(files: list[File]) -> Iterator[list[File]]:
    group: list[File] = []
    size = 0
    for file in files:
        if group and (size + file.size > _GROUP_BYTES or len(group) == _MOST_GROUPED):
            yield group
            group, size = [], 0
        group.append(file)
        size += file.size
    if group:
        yield group


def _read_files(files: list[File], context: Context) -> Iterator[Outcome]:
    from hydrowatch.sources.files import read_chunks

    return measure_chunks(((file.url, chunk) for file in files for chunk in read_chunks(file)), context)


def _read_part(file: File, start: int, stop: int, context: Context) -> Iterator[Outcome]:
    from hydrowatch.sources.files import plain_chunks

    with file.open() as stream:
        stream.seek(start)
        part = io.BytesIO(stream.read(stop - start))
    return measure_chunks(
        ((file.url, chunk) for chunk in plain_chunks(part, file.label, base=start)), context
    )


def measure_chunks(chunks: Iterable[tuple[str, "Chunk"]], context: Context) -> Iterator[Outcome]:
    """Measure chunks of records, each of which comes with the name of its job. Small ones are joined."""
    from hydrowatch.waveform.vetting import is_sound

    batch, size = [], 0
    for job, chunk in chunks:
        outcome = Outcome(problems=chunk.problems, provisional=chunk.failed, job=job)
        if chunk.failed and job.startswith(BUCKETS):
            outcome.problems, outcome.failure = chunk.problems[:-1], chunk.problems[-1]
        for packet, table in zip(chunk.packets, chunk.tables, strict=True):
            outcome.records[packet.channel] = len(table)
            starts_ns, ends_ns = table["start_ns"], table["end_ns"]
            if (sound := is_sound(table, time.time_ns())).any():
                outcome.spans[packet.channel] = int(starts_ns[sound].min()), int(ends_ns[sound].max())
        yield outcome
        batch.append(chunk)
        if (size := size + chunk.size) >= _GROUP_BYTES // 2:
            yield _measure(batch, context)
            batch, size = [], 0
    yield _measure(batch, context)


def _measure(chunks: list["Chunk"], context: Context) -> Outcome:
    """Measure each channel's stretch. Only the detector's channels go on as records too."""
    from hydrowatch.noise.levels.job import measure_stretch
    from hydrowatch.whales.detector.router import route

    channels, outcome, settings = defaultdict(list), Outcome(), context.settings
    tables = defaultdict(list)
    for packet, table in (pair for chunk in chunks for pair in zip(chunk.packets, chunk.tables, strict=True)):
        tables[packet.channel].append(table)
        packet.replayed = True
        channels[packet.channel].append(packet)
    for channel, packets in channels.items():
        try:
            headers = tables[channel][0] if len(packets) == 1 else None
            stretch = measure_stretch(
                channel, packets, responses_of(context), settings.levels, time.time_ns(), headers
            )
            outcome.messages += [stretch, *route(channel, packets, settings)]
        except MemoryError:
            raise
        except Exception:  # the service will meet the same fault, and confine it to its packet
            outcome.messages += packets
    return outcome
