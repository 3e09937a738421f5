"""The `check` command. It imports its work when it runs, so that --help and a bad configuration are quick."""

import logging
from typing import Annotated

from typer import Exit, Option

from core.errors import InputError
from monitor import cli_options as shared
from monitor.config import build_config, load_config


def check(
    config: shared.ConfigOrOptions = None,
    brokers: shared.Brokers = None,
    topic: shared.Topic = None,
    reference: shared.Reference = None,
    assume_calibrated: shared.AssumeCalibrated = False,
    model: Annotated[str | None, Option(help="Sample for this model alone; or, with --topic, its name.")] = None,
    threshold: shared.Threshold = None,
    positive: shared.Positive = None,
    score: shared.Score = None,
    windows: shared.Windows = None,
    segments: shared.Segments = None,
    features: shared.Features = None,
    labels_topic: shared.LabelsTopic = None,
    sampling: shared.Sampling = None,
    maturity: shared.Maturity = None,
    positives_only: shared.PositivesOnly = False,
    timezone: shared.Timezone = None,
    records: Annotated[int, Option(min=1, max=100_000, help="How many of each topic's newest to sample.")] = 1000,
    search: Annotated[int, Option(min=0, help="The most records to search for the labels' predictions.")] = 2_000_000,
    seconds: Annotated[float, Option(min=0.1, help="The longest that each sample, and each search, may take.")] = 20,
) -> None:
    """Sample the topics and say what `run` would make of them. Commits, stores and sends nothing.

    Exits with 0 if `run` would work, 1 if it finds a problem, and 2 for a bad configuration.
    """
    flags = shared.model_flags(reference, assume_calibrated, threshold, positive, score, timezone, windows, segments)
    flags |= shared.given(features=features)
    flags |= shared.label_flags(sampling, maturity, positives_only, timezone, labels_topic)
    if config and (flags or brokers or topic):
        raise InputError(
            f"with {config}, only --model, --records, --search and --seconds may be given; set the rest in the file"
        )
    document = {} if config else shared.one_model(brokers, topic, model, flags)
    loaded = load_config(config) if config else build_config(document)
    names = [loaded.model_named(model)[0]] if model else list(loaded.models)
    from monitor.dry_run.command import dry_run
    from monitor.dry_run.sampling import Limits

    logging.getLogger("consumers").setLevel(logging.ERROR)  # the report says it all, in a dry run's terms
    logging.getLogger("monitor").setLevel(logging.WARNING)
    if not dry_run(loaded, names, Limits(records, search, seconds), config, document):
        raise Exit(1)
