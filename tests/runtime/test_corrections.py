"""After any commands, the database equals that of a clean run on the final facts and settings."""

import os
from contextlib import suppress

import pytest
import sqlalchemy as sql

from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.results.store.database import Database
from hydrowatch.results.store.schema import state
from hydrowatch.runtime import deliver
from hydrowatch.runtime.embedded.pipeline import Pipeline
from hydrowatch.runtime.registry import SERVICES
from tests.runtime.kafka.in_process import lose_topics, services
from tests.runtime.observatory import Operator

FIRST_SEED, SEEDS = (int(number) for number in os.environ.get("CORRECTION_SEEDS", "0 2").split())


class KilledError(Exception):
    pass


@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + SEEDS))
def test_corrections_kills_and_lost_state_leave_a_clean_runs_results(seed, tmp_path, monkeypatch):
    def run(*words):
        """A command may find state missing, and may be killed at one of its commits and then repeated."""
        dice, commit, commits = operator.dice, Pipeline.commit, []
        if dice.random() < 0.2:
            lost = state.c.service.in_(dice.sample(sorted(SERVICES), dice.randint(1, len(SERVICES))))
            with Database(operator.db) as database, database.transaction() as connection:
                connection.execute(sql.delete(state).where(lost))

        def commit_or_die(*arguments):
            if not commits.pop():
                raise KilledError
            commit(*arguments)

        if words[0] in ("replay", "remove", "rename") and dice.random() < 0.4:
            commits += [False] + [True] * dice.randrange(3)
            with monkeypatch.context() as patch, suppress(KilledError):
                patch.setattr(Pipeline, "commit", commit_or_die)
                return operator.command(*words)
            with suppress(InputError):  # The channel has gone, so only its results are left to revise.
                return operator.command(*words)
            return operator.replay()
        return operator.command(*words)

    monkeypatch.setattr(deliver, "_BATCH_BYTES", 8000)
    operator = Operator(tmp_path, seed, run)
    operator.import_weeks()
    for _ in range(2):
        for _ in range(12):
            operator.step()
        operator.check()


def test_on_kafka_corrections_and_lost_topics_leave_a_clean_runs_results(on_bus, tmp_path):
    def run(*words):
        on_kafka = ["--kafka", on_bus["kafka_servers"], *["--backfill"] * (words[0] == "replay")]
        operator.command(*words, *on_kafka)
        with services(settings := config.load(operator.config(), db=operator.db, **on_bus)) as running:
            running.settle(finishing=True)
        return settings

    on_bus["kafka_partitions"] = 1
    operator = Operator(tmp_path, 1, run, f"kafka.prefix = '{on_bus['kafka_prefix']}'\nkafka.partitions = 1")
    steps = [operator.import_weeks, operator.replay, operator.import_hours, operator.replay, operator.accept]
    steps += [operator.import_weeks, operator.remove, operator.log, operator.rename, operator.undo]
    for step in steps:
        step()
    operator.check()
    lose_topics(config.load(operator.config(), **on_bus))
    for step in (operator.tune, operator.remove, operator.reopen):
        operator.done.append(step)
        step()
    operator.check()
