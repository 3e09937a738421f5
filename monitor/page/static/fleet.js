// The list of models, worst first.

function fleetView(models, place) {
  const wanted = (place.find ?? "").toLowerCase();
  const shown = models.filter(
    ({ model, health }) => model.toLowerCase().includes(wanted) && (!place.health || health === place.health),
  );
  const headings = ["Health", "Model", "Why", ...HEADLINE.map((name) => h("th.number", {}, metricName(name)))];
  const list = shown.length ? table(headings, shown.map(fleetRow)) : absent("No model matches.");
  return [
    h("h1", { tabindex: -1 }, fleetHeadline(models)),
    models.length > 0 && [
      h("div.controls", {}, healthFilters(models, place.health), search("Filter by name", "find", place.find)),
      h("section.card.fleet", { "aria-label": "Models" }, list),
    ],
  ];
}

function fleetHeadline(models) {
  const among = (...healths) => models.filter(({ health }) => healths.includes(health)).length;
  const [firing, healthy, all] = [among("critical", "warning"), among("healthy"), counted(models.length, "model")];
  if (!models.length) return "No model has been evaluated yet";
  if (firing) return `${firing} of ${all} ${firing === 1 ? "has" : "have"} a check firing`;
  return healthy === models.length ? `All ${all} are healthy` : `${healthy} of ${all} known to be healthy`;
}

function healthFilters(models, chosen) {
  const groups = Map.groupBy(models, ({ health }) => health);
  const healths = Object.keys(HEALTH).filter((health) => groups.has(health) || health === chosen);
  const filter = (health) => {
    const text = `${groups.get(health)?.length ?? 0} ${HEALTH[health][1].toLowerCase()}`;
    return toggle("health", health === chosen ? "" : health, health === chosen, badge(HEALTH[health][0], text));
  };
  return h("div.filters", { role: "group", "aria-label": "Filter by health" }, healths.map(filter));
}

function fleetRow({ model, health, versions: [worst] }) {
  const [first, ...others] = worst?.reasons ?? [{ text: "It has not been evaluated yet." }];
  const about = worst && [worst.version && `version ${worst.version}`, worst.window].filter(Boolean).join(" · ");
  return h(
    "tr",
    { "data-key": model },
    h("td", {}, healthBadge(health)),
    h("th", { scope: "row" }, h("a.name", { href: linkTo({ model }) }, model), h("small.name", {}, about)),
    h("td.why", {}, reasonText(first), others.length > 0 && h("small", {}, `and ${others.length} more`)),
    HEADLINE.map((name) => estimateCell(worst?.estimated[name])),
  );
}

function reasonText({ check, text }) {
  return [sentence(text), check && [" ", h("code", {}, check)]];
}

function estimateCell(found) {
  return h(
    "td.number",
    {},
    found?.value == null ? "–" : [number(found.value), found.lower != null && h("small", {}, interval(found))],
  );
}
