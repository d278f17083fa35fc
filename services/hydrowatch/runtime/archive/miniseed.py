"""Jobs that read miniSEED files."""

import io
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import pairwise

from msgspec.structs import replace

from hydrowatch.core.service import Context
from hydrowatch.core.storage import File, content_digest
from hydrowatch.noise.levels.job import measure_stretch
from hydrowatch.runtime.archive.jobs import Job, Outcome
from hydrowatch.sources.describing import describe_chunk
from hydrowatch.sources.files import Chunk, in_time_order, plain_chunks, read_chunks, record_boundaries
from hydrowatch.sources.split import fitting_packets
from hydrowatch.waveform.responses import responses_of
from hydrowatch.whales.detector.router import route

PART_BYTES = 2**25
"""Workers share a file that is over twice this size, in parts of about this size."""
_GROUP_BYTES = 2**22
_MOST_GROUPED = 500


def jobs(files: list[File], shared: bool) -> Iterator[Job]:
    """Put files in time order, and take small ones together. If work is ``shared``, cut up large ones."""
    for group in map(tuple, _groups(in_time_order(files))):
        file = group[0]
        cuts = record_boundaries(file, PART_BYTES) if shared and file.size > 2 * PART_BYTES else []
        if not cuts:
            yield Job(partial(_read_files, group), file.url, group, group)
            continue
        for start, stop in pairwise([0, *cuts, file.size]):
            yield Job(partial(_read_part, file, start, stop), file.url, group, group * (stop == file.size))


def describing_jobs(files: list[File]) -> Iterator[Job]:
    """Yield jobs that only say what each file holds, for a replay that publishes the records themselves."""
    return (Job(partial(_describe, file), file.url, (file,), (file,)) for file in files)


def _describe(file: File, context: Context) -> Iterator[Outcome]:
    yield from _digests([file])
    yield Outcome(recorded=[row for chunk in read_chunks(file) for row in describe_chunk(file, chunk)])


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


def _read_files(files: tuple[File, ...], context: Context) -> Iterator[Outcome]:
    yield from _digests(files)
    yield from measure_chunks(((file, chunk) for file in files for chunk in read_chunks(file)), context)


def _read_part(file: File, start: int, stop: int, context: Context) -> Iterator[Outcome]:
    yield from _digests([] if start else [file])
    with file.open() as stream:
        stream.seek(start)
        part = io.BytesIO(stream.read(stop - start))
    yield from measure_chunks(
        ((file, chunk) for chunk in plain_chunks(part, file.label, base=start)), context
    )


def _digests(files: Iterable[File]) -> Iterator[Outcome]:
    """Files are digested before they are read, in case they change meanwhile."""
    for file in files:
        with suppress(OSError):  # reading the file reports the cause
            yield Outcome(content=content_digest(file), url=file.url)


def measure_chunks(chunks: Iterable[tuple[File, Chunk]], context: Context) -> Iterator[Outcome]:
    """Measure chunks of records, each of which comes with its file. Small ones are joined."""
    batch, size, finish = [], 0, _as_records if context.settings.kafka.servers else _measure
    for file, chunk in chunks:
        outcome = Outcome(problems=chunk.problems, provisional=chunk.failed, url=file.url)
        outcome.recorded = list(describe_chunk(file, chunk))
        if chunk.failed and file.in_bucket:
            outcome.problems, outcome.failure = chunk.problems[:-1], chunk.problems[-1]
        for packet, table in zip(chunk.packets, chunk.tables, strict=True):
            outcome.records[packet.channel] = len(table)
        yield outcome
        batch.append(chunk)
        if (size := size + chunk.size) >= _GROUP_BYTES // 2:
            yield finish(batch, context)
            batch, size = [], 0
    yield finish(batch, context)


def _as_records(chunks: list[Chunk], context: Context) -> Outcome:
    """On the bus the services calibrate and measure, so the records are only cut to fit its messages."""
    packets = (packet for chunk in chunks for packet in chunk.packets)
    return Outcome([replace(part, replayed=True) for packet in packets for part in fitting_packets(packet)])


def _measure(chunks: list[Chunk], context: Context) -> Outcome:
    """Measure each channel's stretch. Only the detector's channels go on as records too."""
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
