// Charts with raw scores along them: their distribution, and the reliability diagram.

const logit = (score) => Math.max(-36, Math.min(36, Math.log(score / (1 - score))));

// Scores that a plain axis would lump together are placed by their log-odds, and still labelled as scores.
function scoreScale({ log_odds }, scores) {
  if (!log_odds) return { at: (score) => score, axis: (title) => axis(title, UNIT), low: 0, high: 1 };
  const places = scores.filter((each) => each > 0 && each < 1).map(logit);
  const [low, high] = [Math.min(...places), Math.max(...places)];
  const ticks = scoreTicks(low, high);
  const ticktext = ticks.map((each) => (each < 0.001 ? each.toExponential() : String(each)));
  const range = [low - (high - low) / 30, high + (high - low) / 30];
  return {
    at: logit,
    axis: (title) => axis(`${title} (logit scale)`, { range, tickvals: ticks.map(logit), ticktext }),
    low,
    high,
  };
}

function scoreTicks(low, high) {
  const within = (digits) => {
    const small = Array.from({ length: 15 }, (_, i) => digits.map((digit) => Number(`${digit}e${i - 15}`)))
      .flat()
      .filter((each) => each < 0.5);
    const all = [...small, 0.5, ...small.toReversed().map((each) => Number((1 - each).toFixed(15)))];
    return all.filter((each) => logit(each) >= low && logit(each) <= high);
  };
  const even = [0.1, 0.5, 0.9].map((part) => Number(number(1 / (1 + Math.exp(-low - part * (high - low))))));
  const ticks = [[1], [1, 2, 5]].map(within).find((each) => each.length >= 3) ?? even;
  return ticks.filter((_, i) => i % Math.ceil(ticks.length / 7) === 0);
}

function distributionCard({ axis: scores, distribution, threshold }, evaluation) {
  const scale = scoreScale(scores, scores.edges);
  const edges = scores.edges.map(scale.at);
  const { window: shares, reference } = distribution;
  const text = shares.map((share, i) => {
    const before = reference ? `<br>Reference ${number(100 * reference[i])}%` : "";
    const [from, to] = [i ? scores.edges[i] : 0, i < shares.length - 1 ? scores.edges[i + 1] : 1];
    return `Scores ${number(from)} to ${number(to)}<br>This window <b>${number(100 * share)}%</b>${before}`;
  });
  const x = shares.map((_, i) => (edges[i] + edges[i + 1]) / 2);
  const traces = [
    {
      type: "bar",
      x,
      y: shares,
      hovertext: text,
      name: "This window",
      hoverinfo: "text",
      marker: { color: faint("estimate", 0.6) },
    },
  ];
  if (reference)
    traces.push({
      x: edges,
      y: [...reference, reference.at(-1)],
      name: "Reference",
      mode: "lines",
      hoverinfo: "skip",
      line: { shape: "hv", color: colour("ink"), width: 1.3 },
    });
  const cut = threshold == null ? NaN : scale.at(threshold);
  const line = { color: colour("soft"), width: 1.2, dash: "dash" };
  const shapes =
    cut >= scale.low && cut <= scale.high
      ? [{ type: "line", name: "Threshold", showlegend: true, x0: cut, x1: cut, y0: 0, y1: 1, yref: "paper", line }]
      : [];
  const layout = {
    xaxis: scale.axis("Score"),
    yaxis: axis("Share of rows", { tickformat: "~%" }),
    shapes,
    bargap: 0.08,
    hovermode: "x",
  };
  const notes = [
    reference
      ? "score_drift" in evaluation && `Drift from the reference: ${number(evaluation.score_drift)}, of at most 1.`
      : "There is no reference to compare with.",
    threshold != null && !shapes.length && `The threshold, ${threshold}, is off this axis.`,
  ];
  return card(
    "Score distribution",
    notes.filter(Boolean).join(" "),
    plot("scores", "Score distribution", traces, layout),
  );
}

function reliabilityCard({ axis: scores, reliability: { assumed, labels, reference } }, detail) {
  const bands = [labels, reference].filter(Boolean);
  const across = scoreScale(scores, [...scores.edges, ...bands.flatMap((each) => each.score)]);
  const up = scoreScale(scores, [...assumed, ...scores.edges, ...bands.flatMap((each) => each.rate)]);
  const height = (rate) => Math.max(up.low, Math.min(up.high, up.at(rate)));
  const text = assumed.map((each, i) => `Score ${number(scores.edges[i])}<br>Taken to mean <b>${number(each)}</b>`);
  const traces = [
    {
      x: scores.edges.map(across.at),
      y: assumed.map(height),
      text,
      name: "Calibrator",
      mode: "lines",
      hoverinfo: "text",
      line: { color: colour("estimate"), width: 2 },
    },
    guide([across.low, across.high], [across.low, across.high]),
  ];
  const points = (found, name, marker) => bandPoints(found, name, marker, across.at, height);
  if (reference)
    traces.push({
      ...points(reference, "Reference", { symbol: "diamond-open", size: 7, color: colour("ink") }),
      error_y: undefined,
    });
  if (labels?.score.length)
    traces.push(points(labels, "Labels, with 95% intervals", { size: 7, color: colour("realized") }));
  const layout = { xaxis: across.axis("Score"), yaxis: up.axis("Share positive") };
  return card(
    "Reliability",
    reliabilityNote(labels, detail),
    plot("reliability", "Reliability diagram", traces, layout),
  );
}

function reliabilityNote(labels, detail) {
  if (!labels) return `No labels to test the calibrator with. ${whyNoLabels(detail).replace(/^They/, "Points")}`;
  return labels.score.length
    ? `Labels are of the window to ${moment(detail.realized.end)} UTC.`
    : "No band of scores has enough labels yet.";
}

// A rate of 0 or 1 has no log-odds, and is drawn at the edge.
function bandPoints({ score, rate, lower, upper, rows }, name, marker, across, height) {
  const y = rate.map(height);
  const text = rate.map(
    (each, i) => `${counted(rows[i], "row")} scored about ${number(score[i])}<br>Share positive <b>${number(each)}</b>`,
  );
  const [array, arrayminus] = [upper, lower].map((bounds) => bounds.map((each, i) => Math.abs(height(each) - y[i])));
  const error_y = { array, arrayminus, symmetric: false, width: 0, thickness: 1.2, color: marker.color };
  return { x: score.map(across), y, text, name, marker, error_y, mode: "markers", hoverinfo: "text" };
}
