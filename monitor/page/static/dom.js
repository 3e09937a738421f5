// Views are built afresh from the data, and then patched into the page, so focus, scrolling and selection survive.
// A string only ever becomes a text node or an attribute's value, so no name can become markup.

function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  const all = { ...attributes, class: [...classes, attributes?.class].filter(Boolean).join(" ") || null };
  for (const [key, value] of Object.entries(all)) {
    if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

function show(container, ...children) {
  const focused = document.activeElement;
  patchChildren(container, h("div", {}, children));
  if (focused.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

// A node with `data-key` is matched by it, wherever it has moved to. Others are matched in order, by tag.
function patchChildren(old, fresh) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.key}`;
  const spare = Map.groupBy(old.childNodes, kind);
  const wanted = [...fresh.childNodes].map((node) => patched(spare.get(kind(node))?.shift(), node));
  for (const node of [...spare.values()].flat()) discard(node);
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

function patched(old, fresh) {
  if (!old) return fresh;
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
  } else if (!("plot" in old.dataset)) {
    const value = fresh.value;
    patchAttributes(old, fresh);
    patchChildren(old, fresh);
    if (old.matches("input, select") && old.value !== value) old.value = value;
  }
  return old;
}

function patchAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
}

function discard(node) {
  node.querySelectorAll?.(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  node.remove();
}

function card(title, note, ...content) {
  const heading = h("header", {}, h("h2", {}, title), note && h("p.note", {}, note));
  return h("section.card", { "data-key": title, "aria-label": title }, heading, content);
}

function absent(why) {
  return h("p.absent", {}, why);
}

function badge(tone, text) {
  return h("span.badge", { class: tone }, text);
}

function table(headings, rows) {
  const cells = headings.map((each) => (each instanceof Node ? each : h("th", { scope: "col" }, each)));
  const whole = h("table", {}, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows));
  return h("div.scroller", {}, whole);
}

// Controls name the part of the reader's place that they set. `options` are [value, text].
function menu(label, name, chosen, options) {
  const items = options.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  const select = h("select", { "data-set": name, "aria-label": label }, items);
  return h("label.control", { "data-key": name }, h("span", {}, label), select);
}

function toggle(name, value, isOn, ...content) {
  return h("button", { type: "button", "data-set": name, value, "aria-pressed": String(isOn) }, content);
}

function toggles(label, name, chosen, options) {
  const buttons = options.map(([value, text]) => toggle(name, value, value === chosen, text));
  return h("div.control", { role: "group", "aria-label": label }, h("span", {}, label), h("div.toggles", {}, buttons));
}

function search(label, name, value) {
  return h("input", { type: "search", "data-set": name, value, placeholder: label, "aria-label": label });
}
