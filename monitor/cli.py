"""The command line. Each command imports its work when it runs, so that --help and a bad configuration are quick."""

import logging
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from core.errors import InputError
from monitor.cli_calibrate import ConfigPath, ModelName, calibrate, calibrators
from monitor.cli_history import history
from monitor.config import DEFAULT_LISTEN, Config, Model, build_config, load_config
from monitor.signals import stop_on_signals

app = typer.Typer(
    help="Estimate a classifier's live performance without labels, from Kafka to Prometheus.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # its tracebacks can show local variables, and so secrets
    rich_markup_mode=None,
)

Listen = Annotated[str | None, Option(metavar="HOST:PORT", help=f"Where to serve /metrics; {DEFAULT_LISTEN} if unset.")]
Reference = Annotated[Path | None, Option(help="Scores and labels from a hold-out set.")]
AssumeCalibrated = Annotated[bool, Option("--assume-calibrated", help="Take the scores as true probabilities.")]
Threshold = Annotated[float | None, Option(help="A score at or above this is positive; 0.5 if unset.")]
Positive = Annotated[str | None, Option(help="The positive label, where it is not 1 or true.")]
Score = Annotated[str | None, Option(help="The path of the score field; `score` if unset.")]
Timezone = Annotated[str | None, Option(help="The zone of times with no offset, such as Europe/Berlin; UTC if unset.")]
Windows = Annotated[list[str] | None, Option("--window", help="A window's length, such as 1h. May be repeated.")]
Segments = Annotated[list[str] | None, Option("--segment", help="A field to break results down by. May be repeated.")]
Features = Annotated[list[str] | None, Option("--feature", help="An input to watch for drift. May be repeated.")]
Sampling = Annotated[
    str | None, Option("--label-sampling", help="`random` or `by_score`, if that is how rows are chosen for labels.")
]
Maturity = Annotated[str | None, Option("--label-maturity", help="The age by which all labels that will come have.")]
PositivesOnly = Annotated[bool, Option("--positives-only", help="No label by maturity means negative.")]


@app.command()
def demo(
    listen: Listen = None,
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
    config: Annotated[Path | None, Argument(help="A TOML file. For one model, the options can stand in.")] = None,
    brokers: Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka's bootstrap servers.")] = None,
    topic: Annotated[str | None, Option(help="The topic of predictions.")] = None,
    reference: Reference = None,
    assume_calibrated: AssumeCalibrated = False,
    model: Annotated[str | None, Option(help="The model's name; the topic's if unset.")] = None,
    threshold: Threshold = None,
    positive: Positive = None,
    score: Score = None,
    windows: Windows = None,
    segments: Segments = None,
    features: Features = None,
    labels_topic: Annotated[str | None, Option(help="The topic of labels.")] = None,
    sampling: Sampling = None,
    maturity: Maturity = None,
    positives_only: PositivesOnly = False,
    timezone: Timezone = None,
    listen: Listen = None,
    state: Annotated[Path | None, Option(help="The folder to keep state in; ./state if unset.")] = None,
    standby: Annotated[bool, Option("--standby", help="Serve the same gauges, but neither refit nor trigger.")] = False,
) -> None:
    """Consume predictions from Kafka and serve estimated performance on /metrics."""
    stop = stop_on_signals()
    flags = _model_flags(
        reference, assume_calibrated, threshold, positive, score, timezone, windows, segments
    ) | _given(features=features)
    flags |= _label_flags(sampling, maturity, positives_only, timezone, labels_topic)
    settings = _given(listen=listen, state=state and str(state.absolute()), standby=standby or None)
    if config is not None:
        if flags or topic or model or brokers:
            raise InputError(
                f"with {config}, only --listen, --state and --standby may be given; set the rest in the file"
            )
        loaded = load_config(config, settings)
    elif brokers and topic:
        flags["predictions"] = flags.get("predictions", {}) | {"topic": topic}
        loaded = build_config({"kafka": {"bootstrap.servers": brokers}, "models": {model or topic: flags}} | settings)
    else:
        raise InputError("give a configuration file, or --brokers and --topic")
    from monitor.service import Service

    Service(loaded, config and config.absolute()).run(stop)


