"""Real hydrowatch processes on simulated data, for the live tests and benchmarks."""

import json
import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from urllib.request import ProxyHandler, build_opener

import jsonschema
import pymseed

from hydrowatch.core import config
from hydrowatch.runtime.kafka.client import connect
from tests.support import ROOT, command


def until(condition, timeout_s=120, every_s=0.05):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not within {timeout_s} s"
        time.sleep(every_s)
    return result


class Process:
    def __init__(self, args, environment, log, **options):
        self.log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(
                command(*args), env=environment, stdout=output, stderr=output, **options
            )

    def said(self):
        return self.log.read_text()

    def wait_for(self, text, times=1):
        def found():
            ended = self.popen.poll() is not None
            done = self.said().count(text) >= times
            assert done or not ended, self.said()
            return done

        until(found)
        return self

    def metric(self, name):
        address = re.search(r"http://127\.0\.0\.1:\d+", self.said())[0]
        with build_opener(ProxyHandler({})).open(f"{address}/metrics") as answer:
            return float(re.search(rf"^hydrowatch_{name}\S* (\S+)", answer.read().decode(), re.MULTILINE)[1])

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        assert self.popen.wait(60) == 0, self.said()
        assert "Traceback" not in self.said(), self.said()


class Cluster:
    """Processes that share their settings, which are named as for ``config.load``."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.options = {"http_port": 0, "kafka_session_s": 3, "kafka_checkpoint_s": 1} | settings
        self.processes = defaultdict(list)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for process in (process for started in self.processes.values() for process in started):
            process.kill()
            if failure:
                print(f"--- {process.log.name}\n{process.said()[-3000:]}")
            else:
                assert "Traceback" not in process.said(), process.said()

    @property
    def settings(self):
        options = dict(self.options)
        return config.load(options.pop("config", None), **options)

    def environment(self, **changed):
        return os.environ | {f"HYDROWATCH_{k.upper()}": str(v) for k, v in (self.options | changed).items()}

    def start(self, name, *args, popen=None, **changed):
        """``run``, or a service by its name."""
        started = self.processes[name]
        args = ["run", *args] if name == "run" else ["serve", name, *args]
        log = self.folder / f"{name}-{len(started)}.log"
        started.append(Process(args, self.environment(**changed), log, cwd=self.folder, **popen or {}))
        return started[-1]

    def __getitem__(self, name):
        return self.processes[name][-1]


def read_topics(settings, topics=None):
    """All that is on these topics now, by default on every topic with the prefix."""
    with connect(settings.kafka) as bus:
        places = [
            place for topic in topics or bus.topics.existing() for place in bus.topics.partitions(topic)
        ]
        consumer, found = bus.consumer(fetch_max_wait_ms=20), []
        consumer.assign(places)
        ends = bus.ends(places)
        while any(consumer.position(place) < ends[place] for place in places):
            found += [record for records in consumer.poll(timeout_ms=200).values() for record in records]
        return found


def validate_topics(settings, leave_out=()):
    """Check every message against ``schemas/``, and return the topics that had any."""
    schemas = {file.stem: json.loads(file.read_text()) for file in (ROOT / "schemas").glob("*.json")}
    validators = {name: jsonschema.Draft202012Validator(schema) for name, schema in schemas.items()}
    seen = set()
    for record in read_topics(settings):
        if f"{record.topic}-{record.partition}@{record.offset}" not in leave_out:
            seen.add(
                topic := re.sub(r"^state\..*", "state", record.topic.removeprefix(settings.kafka.prefix))
            )
            if "contentMediaType" in schemas[topic]:
                assert sum(r.reclen for r in pymseed.MS3Record.from_buffer(record.value)) == len(record.value)
            else:
                validators[topic].validate(json.loads(record.value))
    return seen
