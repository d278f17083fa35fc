"""``test-notify``, and the options with which other commands name notification addresses."""

from typing import Annotated

import typer

from hydrowatch.cli.app import Config, app
from hydrowatch.cli.output import say
from hydrowatch.core.config import load
from hydrowatch.core.errors import InputError

NO_ADDRESS = "name an address with --notify URL, or with the setting notify.urls"

Notify = Annotated[
    list[str] | None,
    typer.Option("--notify", metavar="URL", help="An Apprise address that gets all news. Repeatable."),
]
NotifyOcean = Annotated[
    list[str] | None, typer.Option("--notify-ocean", metavar="URL", help="One that gets only ocean news.")
]
NotifyInstrument = Annotated[
    list[str] | None,
    typer.Option(
        "--notify-instrument", metavar="URL", help="One that gets only instrument and pipeline news."
    ),
]


def address_options(*given: list[str] | None) -> dict[str, list[str]]:
    """Addresses on the command line replace all that are set elsewhere, so a trial reaches nobody else."""
    names = ("notify_urls", "notify_ocean", "notify_instrument")
    return {name: urls or [] for name, urls in zip(names, given, strict=True) if any(given)}


@app.command("test-notify")
def send_test_message(
    notify: Notify = None,
    notify_ocean: NotifyOcean = None,
    notify_instrument: NotifyInstrument = None,
    config: Config = None,
) -> None:
    """Send a test message to each notification address."""
    from hydrowatch.runtime.notifier.addresses import DeliveryError, addresses
    from hydrowatch.runtime.notifier.news import Notice

    settings = load(config, **address_options(notify, notify_ocean, notify_instrument)).notify
    if not settings.wanted:
        raise InputError(NO_ADDRESS)
    failed = False
    for address in addresses(settings):
        body = f"This is a test. This address gets {' and '.join(sorted(address.kinds))} news."
        for recipient in address.recipients:
            try:
                recipient.send(Notice("Test message", "", f"{body}\n{settings.page_url}".strip()))
                say(f"Sent to {recipient.label}.")
            except DeliveryError as error:
                say(f"error: {error}", err=True)
                failed = True
    if failed:
        raise typer.Exit(1)
