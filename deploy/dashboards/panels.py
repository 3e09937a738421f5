"""The few kinds of panel that the dashboards use."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeVar

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from deploy.dashboards.queries import STATE_NUMBERS

DATASOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
RATIO, COUNT, PER_SECOND, SECONDS, PLAIN = "percentunit", "short", "cps", "s", "none"

Panel = TypeVar("Panel", timeseries.Panel, stat.Panel, table.Panel, statetimeline.Panel)

_COLOURS = {"ok": "green", "no_data": "#8e8e8e", "cannot_estimate": "orange", "pending": "yellow", "firing": "red"}


class Words(NamedTuple):
    title: str
    description: str


def value_names(names: Mapping[int, tuple[str, str]]) -> list[model.ValueMapping]:
    """A text and a colour for each value."""
    results = {str(value): model.ValueMappingResult(text, colour) for value, (text, colour) in names.items()}
    return [model.ValueMap(results)]


STATES = value_names({number: (state.replace("_", " "), _COLOURS[state]) for state, number in STATE_NUMBERS.items()})
UP_OR_DOWN = value_names({0: ("down", "red"), 1: ("up", "green")})


def setting(name: str, value: Any) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(name, value)


def chart(words: Words, unit: str, lines: Mapping[str, str], span: int = 12) -> timeseries.Panel:
    """`lines` has a query for each legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    tooltip = common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING)
    panel = _described(timeseries.Panel(), words, unit, span).targets(_over_time(lines))
    return panel.legend(legend.placement(options.LegendPlacement.BOTTOM)).tooltip(tooltip).line_width(2)


def dashed(panel: timeseries.Panel, legend_pattern: str) -> timeseries.Panel:
    thin = [setting("custom.lineWidth", 1), setting("custom.lineStyle", {"fill": "dash", "dash": [6, 6]})]
    return panel.override_by_regexp(legend_pattern, thin)


def timeline(
    words: Words, lines: Mapping[str, str], names: list[model.ValueMapping], span: int = 24
) -> statetimeline.Panel:
    panel = _described(statetimeline.Panel(), words, PLAIN, span).targets(_over_time(lines)).mappings(names)
    by_name = dashboard.FieldColor().mode(model.FieldColorModeId.FIXED)  # by thresholds, the names would be ignored
    return panel.color_scheme(by_name).legend(common.VizLegendOptions().show_legend(False)).merge_values(True)


def number(words: Words, unit: str, query: str, alarm_from: float | None = None, span: int = 6) -> stat.Panel:
    steps = [model.Threshold(None, "text" if alarm_from is None else "green")]
    steps += [] if alarm_from is None else [model.Threshold(alarm_from, "red")]
    thresholds = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
    panel = _described(stat.Panel(), words, unit, span).height(4).with_target(_query(0, query).instant())
    return panel.thresholds(thresholds).reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))


def listing(words: Words, unit: str, columns: Mapping[str, str], span: int = 24) -> table.Panel:
    """A row for each set of labels, and a column for each query."""
    queries = [_query(n, query).instant().format(PromQueryFormat.TABLE) for n, query in enumerate(columns.values())]
    names = {f"Value #{_letter(n)}" if len(columns) > 1 else "Value": name for n, name in enumerate(columns)}
    tidied = {"excludeByName": {"Time": True}, "renameByName": names}
    steps = [model.DataTransformerConfig("merge", options={}), model.DataTransformerConfig("organize", options=tidied)]
    return _described(table.Panel(), words, unit, span).targets(list(queries)).transformations(steps).filterable(True)


def with_states(panel: table.Panel, column: str) -> table.Panel:
    """Shows that column's numbers as states, worst first."""
    coloured = [setting("mappings", STATES), setting("custom.cellOptions", {"type": "color-background"})]
    worst_first = common.TableSortByFieldState().display_name(column).desc(True)
    return panel.override_by_name(column, coloured).sort_by([worst_first])


def with_link(panel: table.Panel, column: str, title: str, url: str) -> table.Panel:
    return panel.override_by_name(column, [setting("links", [{"title": title, "url": url}])])


def _described(panel: Panel, words: Words, unit: str, span: int) -> Panel:
    return (
        panel.title(words.title).description(words.description).unit(unit).datasource(DATASOURCE).span(span).height(8)
    )


def _over_time(lines: Mapping[str, str]) -> list[Any]:
    return [_query(n, query).range().legend_format(legend) for n, (legend, query) in enumerate(lines.items())]


def _query(number: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(_letter(number)).expr(expression).datasource(DATASOURCE)


def _letter(number: int) -> str:
    return chr(ord("A") + number)
