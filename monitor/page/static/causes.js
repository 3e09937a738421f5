// Why a metric moved, and how each named input compares with the reference.

const signed = (value) => (Math.abs(value) < 5e-7 ? "0" : (value > 0 ? "+" : "−") + changeSize(Math.abs(value)));
const changeSize = (size) => (size < 0.1 ? size.toFixed(size < 0.001 ? 5 : 4) : number(size));
const numberCell = (...content) => h("td.number", {}, content);

function causesCard({ detail: { explanation, evaluation } }) {
  if (!explanation || !evaluation.predictions) return null;
  const [kind, ...rest] = explanation.metric.split("_");
  const title = "Why it moved";
  const metric = `${metricName(rest.join("_"))}, ${kind}`;
  const first = explanation.causes[0] ?? explanation.fields[0];
  if (!first) return card(title, metric, absent(sentence(explanation.reason)));
  const note = `${metric}: ${number(first.before)} ${comparedWith(first)}, ${number(first.after)} in this window (${signed(first.change)}).`;
  if (!explanation.causes.length) return card(title, note, absent(sentence(explanation.reason)));
  const headings = ["Cause", "Share of the change", ...["More or less of it", "Its own rows", "Traffic"].map(numberHeading)];
  const overlap = new Set(explanation.causes.map(({ field }) => field)).size > 1;
  return card(
    title,
    note,
    table(headings, explanation.causes.map((each) => causeRow(each, first))),
    overlap && h("p.note", {}, "The likeliest is first. Different fields may describe the same rows, so their shares overlap."),
  );
}

function comparedWith({ against, earlier_end }) {
  return against === "reference" ? "on the reference" : `in the window to ${moment(earlier_end)} UTC`;
}

function causeRow(cause, first) {
  const part = cause.share / cause.change;
  const about = [cause.kind, cause.from_labels && "from labels", cause.against !== first.against && `against the value ${comparedWith(cause)}`];
  const bar = h("span.bar", { "aria-hidden": "true" }, h("span", { style: `width: ${100 * Math.min(Math.max(part, 0), 1)}%` }));
  return h(
    "tr",
    { "data-key": JSON.stringify([cause.kind, cause.field, cause.value]) },
    nameCell(`${cause.field}: ${cause.value || "(empty)"}`, h("small", {}, about.filter(Boolean).join(" · "))),
    h("td.share", {}, bar, `${percent(part)} (${signed(cause.share)})`),
    numberCell(signed(cause.mix)),
    numberCell(signed(cause.rate)),
    numberCell(`${percent(cause.traffic_before)} → ${percent(cause.traffic_after)}`),
  );
}

function featuresCard({ detail: { evaluation, explanation } }) {
  const features = Object.entries(evaluation.features ?? {});
  if (!features.length) return null;
  const causes = (name) => explanation?.causes.filter(({ kind, field }) => kind === "feature" && field === name) ?? [];
  const effect = (name) => causes(name).reduce((sum, { share }) => sum + share, 0);
  const shown = (value, write) => numberCell(value == null ? "–" : write(value));
  const rows = features
    .sort(([a, ofA], [b, ofB]) => Math.abs(effect(b)) - Math.abs(effect(a)) || (ofB.drift ?? 0) - (ofA.drift ?? 0))
    .map(([name, { drift, missing, unseen }]) =>
      h(
        "tr",
        { "data-key": name },
        nameCell(name),
        shown(effect(name) || null, signed),
        shown(drift, (value) => value.toFixed(3)),
        [missing, unseen].map((share) => shown(share, percent)),
      ),
    );
  const note = "Causes first, then by drift from the reference, which runs from 0 to 1. An input can drift and do no harm.";
  return card("Inputs", note, table(["Feature", ...["Share of the change", "Drift", "Missing", "Unseen"].map(numberHeading)], rows));
}
