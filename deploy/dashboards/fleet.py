"""Every model at a glance, worst first."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.dashboards.frame import assemble, choice, several
from deploy.dashboards.panels import (
    COUNT,
    PER_SECOND,
    RATIO,
    STATES,
    Words,
    chart,
    listing,
    number,
    setting,
    timeline,
    with_link,
    with_states,
)
from deploy.dashboards.queries import Scope

_MODELS, _WINDOW = Scope(("model",)), Scope(("model", "window"))
_VERSION = "model, version"
_TO_MODEL = (
    "/d/cbpe-model?${__url_time_range}&${datasource:queryparam}&${window:queryparam}"
    "&var-job=${__data.fields.job:percentencode}&var-model=${__data.fields.model:percentencode}"
)


def fleet() -> Dashboard:
    variables = [several(choice("model", "cbpe_series")), choice("window", "cbpe_window_predictions", _MODELS)]
    words = Words("CBPE / Fleet", "Whether each model is healthy, by its estimates and checks.")
    return assemble("cbpe-fleet", words, variables, {"Now": [*_totals(), _versions()], "Over time": _history()})


def _totals() -> list[object]:
    firing = _MODELS.gauge("cbpe_check_firing", "model")
    return [
        number(Words("Models", "Models that are monitored."), COUNT, f"count({_MODELS.gauge('cbpe_series', 'model')})"),
        number(Words("Failing", "Models with a check that is firing."), COUNT, f"sum({firing})", alarm_from=1),
        number(
            Words("Stale", "Models whose gauges stand still or lag, in every monitor."),
            COUNT,
            f"sum(min by (job, model) ({_MODELS.select('cbpe_stale')}))",
            alarm_from=1,
        ),
        number(
            Words("Predictions", "Predictions accepted, over all models."),
            PER_SECOND,
            f"sum({_MODELS.rate('cbpe_predictions_total', 'model')})",
        ),
    ]


def _versions() -> object:
    families = {
        "Rows": "cbpe_window_predictions",
        "Estimated accuracy": "cbpe_estimated_accuracy",
        "Realized accuracy": "cbpe_realized_accuracy",
        "Estimated ROC AUC": "cbpe_estimated_roc_auc",
        "Estimated F1": "cbpe_estimated_f1",
        "Score drift": "cbpe_score_drift",
    }
    columns = {"Checks": _MODELS.check_states(_VERSION)}
    columns |= {title: _WINDOW.gauge(family, _VERSION) for title, family in families.items()}
    words = Words(
        "Model versions", "Each version's worst check, and its window. Realized values are of an earlier one."
    )
    table = listing(words, RATIO, columns).height(10).override_by_name("Rows", [setting("unit", COUNT)])
    return with_link(with_states(table, "Checks"), "model", "This model", _TO_MODEL)


def _history() -> list[object]:
    def estimates(metric: str, name: str) -> object:
        lines = {"{{model}} {{version}}": _WINDOW.gauge(f"cbpe_estimated_{metric}", _VERSION)}
        return chart(Words(f"Estimated {name}", f"Each version's {name}, estimated without its labels."), RATIO, lines)

    return [
        timeline(Words("Checks", "Each model's worst check."), {"{{model}}": _MODELS.check_states("model")}, STATES),
        estimates("accuracy", "accuracy"),
        estimates("roc_auc", "ROC AUC"),
        chart(
            Words("Traffic", "Predictions accepted."),
            PER_SECOND,
            {"{{model}}": _MODELS.rate("cbpe_predictions_total", "model")},
        ),
        chart(
            Words("Triggers", "Events made when a check fired or cleared."),
            COUNT,
            {"{{model}} {{type}}": _MODELS.rate("cbpe_triggers_total", "model, type", "increase")},
        ),
    ]
