// Small helpers for the DOM. Text goes in as text, never as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, textContent = "", properties = {}) {
  return Object.assign(document.createElement(tag), { textContent }, properties);
}

/** Sets only what differs, so that a screen reader hears nothing twice, and a caret stays where it is. */
export function update(target, properties) {
  for (const [name, value] of Object.entries(properties)) if (target[name] !== value) target[name] = value;
}

/** The second click of a double click is ignored: by then the button may do the opposite, or be another's. */
export function onPress(button, act) {
  button.addEventListener("click", ({ detail }) => detail > 1 || act());
  return button;
}

const drawn = new WeakMap();

/**
 * Makes `parent` hold one element for each of `things`, by its `id`, and returns the things that are new.
 * `build(thing)` returns the `box`, and a `draw(thing)` that is called whenever the thing is another object.
 */
export function drawList(parent, things, build) {
  const before = drawn.get(parent) ?? new Map();
  const now = new Map(things.map((thing) => [thing.id, before.get(thing.id) ?? build(thing)]));
  drawn.set(parent, now);
  for (const [id, { box }] of before) if (!now.has(id)) box.remove();
  let place = parent.firstElementChild;
  for (const thing of things) {
    const view = now.get(thing.id);
    if (view.thing !== thing) view.draw?.((view.thing = thing));
    if (view.box === place) place = place.nextElementSibling;
    else parent.insertBefore(view.box, place);
  }
  return things.filter(({ id }) => !before.has(id));
}
