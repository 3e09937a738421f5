// A model's tables: checks, incidents, the confusion matrix, segments, and a replay's backtest.

const MOST_SEGMENTS = 100;

const numberHeading = (text) => h("th.number", { scope: "col" }, text);
const nameCell = (...content) => h("th.name", { scope: "row" }, content);

function checkBadge({ firing, severity, state }) {
  if (firing) return badge(HEALTH[severity][0], "Firing");
  return state === "ok" ? badge("good", "OK") : healthBadge(state);
}

function checksCard({ detail: { checks }, version }) {
  if (!checks.length)
    return card(
      "Checks",
      null,
      absent(version.health === "retired" ? "A retired version is not checked." : "No check has judged this version."),
    );
  const urgency = (check) => (check.firing ? 0 : check.state === "ok" ? 2 : 1);
  const headings = ["State", "Check", "Why", numberHeading("Value"), numberHeading("Limit")];
  return card("Checks", null, table(headings, checks.toSorted((a, b) => urgency(a) - urgency(b)).map(checkRow)));
}

function checkRow(check) {
  const limits = [
    ["floor", "≥"],
    ["ceiling", "≤"],
  ]
    .filter(([side]) => side in check)
    .map(([side, sign]) => `${sign} ${number(check[side])}`);
  const about = [check.severity, check.window, check.retrain && "retrains"].filter(Boolean).join(" · ");
  return h(
    "tr",
    { "data-key": check.check },
    h("td", {}, checkBadge(check)),
    nameCell(check.check, h("small", {}, about)),
    h("td.why", {}, sentence(check.reason), check.since && h("small", {}, `Since ${moment(check.since)} UTC`)),
    estimateCell(limits.length ? check : null),
    h(
      "td.number",
      {},
      limits.join(", ") || "–",
      "reference" in check && h("small", {}, `reference ${number(check.reference)}`),
    ),
  );
}

function incidentsCard({ timeline }) {
  if (!timeline?.incidents?.count) return null;
  const { count: all, shown } = timeline.incidents;
  const rows = shown.map(({ check, severity, reason, since, until }) =>
    h(
      "tr",
      {},
      h("td", {}, until ? badge("unknown", "Cleared") : badge(HEALTH[severity][0], "Open")),
      nameCell(check, h("small", {}, severity)),
      h("td.why", {}, sentence(reason)),
      h(
        "td.number",
        {},
        moment(since),
        until && h("small", {}, `for ${lasting(Date.parse(until) - Date.parse(since))}`),
      ),
    ),
  );
  const note = all > shown.length && `The longest ${shown.length} of ${count(all)}.`;
  return card("Incidents", note, table(["State", "Check", "When it fired", numberHeading("Began (UTC)")], rows));
}

// Shaded by the share of each actual class, so that a rare class is as plain as a common one.
function confusionCard({ confusion }) {
  const classes = Object.keys(confusion);
  const isBinary = classes.length === 2;
  const named = (name) => (isBinary ? { 0: "Negative", 1: "Positive" }[name] : name);
  const heading = (name, scope) => h("th", { scope, title: name }, h("div", {}, named(name)));
  const rows = classes.map((actual) => {
    const total = Object.values(confusion[actual]).reduce((a, b) => a + b);
    const cell = (predicted) => {
      const value = confusion[actual][predicted];
      const style = `background: ${faint(actual === predicted ? "estimate" : "realized", (0.45 * value) / (total || 1))}`;
      return h(
        "td",
        { style },
        value < 10 ? value.toFixed(1) : count(value),
        total > 0 && h("small", {}, percent(value / total)),
      );
    };
    return h("tr", {}, heading(actual, "row"), classes.map(cell));
  });
  const headings = [
    h("th", {}, h("small", {}, "predicted →"), h("small", {}, "actual ↓")),
    ...classes.map((name) => heading(name, "col")),
  ];
  return card(
    "Confusion matrix",
    "Expected rows.",
    h("div.matrix", { class: isBinary && "binary" }, table(headings, rows)),
  );
}

function segmentsCard({ detail: { segments, evaluation }, place }) {
  if (!segments.length)
    return card(
      "Segments",
      null,
      absent(
        evaluation.predictions
          ? "None. Name fields under `segments` to see the estimate for each of their values."
          : "The window holds no predictions.",
      ),
    );
  const metrics = [...new Set(segments.flatMap((each) => Object.keys(each.estimated)))];
  const order = [...metrics, "rows"].includes(place.sort) ? place.sort : (metrics[0] ?? "rows");
  const rank = (each) => (order === "rows" ? -each.predictions : (each.estimated[order]?.value ?? Number.MAX_VALUE));
  const wanted = (place.segment ?? "").toLowerCase();
  const found = segments
    .filter((each) => `${each.segment}=${each.value}`.toLowerCase().includes(wanted))
    .sort((a, b) => rank(a) - rank(b));
  const sorter = (name) => numberHeading(toggle("sort", name, name === order, metricName(name)));
  const rows = found.slice(0, MOST_SEGMENTS).map((each) => segmentRow(each, metrics));
  const shown = rows.length < segments.length ? `${rows.length} of ${count(segments.length)}. ` : "";
  const note = `${shown}${order === "rows" ? "Largest" : `Lowest ${metricName(order)}`} first.`;
  const filter = h("div.controls", {}, search("Filter segments", "segment", place.segment));
  return card(
    "Segments",
    note,
    filter,
    rows.length ? table(["Field", "Value", ...["rows", ...metrics].map(sorter)], rows) : absent("No segment matches."),
  );
}

function segmentRow(each, metrics) {
  const estimates = each.reason
    ? h("td.why", { colspan: metrics.length || 1 }, whyWithheld(each))
    : metrics.map((name) => estimateCell(each.estimated[name]));
  const key = JSON.stringify([each.segment, each.value]);
  return h(
    "tr",
    { "data-key": key },
    h("td.name", {}, each.segment),
    nameCell(each.value || "(empty)", each.corrected && h("small", {}, "calibration corrected by its labels")),
    h("td.number", {}, count(each.predictions)),
    estimates,
  );
}

function backtestCard() {
  if (!report?.backtest.results.length) return null;
  const error = (value) => h("td.number", {}, value == null ? "–" : number(value));
  const rows = report.backtest.results.map((each) =>
    h(
      "tr",
      {},
      nameCell(metricName(each.metric), h("small", {}, `${counted(each.windows, "window")} of ${each.window}`)),
      h("td.number", {}, percent(each.coverage)),
      [each.error, each.reference_error, each.last_realized_error].map(error),
    ),
  );
  const headings = [
    "Interval held",
    "Error of the estimate",
    "Of the reference's value",
    "Of the last realized value",
  ].map(numberHeading);
  const noise = report.backtest.sampled ? " Realized values rest on a sample, whose noise adds to each error." : "";
  return card(
    "Backtest",
    `All versions' estimates against what was realized, beside two naive guesses. Errors are mean absolute.${noise}`,
    table(["Metric", ...headings], rows),
  );
}
