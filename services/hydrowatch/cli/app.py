"""The command tree and the options that its commands share.

Command modules import anything heavy inside their functions, to keep ``--help`` quick.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperArgument, TyperGroup

from hydrowatch.core.config import FILE_VARIABLE, Settings, load
from hydrowatch.core.errors import without_passwords

if TYPE_CHECKING:
    from hydrowatch.results.reader import Reader


TASKS = {
    "Try it": ("demo",),
    "Bring data in": ("replay", "import", "run", "serve"),
    "See and hear the results": ("status", "page", "incidents", "alerts", "clip", "export", "report"),
    "Study": ("calls", "backtest"),
    "Correct and maintain": ("events", "remove", "rename", "prune", "test-notify"),
}
"""``--help`` lists the commands under these headings. One that is not named here comes last."""


class _Commands(TyperGroup):
    """The root of the commands, which words their help and keeps passwords out of usage errors."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        _without_python_types(self)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        others = [name for name in self.commands if not any(name in names for names in TASKS.values())]
        for task, names in (TASKS | {"Other commands": tuple(others)}).items():
            if known := [name for name in names if name in self.commands]:
                with formatter.section(task):
                    formatter.write_dl([(f"{n:11}", self.commands[n].get_short_help_str(200)) for n in known])

    def invoke(self, ctx: Any) -> Any:
        """A usage error repeats stray arguments, and an address that lacks its quotes or option is one."""
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = without_passwords(error.message)
            raise


def _without_python_types(command: Any) -> None:
    """Have help say ``--band BAND`` for ``--band <list[str]>``, and describe arguments in its text."""
    command.short_help = command.get_short_help_str(200)
    for parameter in command.params:
        if isinstance(parameter, TyperArgument):
            parameter.metavar, parameter.hidden = (parameter.metavar or parameter.name or "").upper(), True
            command.help += f"\n\n{parameter.metavar}: {parameter.help}" if parameter.help else ""
        elif not parameter.metavar and not parameter.type_descriptor.choices:  # choices are worth showing
            parameter.metavar = max(parameter.opts, key=len).lstrip("-").upper()
    for subcommand in getattr(command, "commands", {}).values():
        _without_python_types(subcommand)


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
calls_app = typer.Typer(
    no_args_is_help=True, help="Whale calls: locate them, and estimate density and response."
)
app.add_typer(calls_app, name="calls")

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="Settings, in TOML.")]
Db = Annotated[
    str | None,
    typer.Option("--db", metavar="DB", help="SQLite path or database URL. Default: hydrowatch.db."),
]
Inventory = Annotated[
    list[str] | None,
    typer.Option(
        "--inventory", metavar="FILE", help="StationXML, RESP, dataless SEED or a folder. Repeatable."
    ),
]
Kafka = Annotated[str | None, typer.Option("--kafka", metavar="HOST:PORT", help="Kafka bootstrap servers.")]
AsJson = Annotated[bool, typer.Option("--json", help="One JSON message a line.")]
Follow = Annotated[bool, typer.Option("--follow", "-f", help="Keep printing them as they change.")]
From = Annotated[str | None, typer.Option("--from", metavar="TIME", help="From this UTC time on.")]
To = Annotated[str | None, typer.Option("--to", metavar="TIME", help="Up to, not including, this.")]
OnlyOpen = Annotated[bool, typer.Option("--open", help="Leave out those that have ended.")]


def open_results(db: str, create: bool = False) -> "Reader":
    from hydrowatch.results.reader import Reader

    return Reader.open(db, create=create)


def config_of(context: typer.Context, db: str | None, kafka: str | None, file: Path | None) -> Settings:
    """Load a subcommand's settings. These options may also stand before it, where its group keeps them."""
    outer_db, outer_kafka, outer_file = context.obj
    return load(file or outer_file, db=db or outer_db, kafka_servers=kafka or outer_kafka)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"hydrowatch {version('hydrowatch')}")
        raise typer.Exit


@app.callback()
def _root(
    config: Config = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Monitor ocean noise and whale calls from hydrophone data."""
    if config:
        os.environ[FILE_VARIABLE] = str(config)
