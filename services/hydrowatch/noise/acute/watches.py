"""The two walks: one for each channel's own patterns, and one that compares the hydrophones of a site."""

from collections.abc import Iterable, Mapping

from msgspec import Struct, field

from hydrowatch.core.config.acute import AcuteSettings
from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.state import State
from hydrowatch.noise.acute.gain import Difference, GainWatch, comparable
from hydrowatch.noise.acute.history import History
from hydrowatch.noise.acute.loud import Loud, OverLimit, watch_limit, watch_loud
from hydrowatch.noise.acute.pulses import PulseWatch
from hydrowatch.noise.acute.rows import Rows
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.tones import Tone, watch_tones
from hydrowatch.noise.acute.usual import Usual
from hydrowatch.noise.acute.walk import Walk

Differences = dict[str, list[Difference]]
"""Each hydrophone's difference from its neighbours."""


class _Memory(Struct):
    loud: Loud | None = None
    pulses: PulseWatch = field(default_factory=PulseWatch)
    tones: list[Tone] = []
    limits: dict[str, OverLimit | None] = {}


class ChannelWalk(Walk):
    memory_kind, summary_kind = _Memory, Usual

    def __init__(self, history: History, rules: list[str], state: State, settings: AcuteSettings) -> None:
        """``rules`` names the limits that apply to the channel."""
        super().__init__(f"channel/{history.channel}", state, settings)
        self._history, self._rules = history, rules

    def load(self, start_ns: int, end_ns: int) -> Rows | None:
        return self._history.rows(start_ns, end_ns)

    def summarize(self, rows: Rows) -> Usual:
        return Usual.of_day(rows)

    def usual(self, day: int, summaries: Mapping[int, Usual]) -> Usual:
        return Usual.of_days([summaries[d] for d in summaries if d >= self._history.sensor_since(day)])

    def judge(self, memory: _Memory, rows: Rows, usual: Usual, ended: list[Finding]) -> None:
        channel, settings = self._history.channel, self.settings
        memory.loud = watch_loud(memory.loud, channel, rows, usual, settings, ended)
        memory.pulses.watch(channel, rows, usual, ended)
        memory.tones = watch_tones(memory.tones, channel, rows, usual, settings, ended)
        for rule in self._rules:
            memory.limits[rule] = watch_limit(
                memory.limits.get(rule), channel, rows, rule, settings.limits[rule], ended
            )

    def spells(self, memory: _Memory) -> Iterable[Spell | None]:
        return memory.loud, memory.pulses.spell, *memory.tones, *memory.limits.values()


class SiteWalk(Walk):
    memory_kind, summary_kind = dict[str, GainWatch], Differences

    def __init__(self, site: list[History], state: State, settings: AcuteSettings) -> None:
        names = [history.channel for history in site]
        super().__init__(f"site/{names[0]}", state, settings)
        self._site = dict(zip(names, site, strict=True))
        self._neighbours = {name: (names[i + 1 :] + names[:i])[:2] for i, name in enumerate(names)}

    def load(self, start_ns: int, end_ns: int) -> dict[str, Rows]:
        found = {name: history.rows(start_ns, end_ns) for name, history in self._site.items()}
        return {name: comparable(rows) for name, rows in found.items() if rows and not rows.clipped.all()}

    def summarize(self, rows: dict[str, Rows]) -> Differences:
        return {
            name: [Difference.of_day(own, rows.get(other)) for other in self._neighbours[name]]
            for name, own in rows.items()
        }

    def usual(self, day: int, summaries: Mapping[int, Differences]) -> Differences:
        def difference(name: str, i: int, other: str) -> Difference:
            first = max(self._site[name].sensor_since(day), self._site[other].sensor_since(day))
            return Difference.of_days(
                [own[name][i] for d, own in summaries.items() if d >= first and name in own]
            )

        return {
            name: [difference(name, *one) for one in enumerate(others)]
            for name, others in self._neighbours.items()
        }

    def judge(
        self, memory: dict[str, GainWatch], rows: dict[str, Rows], usual: Differences, ended: list[Finding]
    ) -> None:
        for name in rows:
            memory.setdefault(name, GainWatch()).watch(
                name, self._neighbours[name], rows, usual[name], self.settings, ended
            )

    def spells(self, memory: dict[str, GainWatch]) -> Iterable[Spell | None]:
        return [watch.spell for watch in memory.values()]
