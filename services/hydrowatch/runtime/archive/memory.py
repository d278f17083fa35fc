"""What replays have done, kept in the database, so that a later replay reads only what is new.

A job is skipped if its input, the responses for its time, and the settings are all as they were.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from importlib.metadata import version

import msgspec
from xxhash import xxh3_128_hexdigest

from hydrowatch.core.config import Settings
from hydrowatch.core.service import Context
from hydrowatch.core.state import Changes
from hydrowatch.core.storage import File, content_digest
from hydrowatch.core.times import DAY, MINUTE, SECOND, iso
from hydrowatch.results.store.database import Database
from hydrowatch.runtime.archive.jobs import Dated, Job, Spans
from hydrowatch.runtime.embedded.pipeline import saved_values
from hydrowatch.waveform.responses import inventory_files, is_url, responses_of

SERVICE, KEY = "archive", "jobs"
_BOOKKEEPING = {"wait_s", "silence_s", "late_s", "keep_mb"}
"""These settings change no level and no detection."""


class Done(msgspec.Struct, array_like=True):
    """A finished job. The first five fields are digests."""

    stamp: str = ""
    content: str = ""
    method: str = ""
    inventory: str = ""
    responses: str = ""
    size: int = 0
    spans: Spans = {}
    problems: list[str] = []
    starts_ns: dict[str, int] = {}
    """The time that each audio file was given, by a digest of its name and its channel's."""


def digest(*values: object) -> str:
    return xxh3_128_hexdigest(ascii(values).encode())


def content_of(job: Job) -> str:
    return digest(job.recipe, [content_digest(file) for file in job.files])


def size_of(job: Job) -> int:
    return sum(file.size for file in job.files)


