"""The two walks: one for each channel's own patterns, and one that compares the hydrophones of a site."""

from collections.abc import Iterable

from msgspec import Struct, field

from hydrowatch.core.messages.alerts import Finding
from hydrowatch.core.service import Service
from hydrowatch.noise.acute.gain import GainWatch, comparable, difference
from hydrowatch.noise.acute.history import History
from hydrowatch.noise.acute.loud import Loud, OverLimit, watch_limit, watch_loud
from hydrowatch.noise.acute.pulses import PulseWatch
from hydrowatch.noise.acute.readings import Readings
from hydrowatch.noise.acute.spell import Spell
from hydrowatch.noise.acute.tones import Tone, watch_tones
from hydrowatch.noise.acute.usual import Usual
from hydrowatch.noise.acute.walk import Subject, Walk


class _Patterns(Struct):
    loud: Loud | None = None
    pulses: PulseWatch = field(default_factory=PulseWatch)
    tones: list[Tone] = []
    limits: dict[str, OverLimit | None] = {}


class ChannelWalk(Walk):
    memory_kind = _Patterns

    def __init__(self, history: History, rules: list[str], service: Service) -> None:
        """``rules`` names the limits that apply to the channel."""
        super().__init__(f"channel/{history.channel}", [history], service)
        self._channel, self._rules = history.channel, rules

    def load(self, start_ns: int, end_ns: int) -> dict[Subject, Readings]:
        rows = self.histories[self._channel].rows(start_ns, end_ns)
        return {(self._channel,): rows} if rows else {}

    def judge(
        self,
        memory: _Patterns,
        rows: dict[Subject, Readings],
        usual: dict[Subject, Usual],
        ended: list[Finding],
    ) -> None:
        channel, settings = self._channel, self.settings
        own, normal = rows[channel,], usual.get((channel,), Usual())
        memory.loud = watch_loud(memory.loud, channel, own, normal, settings, ended)
        memory.pulses.watch(channel, own, normal, ended)
        memory.tones = watch_tones(memory.tones, channel, own, normal, settings, ended)
        for rule in self._rules:
            limit = settings.limits[rule]
            memory.limits[rule] = watch_limit(memory.limits.get(rule), channel, own, rule, limit, ended)

    def spells(self, memory: _Patterns) -> Iterable[Spell | None]:
        return memory.loud, memory.pulses.spell, *memory.tones, *memory.limits.values()

    def makes(self, finding: Finding) -> bool:
        return finding.pattern != "gain"


class SiteWalk(Walk):
    memory_kind = dict[str, GainWatch]

    def __init__(self, site: list[History], service: Service) -> None:
        super().__init__(f"site/{site[0].channel}", site, service)
        names = list(self.histories)
        self._neighbours = {name: (names[i + 1 :] + names[:i])[:2] for i, name in enumerate(names)}

    def days(self) -> set[int]:
        return super().days() if len(self.histories) > 1 else set()

    def load(self, start_ns: int, end_ns: int) -> dict[Subject, Readings]:
        found = {name: history.rows(start_ns, end_ns) for name, history in self.histories.items()}
        site = {name: comparable(rows) for name, rows in found.items() if rows and not rows.clipped.all()}
        pairs = [(name, other) for name in site for other in self._neighbours[name]]
        return {(name,): own for name, own in site.items()} | {
            (name, other): difference(site[name], site.get(other)) for name, other in pairs
        }

    def judge(
        self,
        memory: dict[str, GainWatch],
        rows: dict[Subject, Readings],
        usual: dict[Subject, Usual],
        ended: list[Finding],
    ) -> None:
        for name, others in self._neighbours.items():
            if own := rows.get((name,)):
                against = {n: (rows[name, n], usual.get((name, n), Usual())) for n in others}
                memory.setdefault(name, GainWatch()).watch(name, own, against, self.settings.gain_db, ended)

    def spells(self, memory: dict[str, GainWatch]) -> Iterable[Spell | None]:
        return [watch.spell for watch in memory.values()]

    def makes(self, finding: Finding) -> bool:
        return finding.pattern == "gain"
