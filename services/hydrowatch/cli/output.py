"""Printing tables and progress. Names from data are always shown as plain text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import typer


def say(line: str, err: bool = False) -> None:
    typer.echo("".join(c if c.isprintable() else "?" for c in line), err=err)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns are aligned but never wrapped or cut, so that names can be searched for."""
    lines = [headings, *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def say_revised(done: str, route: str) -> None:
    """Say what a command did to the stored facts, and whether the results have followed yet."""
    say(f"{done} Results are revised{'' if route == 'stored' else ' when the services have read it'}.")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar, which is shown on a terminal only."""
    from rich import console, progress

    screen = console.Console(stderr=True)

    # It is drawn as it advances, because a thread for that would keep workers from being forked.
    with progress.Progress(
        console=screen, transient=True, auto_refresh=False, disable=not screen.is_terminal
    ) as bar:
        task = bar.add_task(label, total=total)
        yield lambda size: bar.update(task, advance=size, refresh=True)
