"""The `history` command. It imports its work when it runs, so that --help is quick."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from core.errors import InputError
from monitor.config import load_config


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSONL = "jsonl"
    PARQUET = "parquet"


Names = list[str] | None
_TIME = "A time such as 2026-01-31T12:00:00Z, or how long ago, such as 24h."
_TABLE_ROWS = 50


def history(
    config: Annotated[Path | None, Argument(help="The monitor's configuration file.")] = None,
    state: Annotated[Path | None, Option(help="The monitor's state folder; ./state if neither is given.")] = None,
    model: Annotated[Names, Option(help="Only this model. This and the next five may be repeated.")] = None,
    version: Annotated[Names, Option("--model-version", "--version", help="Only this model version.")] = None,
    window: Annotated[Names, Option(help="Only this window, such as 1h.")] = None,
    segment: Annotated[Names, Option(help="FIELD, FIELD=VALUE, or * for all; whole versions if unset.")] = None,
    tag: Annotated[Names, Option(metavar="NAME=VALUE", help="Only rows with this tag.")] = None,
    metric: Annotated[Names, Option(help="Only this metric.")] = None,
    since: Annotated[str | None, Option(help=f"The earliest end. {_TIME}")] = None,
    until: Annotated[str | None, Option(help="The latest end, in the same forms.")] = None,
    limit: Annotated[
        int | None, Option(min=1, max=10**12, help=f"Only so many of the newest; {_TABLE_ROWS} in a table, if unset.")
    ] = None,
    firings: Annotated[bool, Option("--firings", help="List when checks fired and cleared, instead.")] = False,
    format_: Annotated[Format | None, Option("--format", help="By the ending of --output, or else a table.")] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write here, and not to standard output.")] = None,
) -> None:
    """Show or export past evaluations, with the realized values that have come since."""
    if config and state:
        raise InputError("give a configuration file or --state, not both")
    folder = Path(load_config(config).state) if config else state or Path("state")
    if output and config and output.resolve() == config.resolve():
        raise InputError(f"--output would overwrite {output}, which is an input")
    chosen = format_ or (_format_of(output) if output else Format.TABLE)
    query = {"model": model, "version": version, "window": window, "segment": segment, "tag": tag, "metric": metric}
    query |= {name: [text] for name, text in (("since", since), ("until", until)) if text is not None}
    from monitor.history.export import export
    from monitor.history.selection import select

    selection = select("firings" if firings else "evaluations", {name: each for name, each in query.items() if each})
    export(folder, selection, limit or (_TABLE_ROWS if chosen == Format.TABLE else None), chosen, output)


def _format_of(output: Path) -> Format:
    try:
        return Format(output.suffix.lower().removeprefix("."))
    except ValueError:
        raise InputError(f"end the name {output} with .csv, .jsonl or .parquet, or give --format") from None
