"""What every dashboard has around its panels: variables, rows and links to the others."""

from collections.abc import Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models import dashboard as model

from deploy.dashboards.panels import DATASOURCE, Words
from deploy.dashboards.queries import MONITORS, Scope

_TAG = "cbpe-monitor"


def choice(label: str, family: str, within: Scope = MONITORS) -> dashboard.QueryVariable:
    """A name with a backtick would end the string that it is put in, so it is not offered. All includes it."""
    return _values(label, within.select(family, f'{label}!~"(?s).*`.*"'))


def several(variable: dashboard.QueryVariable, all_value: str = "(?s).*") -> dashboard.QueryVariable:
    """By default All also matches an empty value, which Prometheus does not list, and one with a newline."""
    everything = model.VariableOption(text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(all_value).current(everything)


def assemble(uid: str, words: Words, variables: Sequence[Any], rows: Mapping[str, Sequence[Any]]) -> model.Dashboard:
    others = dashboard.DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([_TAG]).keep_time(True)
    others.build().placement = None  # type: ignore[assignment]  # by default the links hide in a menu
    board = dashboard.Dashboard(words.title).uid(uid).description(words.description).tags([_TAG]).link(others)
    board.readonly().time("now-1h", "now").refresh("30s").tooltip(model.DashboardCursorSync.CROSSHAIR)
    board.variables([*_common_variables(), *variables])
    for title, panels in rows.items():
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, panel in enumerate(built.panels or (), 1):
        panel.id_val = number
    return built


def _common_variables() -> list[Any]:
    return [
        dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"),
        several(_values("job", "cbpe_kafka_up"), ".+"),
        several(_values("instance", 'cbpe_kafka_up{job=~"$job"}'), ".+"),
    ]


def _values(label: str, selector: str) -> dashboard.QueryVariable:
    variable = dashboard.QueryVariable(label).label(label.title()).datasource(DATASOURCE)
    variable.query(f"label_values({selector}, {label})").refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
    return variable.sort(model.VariableSort.ALPHABETICAL_ASC)
