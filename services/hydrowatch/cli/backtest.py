"""``hydrowatch backtest``: what the forecaster would have said over history."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hydrowatch.cli.alerts import describe
from hydrowatch.cli.app import Config, Db, app
from hydrowatch.cli.output import counted, say
from hydrowatch.cli.replay import positions_of
from hydrowatch.core import config
from hydrowatch.core.errors import InputError
from hydrowatch.core.messages.alerts import AcceptShift
from hydrowatch.core.messages.incidents import Event, Position
from hydrowatch.core.messages.levels import WeeklyLevels
from hydrowatch.core.messages.weather import Wind
from hydrowatch.core.names import band_edges, band_name, band_order, matches
from hydrowatch.core.times import LATEST, WEEK, iso_date, parse

if TYPE_CHECKING:
    from hydrowatch.noise.forecaster.backtest import Backtest, Noticeable


def _date(name: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(name, metavar="DATE", help=text)
    return option


@app.command()
def backtest(
    start: Annotated[str, _date("--from", "Test the weeks that start on or after this date.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write.")],
    file: Annotated[Path | None, typer.Argument(help="Weekly history. Without it, the database's.")] = None,
    end: Annotated[str | None, _date("--to", "Leave out the weeks that start on or after this date.")] = None,
    train_from: Annotated[str | None, _date("--train-from", "Leave out earlier history.")] = None,
    channel: Annotated[str, typer.Option(metavar="PATTERN", help="Such as 'IM.H11*'.")] = "*",
    band: Annotated[
        str | None, typer.Option(metavar="BAND", help="Only this band, such as 10-40 or 63.")
    ] = None,
    frozen: Annotated[
        bool, typer.Option("--frozen", help="The paper's analysis: one fit before --from, and its 2u rule.")
    ] = False,
    plant_db: Annotated[
        float | None,
        typer.Option(
            "--plant", metavar="DB", help="Plant a shift of this size, and see how soon it is found."
        ),
    ] = None,
    plant_at: Annotated[str | None, _date("--plant-at", "Plant it here, not at many onsets in turn.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, help="Processes. Default: one a core.")] = None,
    db: Db = None,
    config_file: Config = None,
) -> None:
    """Judge history again, weekly and acute, without look-ahead, and write the tables and a report."""
    if file and db:
        say(
            f"The history is read from {file}. Of the database, only the log and the wind are used.", err=True
        )
    if plant_db is not None and (frozen or not 0 < abs(plant_db) <= 100):
        raise InputError("--plant takes a shift of up to 100 dB, such as -1.5, and does not go with --frozen")
    if plant_at and plant_db is None:
        raise InputError("--plant-at needs --plant, the size of the shift")
    settings, start_ns = config.load(config_file, db=db), parse(start)
    first_ns, end_ns = parse(train_from) if train_from else 0, parse(end) if end else LATEST
    band, onset_ns = band and band_name(*band_edges(band)), parse(plant_at) if plant_at else None

    source, all_weeks, notes, winds = _history(file, settings, with_log=bool(db))
    events = [note for note in notes if isinstance(note, Event)]
    accepts = [note for note in notes if isinstance(note, AcceptShift)]
    if band and all_weeks and band not in (bands := {week.band for week in all_weeks}):
        listed = ", ".join(sorted(bands, key=band_order))
        raise InputError(f"{source} has no week in the band {band}. Its bands are {listed}")
    # The channels that were not asked for still serve for comparison.
    all_weeks = [
        week for week in all_weeks if first_ns <= week.week_ns < end_ns and band in (None, week.band)
    ]
    chosen = {name for name in {week.channel for week in all_weeks} if matches(name, [channel])}
    weeks = [week for week in all_weeks if week.channel in chosen]
    known = [week.week_ns for week in weeks if week.p10 is not None]
    has_acute = not (file or frozen or plant_db) and _acute(settings, start_ns, end_ns, channel, output)
    if has_acute and max(known, default=0) < start_ns:
        say("No whole week lies in those dates, so the baseline was not tested.")
        return
    if not known:
        raise InputError(f"{source} has no week with a P10 in the channels, bands and dates asked for")
    if max(known) < start_ns:
        raise InputError(
            f"{source} ends with the week of {iso_date(max(known))}: no week to test from {start}"
        )
    output.mkdir(parents=True, exist_ok=True)

    from rich.console import Console
    from rich.progress import track

    from hydrowatch.core.times import week_ns, week_number
    from hydrowatch.figures.backtest_report import write_results
    from hydrowatch.noise.forecaster import backtest as run
    from hydrowatch.noise.forecaster.history import histories
    from hydrowatch.noise.forecaster.study import BacktestPlan
    from hydrowatch.noise.incidents.backtest import review_history

    onset = None if onset_ns is None else week_number(onset_ns)
    study, console = (
        BacktestPlan(week_number(start_ns + WEEK - 1), frozen, plant_db, onset),
        Console(stderr=True),
    )
    series = list(histories(weeks, settings.forecaster, events, winds, accepts))
    results = list(
        track(
            study.run(series, jobs),
            "Backtest",
            len(series),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
    )
    tests = [result.test for result in results]
    findings = [
        finding for test in tests for finding in (test.alerts if frozen else test.history.alerts.values())
    ]
    review = review_history(all_weeks, findings, settings, notes).of(chosen, week_ns(study.start))
    for test in tests:
        test.alerts = [
            a for a in review.alerts if (a.channel, a.band) == (test.history.channel, test.history.band)
        ]
    written = write_results(study, results, review.incidents, events, output, Path(source).name)
    for test, _ in results:
        say(f"{test.history.channel} {test.history.band} Hz: {_outcome(test)}")
        if test.noticeable:
            say(f"  {_noticeable(test.noticeable)}")
        if plant_db:
            say(f"  {run.planting_summary(test.plantings, plant_db)}")
    if review.incidents:
        faults = sum(incident.kind == "instrument" for incident in review.incidents)
        blamed = f", {faults:,} of an instrument" if faults else ""
        say(f"The alerts make {counted(len(review.incidents), 'incident')}{blamed}.")
    say(f"Wrote {', '.join(written)} to {output}")


def _acute(settings: config.Settings, start_ns: int, end_ns: int, channel: str, output: Path) -> bool:
    """List the acute incidents that these settings give. Return False if there is nothing to judge."""
    from hydrowatch.results.export.messages import incidents_frame
    from hydrowatch.results.reader import Reader
    from hydrowatch.runtime.acute_backtest import acute_history
    from hydrowatch.tables import write_table

    with Reader.open(settings.db) as reader:
        if (every := acute_history(reader, settings, start_ns, end_ns)) is None:
            return False
    found = [one for one in every if any(matches(name, [channel]) for name in one.channels)]
    output.mkdir(parents=True, exist_ok=True)
    write_table(incidents_frame(found), output / "acute.csv")
    for incident in found:
        say(describe(incident))
    told = sum(not incident.is_passing for incident in found)
    say(f"{counted(len(found), 'acute incident')}, {told:,} of them notified. Wrote acute.csv to {output}")
    return True


def _history(
    file: Path | None, settings: config.Settings, with_log: bool
) -> tuple[str, list[WeeklyLevels], list[AcceptShift | Event | Position], list[Wind]]:
    """Return the name of the source, its closed weeks, and what else is known of its channels."""
    from hydrowatch.noise.percentiles.coverage import counted as weeks_that_count

    weeks: list[WeeklyLevels]
    notes: list[AcceptShift | Event | Position] = []
    winds: list[Wind] = []
    if not file or with_log:
        from hydrowatch.results.reader import Reader

        with Reader.open(settings.db) as reader:
            notes, winds = [*reader.read(Event)], reader.read(Wind)
            if not file:
                weeks = [week for week in reader.read(WeeklyLevels) if week.status != "provisional"]
                return (
                    reader.database.name,
                    weeks,
                    [*notes, *reader.read(AcceptShift), *reader.read(Position)],
                    winds,
                )
    from hydrowatch.tables.weekly import read_weekly

    events = [note for note in notes if isinstance(note, Event)]
    weeks = weeks_that_count(read_weekly(file or ""), events, settings.percentiles.min_coverage)
    return str(file), weeks, [*notes, *positions_of(settings, {week.channel for week in weeks})], winds


def _outcome(test: "Backtest") -> str:
    if not (skill := test.skill):
        return test.why_unscored()
    rival = f" (same week last year: {skill.last_year_rmse_db:.2f})" if skill.last_year_rmse_db >= 0 else ""
    return (
        f"{counted(skill.weeks, 'week')}, {skill.coverage:.0%} within ±2u, "
        f"RMSE {skill.rmse_db:.2f} dB{rival}, {counted(len(test.alerts), 'alert')}"
    )


def _noticeable(found: "Noticeable") -> str:
    from hydrowatch.noise.forecaster.margins import MARGIN_DRIFT_WEEKS, MARGIN_STEP_WEEKS

    step, rate = f"a step of {found.step_db:.1f} dB within {MARGIN_STEP_WEEKS} weeks", found.drift_db_per_year
    drift = f", and a drift of {rate:.1f} dB a year within {MARGIN_DRIFT_WEEKS}" if rate else ""
    return f"Nine times in ten it would find {step}{drift}."
