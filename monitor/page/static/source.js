// Where the answers come from: the monitor's API, or a report's own data.

const PATIENCE_MS = 20e3;
const LONG_PAST_EVERY_MS = 60e3;
const report = JSON.parse(document.getElementById("report")?.textContent ?? "null");

async function ask(path, query) {
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, {
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.ok) return response.json();
  const said = await response.json().catch(() => ({}));
  throw new Error(said.error ?? `HTTP ${response.status}`);
}

function liveSource() {
  let kept = {};
  return {
    overview: () => ask("overview"),
    detail: (series) => ask("model", series),
    // A long past costs the monitor most and changes least.
    async timeline(series, metric, since) {
      const query = { ...series, metric, ...(since && { since }) };
      const key = JSON.stringify(query);
      const isFresh = kept.key === key && kept.found.evaluations > 500 && Date.now() - kept.atMs < LONG_PAST_EVERY_MS;
      if (!isFresh) kept = { key, found: await ask("timeline", query), atMs: Date.now() };
      return kept.found;
    },
  };
}

function reportSource() {
  const view = (series) =>
    report.views.find((each) => each.version === series.version && each.window === series.window);
  return {
    overview: async () => report.overview,
    detail: async (series) => view(series).detail,
    timeline: async (series) => view(series).timeline,
  };
}

const source = report ? reportSource() : liveSource();
