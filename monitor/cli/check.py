"""The `check` command. It imports its work when it runs, so that --help and a bad configuration are quick."""

import logging
from typing import Annotated

from typer import Context, Exit, Option

from monitor.cli import options


def check(
    context: Context,
    config: options.File = None,
    brokers: options.Brokers = None,
    topic: options.Topic = None,
    reference: options.Reference = None,
    assume_calibrated: options.AssumeCalibrated = False,
    model: Annotated[str | None, Option(help="Only this one of the file's models; or its name.")] = None,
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
    records: Annotated[int, Option(min=1, max=100_000, help="How many of each topic's newest to sample.")] = 1000,
    search: Annotated[int, Option(min=1, help="The most records to search for the labels' predictions.")] = 2_000_000,
    seconds: Annotated[float, Option(min=0.1, help="The longest that each sample, and each search, may take.")] = 20,
) -> None:
    """Sample the topics and say what `run` would make of them. Commits, stores and sends nothing.

    Exits with 0 if `run` would work, 1 if it finds a problem, and 2 for a bad configuration.
    """
    loaded = options.configuration(config, context.params, ["--model", "--records", "--search", "--seconds"])
    loaded = loaded.only([model]) if model else loaded
    from monitor.dry_run.command import dry_run
    from monitor.dry_run.sampling import Limits

    logging.getLogger("consumers").setLevel(logging.ERROR)  # the report says it all, in a dry run's terms
    logging.getLogger("monitor").setLevel(logging.WARNING)
    if not dry_run(
        loaded, Limits(records, search, seconds), {} if config else options.in_place_of_file(context.params)
    ):
        raise Exit(1)
