"""``--help`` speaks of tasks and values, and not of Python."""

import re

import typer

from hydrowatch.cli.app import app
from hydrowatch.cli.export import TABLES
from tests.runtime.archive.simulated import run


def commands(command, words=()):
    yield words
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*words, name))


def test_every_command_stands_under_a_task_and_no_help_shows_a_python_type():
    overview = run("--help")
    assert re.search(r"Bring data in:\n  replay ", overview)
    assert "Other commands" not in overview, "add the new command to TASKS in cli/app.py"
    for words in commands(typer.main.get_command(app)):
        assert not re.findall(r"<(?:bool|str|int|float|path|list)\b", run(*words, "--help"), re.I), words


def test_the_help_of_export_has_a_line_for_each_table_and_a_mistake_lists_them():
    assert re.findall(r"^    (\S+)  +\S", run("export", "--help"), re.M) == list(TABLES)
    assert "choose from levels, " in run("export", "level", "-o", "a.csv", ok=False)