class Memory:
    def __init__(self, database: Database, context: Context, inventory: str) -> None:
        self._context, self._method, self._inventory = context, _method(context.settings), inventory
        saved = saved_values(database, SERVICE, KEY)
        self._done = {name: msgspec.msgpack.decode(value, type=Done) for name, value in saved.items()}
        self._by_content = {done.content: done for done in self._done.values()}
        self._sizes = {done.size for done in self._done.values() if done.method == self._method}
        self._fresh: set[str] = set()
        self._changes: Changes = {}

    def take_changes(self) -> Changes:
        """Return what must be saved together with the results so far."""
        changes, self._changes = self._changes, {}
        return changes

    def recall(self, job: Job, content: str | None = None) -> Done | None:
        """Return the job's record if it need not be done. With ``content``, a moved file counts too."""
        done = self._done.get(digest(job.name)) if content is None else self._by_content.get(content)
        if not done or done.method != self._method or (content is None and done.stamp != _stamp(job)):
            return None
        same_inventory = self._inventory and done.inventory == self._inventory
        if not same_inventory and done.responses != self._responses(done.spans):
            return None
        if content or done.inventory != self._inventory:
            self._put(job, msgspec.structs.replace(done, stamp=_stamp(job), inventory=self._inventory))
        return done

    def moved(self, jobs: Iterable[Job]) -> list[str]:
        """Warn of audio files that now get another time, since no replay removes their earlier minutes."""
        before = {key: at for done in self._done.values() for key, at in done.starts_ns.items()}
        starts_ns = {key: at for job in jobs if isinstance(job, Dated) for key, at in job.starts_ns.items()}
        warnings: dict[str, str] = {}
        for (channel, url), start_ns in starts_ns.items():
            # Joining a file to its neighbour moves it by under a second.
            if abs((earlier_ns := before.get(digest(channel, url), start_ns)) - start_ns) > 2 * SECOND:
                warnings.setdefault(
                    channel,
                    f"{url} now begins at {iso(start_ns)}, and an earlier replay began it at "
                    f"{iso(earlier_ns)}. The minutes of {channel} at the old times still count where no file "
                    "replaces them: replay into a new database, or leave them out with `events add`",
                )
        return list(warnings.values())

    def may_be_known(self, job: Job) -> bool:
        """Tell whether a job with a new stamp is worth digesting, as one of its size has been done."""
        done = self._done.get(digest(job.name))
        return bool(job.files) and size_of(job) in self._sizes and not (done and done.stamp == _stamp(job))

    def finished(self, job: Job, done: Done, lasting: bool) -> None:
        """Note a job that has run, and forget the earlier ones whose minutes it may have changed.

        Those are the ones that it overlaps. If its input has changed, they include those with which it only
        shares a minute, as that minute must be measured from both again.
        """
        name = digest(job.name)
        before = self._done.get(name)
        if name not in self._fresh:
            changed = before is not None and before.content != done.content
            self._forget_overlapping(done.spans, -MINUTE if changed else MINUTE, name)
        self._fresh.add(name)
        self._forget(name)
        if lasting and done.content:
            done.stamp, done.size, done.method = _stamp(job), size_of(job), self._method
            done.inventory, done.responses = self._inventory, self._responses(done.spans)
            if isinstance(job, Dated):
                done.starts_ns = {digest(*key): start_ns for key, start_ns in job.starts_ns.items()}
            self._put(job, done)

    def displaced(self, jobs: Iterable[Job]) -> list[Job]:
        """Return those of the skipped jobs that have been forgotten since. They displace no others."""
        found = [job for job in jobs if digest(job.name) not in self._done]
        self._fresh.update(digest(job.name) for job in found)
        return found

    @cached_property
    def _by_day(self) -> dict[tuple[str, int], list[str]]:
        index = defaultdict(list)
        for name, done in self._done.items():
            for slot in _days(done.spans):
                index[slot].append(name)
        return index

    def _forget_overlapping(self, spans: Spans, by_ns: int, own: str) -> None:
        for channel, day in _days(spans):
            start_ns, end_ns = spans[channel]
            for name in self._by_day.get((channel, day), []):
                if name != own and name not in self._fresh and name in self._done:
                    its_start_ns, its_end_ns = self._done[name].spans[channel]
                    inside = its_start_ns <= start_ns and end_ns <= its_end_ns
                    if inside or min(end_ns, its_end_ns) - max(start_ns, its_start_ns) > by_ns:
                        self._forget(name)

    def _forget(self, name: str) -> None:
        if self._done.pop(name, None):
            self._changes[KEY, name] = None

    def _put(self, job: Job, done: Done) -> None:
        self._done[name := digest(job.name)] = done
        self._changes[KEY, name] = msgspec.msgpack.encode(done)

    def _responses(self, spans: Spans) -> str:
        """Return a digest of the responses for these times."""
        responses, found = responses_of(self._context), []
        for channel, (start_ns, end_ns) in sorted(spans.items()):
            hydrophone = responses.is_hydrophone(channel)
            if not hydrophone and channel not in self._context.settings.detector.channels:
                continue
            start_ns, end_ns = start_ns - start_ns % MINUTE, end_ns + -end_ns % MINUTE
            for begins_ns, _, epoch in responses.periods(channel, start_ns, end_ns):
                found.append((channel, hydrophone, max(begins_ns, start_ns), epoch.fingerprint))
        return digest(found)


def _stamp(job: Job) -> str:
    return digest(job.recipe, [file.stamp for file in job.files])


def _days(spans: Spans) -> list[tuple[str, int]]:
    return [
        (channel, day)
        for channel, (start_ns, end_ns) in spans.items()
        for day in range((start_ns - MINUTE) // DAY, (end_ns + MINUTE) // DAY + 1)
    ]


def _method(settings: Settings) -> str:
    calls = (settings.detector, settings.locator, settings.calls) if settings.detector.sites else ()
    sections = [msgspec.to_builtins(section) for section in (settings.levels, *calls)]
    used = [
        {name: value for name, value in section.items() if name not in _BOOKKEEPING} for section in sections
    ]
    return digest(version("hydrowatch"), used)


def inventory_digest(context: Context) -> str:
    """Digest the inventory's files, which spares an unchanged one the parsing. Others give an empty one."""
    paths = context.settings.inventory
    if context.responses or any(map(is_url, paths)):
        return ""
    return digest([content_digest(File.local(file)) for file in inventory_files(paths)])
