"""The `calibrate` and `calibrators` commands. Each imports its work when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from core.spline_settings import PENALTIES, SOLVERS, SplineSettings
from monitor.cli import options
from monitor.cli.options import ConfigPath, ModelName

Version = Annotated[str | None, Option("--model-version", help="The version of the model.")]
Store = Annotated[str | None, Option("--store", help="A folder or fsspec URL, in place of the configured one.")]

calibrators = typer.Typer(help="List, pin and roll back stored calibrators.", no_args_is_help=True)


def calibrate(
    context: Context,
    file: Annotated[Path, Argument(help="Scores and labels from a hold-out set: CSV, JSON Lines or Parquet.")],
    config: ConfigPath = None,
    model: ModelName = None,
    version: Version = None,
    store: Store = None,
    positive: options.Positive = None,
    score: options.Score = None,
    label: options.Label = None,
    reason: Annotated[str | None, Option(help="Why, to keep with the calibrator.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Report, and write nothing.")] = False,
    monotone: Annotated[bool, Option("--monotone", help="Never let a higher score mean a lower chance.")] = False,
    knots: Annotated[int, Option(help="The most knots that the spline has.")] = SplineSettings.n_knots,
    penalty: Annotated[str, Option(help=f"{' or '.join(PENALTIES)}.")] = SplineSettings.penalty,
    solver: Annotated[str, Option(help=f"One of {', '.join(SOLVERS)}.")] = SplineSettings.solver,
    folds: Annotated[int | None, Option(help="Choose the smoothness by folds, not by leave-one-out.")] = None,
    seed: Annotated[int, Option(help="Seeds the folds.")] = SplineSettings.random_state,
    unity_prior_weight: Annotated[
        float, Option(help="The pull toward the raw scores, in rows.")
    ] = SplineSettings.unity_prior_weight,
    epsilon: Annotated[float | None, Option(help="Hold scores this far from 0 and 1.")] = None,
) -> None:
    """Fit a calibrator from a file, report how much it helps, and store it."""
    from monitor.calibration.commands import Selection, calibrate_file

    settings = SplineSettings(
        monotone=monotone,
        n_knots=knots,
        penalty=penalty,
        solver=solver,
        folds=folds,
        random_state=seed,
        unity_prior_weight=unity_prior_weight,
        epsilon=epsilon,
    )
    selection, flags = Selection(config, model, version, store), options.model_settings(context.params)
    for line in calibrate_file(file, selection, flags, settings, reason or f"calibrate {file.name}", dry_run):
        typer.echo(line)


@calibrators.command("list")
def list_(config: ConfigPath = None, model: ModelName = None, version: Version = None, store: Store = None) -> None:
    """Show the calibrators, newest first."""
    from monitor.calibration.commands import Selection, listed

    for target in Selection(config, model, version, store).stored():
        typer.echo("\n".join(listed(target)))


@calibrators.command()
def pin(
    number: Annotated[int, Argument(help="As `list` shows it.")],
    config: ConfigPath = None,
    model: ModelName = None,
    version: Version = None,
    store: Store = None,
) -> None:
    """Use this calibrator, whatever is written later."""
    from monitor.calibration.commands import Selection

    target = Selection(config, model, version, store).only_stored()
    target.store.pin(target.model, target.version, number)
    typer.echo(f"Pinned {target} to calibrator {number}.")


@calibrators.command()
def unpin(config: ConfigPath = None, model: ModelName = None, version: Version = None, store: Store = None) -> None:
    """Use the newest calibrator again."""
    from monitor.calibration.commands import Selection

    target = Selection(config, model, version, store).only_stored()
    was_pinned = target.store.unpin(target.model, target.version)
    typer.echo(f"Unpinned {target}: the newest is in use." if was_pinned else f"There was no pin on {target}.")


@calibrators.command()
def rollback(config: ConfigPath = None, model: ModelName = None, version: Version = None, store: Store = None) -> None:
    """Pin the calibrator before the one in use."""
    from monitor.calibration.commands import Selection

    target = Selection(config, model, version, store).only_stored()
    number = target.store.roll_back(target.model, target.version)
    typer.echo(f"Rolled {target} back to calibrator {number}, which stays pinned until `calibrators unpin`.")
