"""The command line. Each command imports its work when it runs, so that --help and a bad configuration are quick."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context, Option

from core.errors import InputError
from monitor.cli import options
from monitor.cli.calibrate import calibrate, calibrators
from monitor.cli.check import check
from monitor.cli.history import history
from monitor.cli.signals import stop_on_signals
from monitor.config import DEFAULT_LISTEN, Config, build_config, load_config

app = typer.Typer(
    help="Estimate a classifier's live performance without labels, from Kafka to Prometheus.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show local variables, and so secrets
    rich_markup_mode=None,
)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print("cbpe-monitor", version("cbpe-monitor"))
        raise typer.Exit


@app.callback()
def _common(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the release.")] = False,
) -> None:
    pass


@app.command()
def demo(
    listen: options.Listen = None,
    duration: Annotated[float | None, Option(help="Stop after this many seconds.")] = None,
    brokers: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Only send the traffic, to this Kafka, for `run` to watch.")
    ] = None,
    folder: Annotated[
        Path | None, Option(help="With --brokers: where to write demo.toml and its reference; ./demo if unset.")
    ] = None,
) -> None:
    """Watch a model decay on a drifting stream. Needs no broker and no download."""
    if (brokers and listen) or (folder and not brokers):
        raise InputError("with --brokers the demo serves nothing and writes to --folder; without it, it takes --listen")
    from monitor.demo import run_demo, send_demo

    if brokers:
        send_demo(brokers, folder or Path("demo"), duration)
    else:
        run_demo(listen or DEFAULT_LISTEN, duration)


@app.command()
def run(
    context: Context,
    config: options.File = None,
    brokers: options.Brokers = None,
    topic: options.Topic = None,
    reference: options.Reference = None,
    assume_calibrated: options.AssumeCalibrated = False,
    model: Annotated[str | None, Option(help="The model's name; the topic's if unset.")] = None,
    threshold: options.Threshold = None,
    positive: options.Positive = None,
    score: options.Score = None,
    label: options.Label = None,
    id_: options.Id = None,
    timestamp: options.Timestamp = None,
    version_field: options.VersionField = None,
    preset: options.Preset = None,
    windows: options.Windows = None,
    segments: options.Segments = None,
    features: options.Features = None,
    labels_topic: options.LabelsTopic = None,
    sampling: options.Sampling = None,
    maturity: options.Maturity = None,
    positives_only: options.PositivesOnly = False,
    timezone: options.Timezone = None,
    listen: options.Listen = None,
    state: Annotated[Path | None, Option(help="The folder to keep state in; ./state if unset.")] = None,
    standby: Annotated[bool, Option("--standby", help="Serve the same gauges, but neither refit nor trigger.")] = False,
    only: Annotated[
        list[str] | None, Option(metavar="MODEL", help="Watch only this one of the file's models. May be repeated.")
    ] = None,
) -> None:
    """Consume predictions from Kafka and serve estimated performance on /metrics."""
    stop = stop_on_signals()
    settings = options.given(listen=listen, state=state and str(state.absolute()), standby=standby)
    loaded = options.configuration(config, context.params, ["--listen", "--state", "--standby", "--only"], **settings)
    from monitor.running.service import Service

    Service(loaded.only(only) if only else loaded, config and config.absolute()).run(stop)


@app.command()
def worker(
    config: Annotated[Path, Argument(help="The monitor's TOML file, with a [workers] table.")],
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where to serve /metrics; `workers.listen` if unset.")
    ] = None,
) -> None:
    """Decode a share of the topics for the monitor. Run as many as it takes, on any machines."""
    stop, loaded = stop_on_signals(), load_config(config)
    if loaded.workers is None:
        raise InputError(f"{config} has no [workers] table: add one, with the `topic` that is to carry batches")
    from monitor.worker import run_worker

    run_worker(loaded, loaded.workers, listen or loaded.workers.listen, stop)


@app.command()
def replay(
    context: Context,
    predictions: Annotated[
        Path, Argument(help="Scores and timestamps: CSV, JSON Lines or Parquet; a file or a folder.")
    ],
    reference: options.Reference = None,
    assume_calibrated: options.AssumeCalibrated = False,
    threshold: options.Threshold = None,
    positive: options.Positive = None,
    score: options.Score = None,
    label: options.Label = None,
    id_: options.Id = None,
    timestamp: options.Timestamp = None,
    version_field: options.VersionField = None,
    preset: options.Preset = None,
    windows: options.Windows = None,
    every: Annotated[str | None, Option(help="The step between evaluations; the shortest window if unset.")] = None,
    segments: options.Segments = None,
    features: options.Features = None,
    labels: Annotated[Path | None, Option(help="Ids, labels and the times at which they arrived.")] = None,
    sampling: options.Sampling = None,
    maturity: options.Maturity = None,
    positives_only: options.PositivesOnly = False,
    timezone: options.Timezone = None,
    ignore_own_labels: Annotated[
        bool, Option("--ignore-own-labels", help="Skip the predictions' label column.")
    ] = False,
    config: options.ConfigPath = None,
    model: options.ModelName = None,
    output: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Write every evaluation here.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write the status page here.")] = None,
    curves: Annotated[bool, Option("--curves", help="Add ROC and precision-recall curves to the output.")] = False,
) -> None:
    """Run a file of predictions through the same engine, and print each window's estimate."""
    flags = options.model_settings(context.params)
    if config is None and not (reference or assume_calibrated or labels):
        raise InputError("give --reference FILE, or --assume-calibrated if the scores are true probabilities")
    if config and preset:
        raise InputError(f"--preset cannot override {config}; set `preset` there")
    alone = {"windows": ["1h"], "predictions": flags.get("predictions", {})}  # a preset fills in settings on loading
    loaded = load_config(config) if config else build_config({"models": {model or predictions.stem: alone}})
    name, chosen = loaded.model_named(model)
    chosen = chosen.with_settings(flags)
    inputs = [Path(each).resolve() for each in (predictions, labels, chosen.reference, config) if each]
    for flag, path in {"--output": output, "--report": report}.items():
        if path and any(map(path.resolve().is_relative_to, inputs)):
            raise InputError(f"{flag} would overwrite {path}, which is an input or in an input's folder")
    from monitor.calibration.store import CalibratorStore
    from monitor.replay.driver import Replay
    from monitor.replay.terminal import show_replay

    store = CalibratorStore(loaded.calibrator_location) if config else None
    store_flags = ["--config", str(config)]
    replayed = Replay(name, chosen, predictions, labels, every, store, store_flags, curves, ignore_own_labels)
    show_replay(replayed, output, report)


@app.command()
def backup(
    config: Annotated[Path, Argument(help="The monitor's TOML file, or its state folder.")],
    destination: Annotated[Path, Argument(help="A new folder, which can then serve as the state.")],
) -> None:
    """Copy the state, the history and local calibrators. The monitor may be running."""
    loaded = Config(models={}, state=str(config)) if config.is_dir() else load_config(config)
    from monitor.storage.backup import back_up

    back_up(Path(loaded.state), loaded.calibrator_location, destination)
    print(f"Backed up {loaded.state} to {destination}.")


app.command()(check)
app.command()(history)
app.command()(calibrate)
app.add_typer(calibrators, name="calibrators")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # our arrays are small, and its idle threads spin
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    for package in "consumers", "monitor":
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        app()
    except InputError as error:
        print("error:", *str(error).split("\n"), file=sys.stderr)
        sys.exit(2)
