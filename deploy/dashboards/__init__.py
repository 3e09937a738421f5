"""Grafana's dashboards, as code. `make dashboards` writes them to deploy/grafana/dashboards."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.dashboards.fleet import fleet
from deploy.dashboards.health import health
from deploy.dashboards.model import model

FOLDER = Path(__file__).parents[1] / "grafana" / "dashboards"


def rendered() -> dict[Path, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    return {FOLDER / f"{build.__name__}.json": encoder.encode(build()) + "\n" for build in (fleet, model, health)}
