// One metric over time: the estimate and its band, realized values, limits, incidents, gaps and new calibrators.

const RANGES = [
  ["", "Recent"],
  ["1h", "1h"],
  ["24h", "24h"],
  ["7d", "7d"],
  ["3660d", "All"],
];
const MOST_DOTTED = 80;

function metricsOn({ evaluation, realized }, chosen) {
  const known = [evaluation.estimated, evaluation.absent, realized?.metrics].flatMap((each) => Object.keys(each ?? {}));
  return [...new Set([...HEADLINE, ...known, ...(chosen ? [chosen] : [])])];
}

const measuredBy = (check) => check.metric.replace(/^(estimated|realized)_/, "");

// Unless the reader has chosen, that of a check in breach.
function metricFor(place, detail) {
  const breached = detail.checks.filter((each) => each.firing || each.state === "pending").map(measuredBy);
  return place.metric ?? breached.find((name) => metricsOn(detail).includes(name)) ?? HEADLINE[0];
}

function timelineCard({ series, detail, timeline, place }) {
  const metric = metricFor(place, detail);
  const controls = h(
    "div.controls",
    {},
    menu(
      "Metric",
      "metric",
      metric,
      metricsOn(detail, metric).map((name) => [name, metricName(name)]),
    ),
    !report && toggles("Range", "since", place.since ?? "", RANGES),
  );
  const lines = timeline?.metrics && Object.hasOwn(timeline.metrics, metric) ? timeline.metrics[metric] : null;
  const isDrawn = lines && lines.estimated.end.length + lines.realized.end.length > 0;
  const limits = detail.checks.filter((each) => measuredBy(each) === metric);
  const body = isDrawn
    ? [timelinePlot(timeline, lines, limits, metric, [series, place.since]), timelineNotes(timeline, lines, detail)]
    : h("div", { class: !timeline && "awaited" }, absent(whyNoTimeline(timeline, detail, metric)));
  return card("Over time", `Each point is the ${series.window} up to that time.`, controls, body);
}

function whyNoTimeline(timeline, { evaluation }, metric) {
  if (!timeline) return "Loading…";
  if (!timeline.metrics) return `The history cannot be read: ${timeline.error}`;
  return evaluation.reason ? whyWithheld(evaluation) : `${metricName(metric)} is not defined for any window here.`;
}

function timelineNotes(timeline, { estimated, realized }, detail) {
  const notes = [
    !realized.end.length && `No realized values here. ${whyNoLabels(detail)}`,
    timeline.evaluations === 1 && !report && "The history has no finished window yet.",
    timeline.cut &&
      `Only the newest ${count(timeline.evaluations)} evaluations are shown; a longer window goes back further.`,
    estimated.thinned && "Thinned, keeping every peak and dip.",
    timeline.evaluations > 1 && "Drag to zoom, and double-click to go back.",
  ];
  return h("p.note", {}, notes.filter(Boolean).join(" "));
}

function whyNoLabels({ evaluation }) {
  const hasSome = "labelled_share" in evaluation || "latest_realized" in evaluation;
  return hasSome ? "They come once a window's labels are usable." : "They need labels, and there are none.";
}

function timelinePlot(timeline, { estimated, realized }, limits, metric, view) {
  const [first, last] = timeline.span.map(Date.parse);
  const margin = (last - first) / 100 || 60e3;
  const range = [first - margin, last + margin].map(isoTime);
  const marks = [...gapMarks(timeline), ...incidentMarks(timeline), ...calibratorMarks(timeline)];
  const named = new Set();
  const traces = [
    lineTrace(
      estimated,
      "Estimated",
      "estimate",
      (i) => ` (${interval({ lower: estimated.lower[i], upper: estimated.upper[i] })})`,
    ),
    bandTrace(estimated),
    ...(realized.end.length ? [lineTrace(realized, "Realized", "realized", () => "")] : []),
    ...limits.flatMap((check) => limitTraces(check, range)),
    calibratorTrace(timeline),
  ];
  return plot("timeline", "The chosen metric over time", traces, {
    xaxis: axis("", {
      type: "date",
      tickangle: 0,
      nticks: innerWidth < 680 ? 3 : 0,
      fixedrange: matchMedia("(pointer: coarse)").matches,
      showgrid: false,
    }),
    yaxis: axis(metricName(metric), { exponentformat: "e" }),
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: marks.map((mark) => ({ ...mark, showlegend: !named.has(mark.name) && Boolean(named.add(mark.name)) })),
    uirevision: JSON.stringify(view),
  });
}

