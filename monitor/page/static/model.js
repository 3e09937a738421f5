// One model: its verdict, and then a section for each question that a reader asks next.

// Each takes { model, version, series, detail, timeline, place }, and gives its part of the page or nothing.
const SECTIONS = [
  headlineTiles,
  causesCard,
  timelineCard,
  checksCard,
  windowCharts,
  segmentsCard,
  featuresCard,
  incidentsCard,
  backtestCard,
];
const MOST_REASONS = 4;

function modelView(view, hasOthers) {
  const { model, version, detail } = view;
  const top = h("div.title", {}, h("h1.name", { tabindex: -1 }, model.model), version && seriesChoice(view));
  const back = hasOthers && h("a.back", { href: view.listLink }, "← All models");
  if (!version) return [back, top, absent("It has not been evaluated yet.")];
  const waiting = detail?.error ? `The details cannot be read: ${detail.error}` : "Loading…";
  return [back, top, verdict(view), detail?.evaluation ? SECTIONS.map((section) => section(view)) : absent(waiting)];
}

function seriesChoice({ model: { versions }, version, series }) {
  const options = versions.map((each) => [
    each.version,
    `${versionName(each.version)} · ${HEALTH[each.health][1].toLowerCase()}`,
  ]);
  return h(
    "div.controls",
    {},
    (versions.length > 1 || version.version !== "") && menu("Version", "version", series.version, options),
    toggles(
      "Window",
      "window",
      series.window,
      version.windows.map((each) => [each, each]),
    ),
  );
}

function verdict({ model, version, timeline }) {
  const reasons = version.reasons.slice(0, MOST_REASONS).map((each) => h("li", {}, reasonText(each)));
  const [more, worst] = [version.reasons.length - reasons.length, model.versions[0]];
  const cleared = report && timeline?.incidents.count - timeline?.incidents.shown.filter(({ until }) => !until).length;
  const notes = [
    more > 0 && `And ${more} more. `,
    report && `This is how the replay ended${cleared ? `, after ${counted(cleared, "incident")} that cleared` : ""}. `,
  ].filter(Boolean);
  const why = h(
    "div",
    {},
    h("ul", {}, reasons),
    notes.length > 0 && h("p.note", {}, notes),
    worst.health !== version.health && otherVersion(model, worst),
  );
  return h(
    "section.verdict",
    { class: HEALTH[version.health][0], "data-key": "verdict", "aria-label": "Health" },
    healthBadge(version.health),
    why,
  );
}

function otherVersion({ model }, { version, health }) {
  const link = h("a.name", { href: linkTo({ model, version }) }, `version ${versionName(version)}`);
  return h("p.other", {}, healthBadge(health), " See ", link, ".");
}

function headlineTiles({ detail: { evaluation, realized } }) {
  const tile = (title, value, ...notes) =>
    h(
      "div.card.tile",
      {},
      h("h2", {}, title),
      h("strong", {}, value),
      notes.map((each) => each && h("small", {}, each)),
    );
  const ofMetric = (name) => {
    const [found, known] = [evaluation.estimated[name], realized?.metrics?.[name]];
    const doubt = found
      ? interval(found)
      : evaluation.reason
        ? spelled(evaluation.status)
        : "Not defined for these rows";
    return tile(
      `${metricName(name)}, estimated`,
      found ? number(found.value) : "–",
      doubt,
      known != null && `Last realized ${number(known)}`,
    );
  };
  const labelled = "labelled_share" in evaluation && `${percent(evaluation.labelled_share)} labelled`;
  const calibrator = evaluation.calibrator && `Calibrator ${evaluation.calibrator}`;
  return h(
    "div.tiles",
    {},
    HEADLINE.map(ofMetric),
    tile(`Predictions in ${evaluation.window}`, count(evaluation.predictions), labelled, calibrator),
    Object.entries(evaluation.absent ?? {}).map(([name, why]) => tile(metricName(name), "–", sentence(why))),
  );
}
