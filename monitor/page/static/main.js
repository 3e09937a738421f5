// Loads what the reader's place needs, shows it, and keeps it fresh.

const REFRESH_MS = 5e3;

const known = { overview: null, heardAt: null, fault: null, detail: {}, timeline: {} };
let loads = 0;
let timer;
let list = { link: "#", scrollY: 0 };

const timelineKey = (series, place, detail) => JSON.stringify([series, metricFor(place, detail), place.since]);

// An answer is shown only for the question that it was asked for.
function currentView(place) {
  const found = resolve(place, modelsAsKnown());
  const detail = found.series && known.detail.key === JSON.stringify(found.series) ? known.detail.value : null;
  const isOfView = detail?.evaluation && known.timeline.key === timelineKey(found.series, place, detail);
  return { ...found, place, detail, timeline: isOfView ? known.timeline.value : null, listLink: list.link };
}

// What was well when the monitor last answered is not known to be well now.
function modelsAsKnown() {
  const reasons = [{ text: "The monitor has stopped answering." }];
  const doubted = (each) =>
    ["healthy", "partly_checked"].includes(each.health) ? { ...each, health: "stale", reasons } : each;
  const { models } = known.overview;
  return known.fault ? models.map((each) => ({ ...doubted(each), versions: each.versions.map(doubted) })) : models;
}

function render(isRefresh) {
  const place = readPlace();
  const models = known.overview && modelsAsKnown();
  const view = models ? currentView(place) : {};
  const content = view.model ? modelView(view, models.length > 1) : models && fleetView(models, place);
  const main = h(
    "main",
    { "data-key": JSON.stringify(view.model?.model ?? null), class: known.fault && "unheard" },
    content,
  );
  show(document.getElementById("page"), masthead(), h("div.banners", { role: "alert" }, banners(view)), main);
  const worst = view.version ?? models?.[0];
  document.title = [worst && HEALTH[worst.health][1], view.model?.model, "cbpe-monitor"].filter(Boolean).join(" · ");
  drawPlots(isRefresh);
}

function masthead() {
  const heard = known.heardAt ? `Updated ${known.heardAt.slice(11, 19)} UTC` : "Loading…";
  return h(
    "header.masthead",
    {},
    h("a", { href: "#" }, "cbpe-monitor"),
    h("span", {}, report ? `Replay to ${moment(report.end)} UTC` : heard),
  );
}

function banners({ missing, detail, timeline }) {
  const since = known.heardAt ? ` What you see is from ${moment(known.heardAt)} UTC.` : "";
  const faults = [
    known.fault && `The monitor cannot be reached (${known.fault}).${since} Trying again.`,
    ...(known.overview?.problems ?? []),
  ];
  const error = !known.fault && (detail?.error ?? timeline?.error);
  const warnings = [missing, error && `Part of this page is not up to date: ${error}`];
  const shown = (texts, tone) => texts.filter(Boolean).map((text) => h("p.banner.name", { class: tone }, text));
  return [shown(faults, "bad"), shown(warnings, "warn")];
}

// Each step is shown as it comes. A newer load takes over from an older one.
async function load(isRefresh) {
  const own = ++loads;
  clearTimeout(timer);
  for (const step of [...(isRefresh || !known.overview ? [loadOverview] : []), loadDetail, loadTimeline]) {
    const learned = await step(readPlace());
    if (own !== loads) return;
    Object.assign(known, learned);
    render(isRefresh);
    if (known.fault) break;
  }
  if (!report) timer = setTimeout(() => document.hidden || load(true), REFRESH_MS);
}

async function loadOverview() {
  try {
    return { overview: await source.overview(), heardAt: new Date().toISOString(), fault: null };
  } catch (error) {
    return { fault: error.message };
  }
}

// If a refresh fails, what was shown stays, beside the error.
async function answered(part, key, answer) {
  const before = known[part].key === key ? known[part].value : {};
  return { [part]: { key, value: await answer.catch((error) => ({ ...before, error: error.message })) } };
}

async function loadDetail(place) {
  const { series } = currentView(place);
  return series && answered("detail", JSON.stringify(series), source.detail(series));
}

async function loadTimeline(place) {
  const { series, detail } = currentView(place);
  if (!detail?.evaluation) return null;
  // From here on, the view stays put even if another version or check becomes the worst.
  const metric = metricFor(place, detail);
  if (!report && linkTo(place) === linkTo(readPlace())) setPlace({ ...series, ...place, metric });
  return answered("timeline", timelineKey(series, place, detail), source.timeline(series, metric, place.since));
}

function choose({ type, target }) {
  const control = target.closest("[data-set]");
  if (!control || (type === "click") !== control.matches("button")) return;
  const name = control.dataset.set;
  setPlace({ [name]: control.value || (name === "version" ? "" : null) });
  if (["version", "window", "metric", "since"].includes(name)) load(false);
  else render(false);
}

function navigate({ oldURL }) {
  if (document.querySelector(".fleet")) list = { link: new URL(oldURL).hash || "#", scrollY };
  render(false);
  scrollTo(0, document.querySelector(".fleet") ? list.scrollY : 0);
  document.querySelector("h1")?.focus({ preventScroll: true });
  load(false);
}

function focusSearch(event) {
  const box = document.querySelector("input[type=search]");
  if (event.key !== "/" || !box || event.target.matches("input, select")) return;
  event.preventDefault();
  box.focus();
}

for (const type of ["click", "input"]) addEventListener(type, choose);
for (const handler of [stepThroughPlot, focusSearch]) addEventListener("keydown", handler);
addEventListener("focusout", leavePlot);
addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", () => document.hidden || load(true));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => render(false));
render(false);
load(false);