// A point between two gaps has no line, so it always gets a dot.
function lineTrace({ end, value }, name, tone, more) {
  const isAlone = (i) => value[i - 1] == null && value[i + 1] == null;
  const size = value.map((_, i) => (isAlone(i) || value.length <= MOST_DOTTED ? 5 : 0));
  const text = value.map(
    (each, i) => each != null && `${moment(end[i])} UTC<br>${name} <b>${number(each)}</b>${more(i)}`,
  );
  const [line, marker] = [{ width: tone === "estimate" ? 2 : 1.2 }, { size, opacity: 1, line: { width: 0 } }];
  const style = { line: { ...line, color: colour(tone) }, marker: { ...marker, color: colour(tone) } };
  return { x: end, y: value, name, text, hoverinfo: "text", mode: "lines+markers", ...style };
}

// One outline for each unbroken run, since a fill between two lines would bridge the gaps.
function bandTrace({ end, lower, upper }) {
  const runs = [[]];
  end.forEach((each, i) => (each == null ? runs.push([]) : runs.at(-1).push(i)));
  const around = (there, back) =>
    runs.flatMap((run) => [...run.map((i) => there[i]), ...run.toReversed().map((i) => back[i]), null]);
  const style = {
    fill: "toself",
    fillcolor: faint("estimate", 0.16),
    line: { width: 1, color: faint("estimate", 0.25) },
  };
  return {
    x: around(end, end),
    y: around(upper, lower),
    name: "95% interval",
    mode: "lines",
    hoverinfo: "skip",
    ...style,
  };
}

function limitTraces(check, range) {
  const line = { color: colour("bad"), width: 1.2, dash: check.metric.startsWith("realized") ? "dot" : "dash" };
  return ["floor", "ceiling"]
    .filter((side) => side in check)
    .map((side) => {
      const name = `${asPlotText(check.check)} ${side}`;
      return { x: range, y: [check[side], check[side]], name, mode: "lines", hoverinfo: "skip", line };
    });
}

function span(name, x0, x1, fillcolor) {
  return { name, type: "rect", x0, x1, y0: 0, y1: 1, yref: "paper", fillcolor, line: { width: 0 }, layer: "below" };
}

function gapMarks({ gaps }) {
  return gaps.map(({ since, until, status }) =>
    span(
      spelled(status),
      since,
      until,
      faint(["no_data", "not_recorded"].includes(status) ? "unknown" : "blind", 0.14),
    ),
  );
}

function incidentMarks({ incidents, span: [first, last] }) {
  const shade = (severity, name, fill) => {
    const spells = incidents.shown
      .filter((each) => each.severity === severity)
      .map(({ since, until }) => [Math.max(Date.parse(since), Date.parse(first)), Date.parse(until ?? last)])
      .filter(([from, to]) => from <= to);
    return merged(spells).map((spell) => span(name, ...spell.map(isoTime), fill));
  };
  const warnings = shade("warning", "Warning", faint("warn", 0.6)).map((mark) => ({ ...mark, y1: 0.025 }));
  return [...shade("critical", "Incident", faint("bad", 0.11)), ...warnings];
}

// Shading that overlaps would grow too dark to read through.
function merged(spells) {
  const joined = [];
  for (const [from, to] of spells.toSorted((a, b) => a[0] - b[0])) {
    if (from <= joined.at(-1)?.[1]) joined.at(-1)[1] = Math.max(joined.at(-1)[1], to);
    else joined.push([from, to]);
  }
  return joined;
}

function calibratorMarks({ calibrators }) {
  const line = { color: faint("soft", 0.5), width: 1, dash: "dot" };
  return calibrators.map(({ at }) => ({
    name: "New calibrator",
    type: "line",
    x0: at,
    x1: at,
    y0: 0,
    y1: 1,
    yref: "paper",
    line,
  }));
}

function calibratorTrace({ calibrators }) {
  return {
    x: calibrators.map(({ at }) => at),
    y: calibrators.map(() => 0.99),
    text: calibrators.map(({ at, number }) => `${moment(at)} UTC<br>Calibrator <b>${number}</b> in use`),
    marker: { symbol: "triangle-down", size: 7, color: colour("soft") },
    ...{ yaxis: "y2", mode: "markers", hoverinfo: "text", showlegend: false },
  };
}
