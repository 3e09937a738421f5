// The charts of one window, for one class against the rest.

const UNIT = { range: [-0.02, 1.02], dtick: 0.2 };
const ONE_CLASS = "The curve needs rows of both classes, and this window has too few.";

const guide = (x, y) => ({
  x,
  y,
  mode: "lines",
  hoverinfo: "skip",
  showlegend: false,
  line: { color: colour("line"), width: 1, dash: "dash" },
});

function windowCharts({ detail, place }) {
  const { classes, evaluation } = detail;
  if (!classes.length) return card("Curves, confusion matrix and scores", null, absent(whyWithheld(evaluation)));
  const scored = classes.find(({ name }) => name === place.class) ?? classes[0];
  const inUse = ratesInUse(evaluation.confusion, scored.name);
  const choice =
    classes.length > 1 &&
    menu(
      "One class against the rest",
      "class",
      scored.name,
      classes.map(({ name }) => [name, name]),
    );
  return [
    h("div.controls.heading", {}, h("h2", {}, `The ${evaluation.window} to ${moment(evaluation.end)} UTC`), choice),
    h("div.grid.three", {}, rocCard(scored, inUse), precisionCard(scored, inUse), confusionCard(evaluation)),
    h("div.grid", {}, distributionCard(scored, evaluation), reliabilityCard(scored, detail)),
  ];
}

function ratesInUse(confusion, name) {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const rows = Object.values(confusion);
  const [hits, actual] = [confusion[name][name], sum(Object.values(confusion[name]))];
  const [flagged, all] = [sum(rows.map((row) => row[name])), sum(rows.flatMap(Object.values))];
  return { recall: hits / actual, precision: hits / flagged, false_positive_rate: (flagged - hits) / (all - actual) };
}

function curveTraces(curves, inUse, x, y) {
  const said = (at) =>
    ["recall", "precision", "false_positive_rate"]
      .filter((name) => isFinite(at(name)))
      .map((name) => `${spelled(name)} ${number(at(name))}`)
      .join("<br>");
  const text = curves.thresholds.map(
    (each, i) => `Threshold <b>${number(each)}</b><br>${said((name) => curves[name][i])}`,
  );
  const line = { color: colour("estimate"), width: 2 };
  const marker = { size: 9, color: colour("card"), line: { color: colour("ink"), width: 2 } };
  return [
    {
      x: curves[x],
      y: curves[y],
      text,
      name: "Expected",
      mode: text.length < 20 ? "lines+markers" : "lines",
      hoverinfo: "text",
      line,
    },
    {
      x: [inUse[x]],
      y: [inUse[y]],
      text: [`<b>As it decides now</b><br>${said((name) => inUse[name])}`],
      name: "As it decides now",
      mode: "markers",
      hoverinfo: "text",
      marker,
    },
  ];
}

function rocCard({ curves }, inUse) {
  if (!curves) return card("ROC curve", null, absent(ONE_CLASS));
  const start = {
    ...guide([0, curves.false_positive_rate[0]], [0, curves.recall[0]]),
    line: { color: colour("estimate"), width: 2 },
  };
  const traces = [...curveTraces(curves, inUse, "false_positive_rate", "recall"), start, guide([0, 1], [0, 1])];
  const layout = { xaxis: axis("False positive rate", UNIT), yaxis: axis("Recall", UNIT) };
  return card("ROC curve", "Point at it for thresholds.", plot("roc", "ROC curve", traces, layout));
}

function precisionCard({ curves }, inUse) {
  if (!curves) return card("Precision and recall", null, absent(ONE_CLASS));
  const baseRate = curves.precision.at(-1);
  const traces = [...curveTraces(curves, inUse, "recall", "precision"), guide([0, 1], [baseRate, baseRate])];
  const heights = Math.max(...curves.precision) < 0.3 ? { rangemode: "tozero", exponentformat: "e" } : UNIT;
  const layout = { xaxis: axis("Recall", UNIT), yaxis: axis("Precision", heights) };
  return card(
    "Precision and recall",
    "Point at it for thresholds.",
    plot("precision", "Precision-recall curve", traces, layout),
  );
}
