// What all charts share. A view leaves an empty frame for each, and they are drawn once plotly.js has loaded.

const PLOT_OPTIONS = { displayModeBar: false, responsive: true, showTips: false, doubleClick: "reset" };
const LONGEST_READ_MS = 60e3;
const plotlyLoaded = new Promise((done) => addEventListener("load", done));
const figures = new Map();

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faint = (name, opacity) =>
  `rgba(${colour(name)
    .match(/\w\w/g)
    .map((part) => parseInt(part, 16))},${opacity})`;

// plotly.js reads tags and entities in any text that it is given.
const asPlotText = (text) => text.replace(/[&<>]/g, (each) => `&#${each.charCodeAt(0)};`);

function axis(title, more) {
  const lines = { gridcolor: colour("grid"), linecolor: colour("line"), zeroline: false, automargin: true };
  return { title: { text: asPlotText(title), standoff: 8, font: { size: 12 } }, fixedrange: true, ...lines, ...more };
}

// The arrow keys step through the first trace's points.
function plot(name, description, traces, layout) {
  const shared = {
    margin: { l: 8, r: 12, t: 28, b: 8 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("soft") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    hovermode: "closest",
    hoverdistance: 60,
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") }, align: "left" },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    showlegend: true,
  };
  figures.set(name, { data: traces, layout: { ...shared, ...layout } });
  const frame = { "data-plot": name, "data-key": name, tabindex: 0, role: "group", "aria-label": description };
  return h("div.plot", frame);
}

// A refresh leaves alone the chart that is being read, since drawing it would take the tooltip away.
async function drawPlots(isRefresh) {
  await plotlyLoaded;
  for (const frame of document.querySelectorAll("[data-plot]")) {
    const figure = JSON.stringify(figures.get(frame.dataset.plot));
    const isBeingRead =
      isRefresh && frame.querySelector(".hovertext") && Date.now() - frame.drawnAtMs < LONGEST_READ_MS;
    if (figure === frame.drawn || isBeingRead) continue;
    Object.assign(frame, { drawn: figure, drawnAtMs: Date.now() });
    if (window.Plotly) Plotly.react(frame, { ...JSON.parse(figure), config: PLOT_OPTIONS });
    else frame.replaceChildren(absent("The chart library did not load. Reload the page."));
  }
}

function stepThroughPlot(event) {
  const [frame, step] = [event.target, { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
  if (!step || !frame.data) return;
  event.preventDefault();
  const points = frame.data[0].y.flatMap((value, index) => (value == null ? [] : [index]));
  const from = frame.step ?? (step > 0 ? -1 : points.length);
  frame.step = Math.max(0, Math.min(points.length - 1, from + step * (event.shiftKey ? 10 : 1)));
  if (points.length) Plotly.Fx.hover(frame, [{ curveNumber: 0, pointNumber: points[frame.step] }]);
}

function leavePlot(event) {
  if (event.target.dataset?.plot && event.target.data) Plotly.Fx.unhover(event.target);
}
