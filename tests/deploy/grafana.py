"""The committed dashboards, and Grafana's rules for putting variables into their queries."""

import json
import re

from tests.harness.prometheus import DEPLOY

DASHBOARDS = {
    path.stem: json.loads(path.read_text("utf-8")) for path in sorted(DEPLOY.glob("grafana/dashboards/*.json"))
}


def panels(dashboard):
    return [panel for panel in dashboard["panels"] if panel["type"] != "row"]


def queries(dashboard):
    return {
        (panel["title"], target["refId"]): target["expr"] for panel in panels(dashboard) for target in panel["targets"]
    }


def variables(dashboard):
    return {variable["name"]: variable for variable in dashboard["templating"]["list"]}


def filled(query, dashboard, chosen):
    """A variable that is not chosen has its default. Only the regex format escapes a value, and never that of All."""

    def value(match):
        name = match[1] or match[3]
        if name == "__rate_interval":
            return "1m"
        if name not in chosen:
            variable = variables(dashboard)[name]
            return variable.get("allValue") or variable["current"]["value"]
        return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", chosen[name]) if match[2] else chosen[name]

    return re.sub(r"\$\{(\w+)(:regex)?\}|\$(\w+)", value, query)


def options(prometheus, dashboard, name, chosen):
    query = filled(variables(dashboard)[name]["query"], dashboard, chosen)
    return prometheus.label_values(*re.fullmatch(r"label_values\((.+), (\w+)\)", query).groups())