@app.command()
def replay(
    predictions: Annotated[
        Path, Argument(help="Scores and timestamps: CSV, JSON Lines or Parquet; a file or a folder.")
    ],
    reference: Reference = None,
    assume_calibrated: AssumeCalibrated = False,
    threshold: Threshold = None,
    positive: Positive = None,
    score: Score = None,
    windows: Windows = None,
    every: Annotated[str | None, Option(help="The step between evaluations; the shortest window if unset.")] = None,
    segments: Segments = None,
    features: Features = None,
    labels: Annotated[Path | None, Option(help="Ids, labels and the times at which they arrived.")] = None,
    sampling: Sampling = None,
    maturity: Maturity = None,
    positives_only: PositivesOnly = False,
    timezone: Timezone = None,
    ignore_own_labels: Annotated[
        bool, Option("--ignore-own-labels", help="Skip the predictions' label column.")
    ] = False,
    config: ConfigPath = None,
    model: ModelName = None,
    output: Annotated[Path | None, Option(metavar="FILE.jsonl", help="Write every evaluation here.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write the status page here.")] = None,
    curves: Annotated[bool, Option("--curves", help="Add ROC and precision-recall curves to the output.")] = False,
) -> None:
    """Run a file of predictions through the same engine, and print each window's estimate."""
    flags = _model_flags(
        reference, assume_calibrated, threshold, positive, score, timezone, windows, segments
    ) | _given(features=features)
    flags |= _label_flags(sampling, maturity, positives_only, timezone)
    if config is None and not (reference or assume_calibrated or labels):
        raise InputError("give --reference FILE, or --assume-calibrated if the scores are true probabilities")
    loaded = load_config(config) if config else Config(models={model or predictions.stem: Model(windows=("1h",))})
    name, chosen = loaded.model_named(model)
    if ignore_own_labels or labels:  # beside a labels file, such a column would be known before it arrived
        flags["predictions"] = flags.get("predictions", {}) | {"label": ""}
    chosen = chosen.with_settings(flags)
    inputs = [Path(each).resolve() for each in (predictions, labels, chosen.reference, config) if each]
    for flag, path in {"--output": output, "--report": report}.items():
        if path and any(map(path.resolve().is_relative_to, inputs)):
            raise InputError(f"{flag} would overwrite {path}, which is an input or in an input's folder")
    from monitor.calibrator_store import CalibratorStore
    from monitor.replay import Replay
    from monitor.terminal import show_replay

    store = CalibratorStore(loaded.calibrator_location) if config else None
    show_replay(
        Replay(name, chosen, predictions, labels, every, store, ["--config", str(config)], curves), output, report
    )


@app.command()
def backup(
    config: Annotated[Path, Argument(help="The monitor's TOML file, or its state folder.")],
    destination: Annotated[Path, Argument(help="A new folder, which can then serve as the state.")],
) -> None:
    """Copy the state, the history and local calibrators. The monitor may be running."""
    loaded = Config(models={}, state=str(config)) if config.is_dir() else load_config(config)
    from monitor.backup import back_up

    back_up(Path(loaded.state), loaded.calibrator_location, destination)
    print(f"Backed up {loaded.state} to {destination}.")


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


def _model_flags(
    reference: Path | None,
    assume_calibrated: bool,
    threshold: float | None,
    positive: str | None,
    score: str | None,
    timezone: str | None,
    windows: list[str] | None,
    segments: list[str] | None,
) -> dict[str, Any]:
    """As settings of a model."""
    flags = _given(threshold=threshold, positive=positive, windows=windows, segments=segments)
    if reference or assume_calibrated:
        flags |= {"reference": reference and str(reference), "assume_calibrated": assume_calibrated}
    return flags | _given(predictions=_given(score=score, timezone=timezone) or None)


def _label_flags(
    sampling: str | None, maturity: str | None, positives_only: bool, timezone: str | None, topic: str | None = None
) -> dict[str, Any]:
    given = _given(
        sampling=sampling, maturity=maturity, positives_only=positives_only or None, timezone=timezone, topic=topic
    )
    return {"labels": given} if given else {}


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
