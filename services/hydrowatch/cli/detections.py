"""Commands for detections: call types from examples."""

from pathlib import Path
from typing import Annotated

import typer

from hydrowatch.cli.app import calls_app
from hydrowatch.cli.output import say


@calls_app.command()
def define(
    name: Annotated[str, typer.Argument(help="The new call type's name.")],
    sound: Annotated[Path, typer.Argument(help="A WAV or FLAC file.")],
    selections: Annotated[Path, typer.Argument(help="Raven's table of a few clear calls in that file.")],
    site: Annotated[str, typer.Option(help="The site that the settings are for.")] = "SITE",
    track: Annotated[int, typer.Option(min=1, help="Which of the file's tracks.")] = 1,
) -> None:
    """Print the settings of a call type that is drawn from marked examples."""
    import json

    from hydrowatch.whales.detector.examples import define as draw

    settings, scores = draw(name, sound, selections, track)
    for line, score in scores.items():
        say(f"# The example on line {line} " + (f"scores {score:.2f}." if score >= 0 else "is not found."))
    contours = settings.pop("contours")
    say(f"[[detector.sites.{json.dumps(site, ensure_ascii=False)}.types]]")
    for key, value in settings.items():
        say(f"{key} = {json.dumps(value)}")
    say("contours = [")
    for contour in contours:
        say(f"  {{ seconds = {contour['seconds']}, hz = {list(contour['hz'])} }},")
    say("]")
