// Changes to lists of things with an `id`, and to the boxes that the user types in.

export function changed(list, id, change) {
  return list.map((each) => (each.id === id ? { ...each, ...change(each) } : each));
}

export function without(list, id) {
  return list.filter((each) => each.id !== id);
}

/** Returns `texts` to the box that they were typed in, ahead of what it holds now. */
export function handedBack(drafts, box, texts) {
  return texts.length ? { ...drafts, [box]: [...texts, drafts[box]].join(" ").trim() } : drafts;
}
