// How states, names, numbers and times are written.

// From worst to best: [tone, words].
const HEALTH = {
  critical: ["bad", "Critical"],
  warning: ["warn", "Warning"],
  cannot_estimate: ["blind", "Cannot estimate"],
  pending: ["warn", "Pending"],
  stale: ["unknown", "Out of date"],
  no_data: ["unknown", "No data"],
  partly_checked: ["partial", "Partly checked"],
  healthy: ["good", "Healthy"],
  retired: ["unknown", "Retired"],
};
const METRIC_NAMES = { roc_auc: "ROC AUC", f1: "F1", mcc: "MCC" };
const HEADLINE = ["accuracy", "roc_auc", "f1"];

const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sentence = (text) => capitalised(text) + (/[.!?]$/.test(text) ? "" : ".");
const spelled = (name) => capitalised(name.replaceAll("_", " "));
const metricName = (name) => (Object.hasOwn(METRIC_NAMES, name) ? METRIC_NAMES[name] : spelled(name));
const versionName = (version) => version || "(unnamed)";
const count = (value) => Math.round(value).toLocaleString("en");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.095 ? 1 : 0)}%`;
const healthBadge = (health) => badge(...HEALTH[health]);
const isoTime = (ms) => new Date(ms).toISOString();
const moment = (iso) => iso.slice(0, 19).replace("T", " ").replace(/:00$/, "");

// With enough digits to tell a value from 0 and from 1.
function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1000) return count(value);
  if (size >= 10) return value.toFixed(1);
  if (size > 0 && size < 0.0001) return value.toExponential(2);
  const nearest = size < 1 && size > 0 ? Math.min(size, 1 - size) : 1;
  return value.toFixed(Math.min(12, Math.max(3, 1 - Math.floor(Math.log10(nearest)))));
}

function interval({ lower, upper }) {
  return `${number(lower)} – ${number(upper)}`;
}

function lasting(ms) {
  const [unit, size] = [
    ["d", 86400e3],
    ["h", 3600e3],
    ["min", 60e3],
  ].find(([, each]) => ms >= 2 * each) ?? ["s", 1e3];
  return `${Math.round(ms / size)} ${unit}`;
}

function whyWithheld(evaluation) {
  return `No estimate: ${evaluation.reason ?? spelled(evaluation.status)}`;
}
