"""The command tree and the options that its commands share.

Command modules import anything heavy inside their functions, to keep ``--help`` quick.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from hydrowatch.core.errors import without_passwords

if TYPE_CHECKING:
    from hydrowatch.core.config import Settings


class _Commands(TyperGroup):
    """A usage error repeats stray arguments, and an address that lacks its quotes or option is one."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = without_passwords(error.message)
            raise


app = typer.Typer(cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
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
OnlyOpen = Annotated[bool, typer.Option("--open", help="Leave out those that have ended.")]


def config_of(context: typer.Context, db: str | None, kafka: str | None, file: Path | None) -> "Settings":
    """Load a subcommand's settings. These options may also stand before it, where its group keeps them."""
    from hydrowatch.core.config import load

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
        from hydrowatch.core.config import FILE_VARIABLE

        os.environ[FILE_VARIABLE] = str(config)
