"""The options that several commands share, and the settings that they stand for."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from core.errors import InputError
from monitor.config import DEFAULT_LISTEN, Config, build_config, load_config

File = Annotated[Path | None, Argument(help="A TOML file. For one model, the options can stand in.")]
ConfigPath = Annotated[Path | None, Option("--config", help="The monitor's configuration file.")]
ModelName = Annotated[str | None, Option("--model", help="The model, unless there is only one.")]
Brokers = Annotated[str | None, Option(metavar="HOST:PORT", help="Kafka's bootstrap servers.")]
Topic = Annotated[str | None, Option(help="The topic of predictions.")]
LabelsTopic = Annotated[str | None, Option(help="The topic of labels.")]
Listen = Annotated[str | None, Option(metavar="HOST:PORT", help=f"Where to serve /metrics; {DEFAULT_LISTEN} if unset.")]
Reference = Annotated[Path | None, Option(help="Scores and labels from a hold-out set.")]
AssumeCalibrated = Annotated[bool, Option("--assume-calibrated", help="Take the scores as true probabilities.")]
Threshold = Annotated[float | None, Option(help="A score at or above this is positive; 0.5 if unset.")]
Positive = Annotated[str | None, Option(help="The positive label, where it is not 1 or true.")]
Score = Annotated[str | None, Option(help="The path of the score field; `score` if unset.")]
Label = Annotated[str | None, Option(help="The path of the label field; `label` if unset.")]
Id = Annotated[str | None, Option("--id", help="The path of the id that labels are joined by; `id` if unset.")]
Timestamp = Annotated[str | None, Option(help="The path of the time field; `timestamp` if unset.")]
VersionField = Annotated[str | None, Option(help="The path of the model version's field; `version` if unset.")]
Preset = Annotated[str | None, Option(help="The producer whose messages these are, such as kserve or sagemaker.")]
Timezone = Annotated[str | None, Option(help="The zone of times with no offset, such as Europe/Berlin; UTC if unset.")]
Windows = Annotated[list[str] | None, Option("--window", help="A window's length, such as 1h. May be repeated.")]
Segments = Annotated[list[str] | None, Option("--segment", help="A field to break results down by. May be repeated.")]
Features = Annotated[list[str] | None, Option("--feature", help="An input to watch for drift. May be repeated.")]
Sampling = Annotated[
    str | None, Option("--label-sampling", help="`random` or `by_score`, if that is how rows are chosen for labels.")
]
Maturity = Annotated[str | None, Option("--label-maturity", help="The age by which all labels that will come have.")]
PositivesOnly = Annotated[bool, Option("--positives-only", help="No label by maturity means negative.")]


def configuration(file: Path | None, parameters: Mapping[str, Any], allowed: list[str], **settings: Any) -> Config:
    """From the file, or else from the options. `allowed` names those that may go with a file."""
    if file is None:
        return build_config(in_place_of_file(parameters) | settings)
    if model_settings(parameters) or parameters["brokers"] or (parameters["model"] and "--model" not in allowed):
        listed = f"{', '.join(allowed[:-1])} and {allowed[-1]}"
        raise InputError(f"with {file}, only {listed} may be given; set the rest in the file")
    return load_config(file, settings)


def in_place_of_file(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """What a file for this one model would say."""
    if not (parameters["brokers"] and parameters["topic"]):
        raise InputError("give a configuration file, or --brokers and --topic")
    models = {parameters["model"] or parameters["topic"]: model_settings(parameters)}
    return {"kafka": {"bootstrap.servers": parameters["brokers"]}, "models": models}


def model_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """From a command's parameters, by their names."""

    def named(*names: str) -> dict[str, Any]:
        return {name: parameters.get(name) for name in names}

    of_both = named("label", "timestamp", "timezone") | {"id": parameters.get("id_")}
    predictions = given(**named("topic", "score", "preset"), **of_both, version=parameters.get("version_field"))
    labels = given(**named("sampling", "maturity", "positives_only"), **of_both, topic=parameters.get("labels_topic"))
    settings = given(
        **named("threshold", "positive", "windows", "segments", "features"), predictions=predictions, labels=labels
    )
    if (reference := parameters.get("reference")) or parameters.get("assume_calibrated"):
        settings |= {"reference": reference and str(reference), **named("assume_calibrated")}
    return settings


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not False and value not in (None, (), [], {})}
