// The reader's place is all in the address, after the #, so that any view can be linked to.

function readPlace() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function linkTo(place) {
  return `#${new URLSearchParams(Object.entries(place).filter(([, value]) => value != null))}`;
}

// A choice within a view is not worth a step of the Back button.
function setPlace(changes) {
  history.replaceState(null, "", linkTo({ ...readPlace(), ...changes }));
}

// What the place means among the models that exist now. With no model it is the list, unless there is only one.
function resolve(place, models) {
  const name = place.model ?? (models.length === 1 ? models[0].model : null);
  const model = models.find((each) => each.model === name);
  if (!model) return { missing: name == null ? null : `There is no model “${name}”.` };
  const version = model.versions.find((each) => each.version === place.version) ?? model.versions[0];
  if (!version) return { model };
  const isGone = place.version != null && place.version !== version.version;
  const missing = isGone ? `Version “${place.version}” is not in any window, so another is shown.` : null;
  const window = version.windows.includes(place.window) ? place.window : version.window;
  return { model, version, missing, series: { model: name, version: version.version, window } };
}
