// The entries as captions, each a button that seeks. All text goes in as text nodes.

import { element } from "../view/element.js";
import { clock } from "./entries.js";

const log = document.getElementById("entries");

/** `urlOf(file)` resolves to a picture's URL. Returns a function that marks the captions of a moment. */
export function showCaptions(entries, seek, urlOf) {
  const boxes = entries.map((entry) => {
    const box = element("button", "", { type: "button", className: `caption ${entry.kind}`, onclick: () => seek(entry.start) });
    const words = element("p", entry.text, { dir: "auto" });
    if (entry.unheard) words.append(" ", element("span", "Not heard: ", { className: "unseen" }), element("del", entry.unheard.trim()));
    box.append(element("b", entry.label), element("small", ["", clock(entry.start), ...entry.notes.filter(Boolean)].join(" · ")), words);
    if (entry.result) box.append(element("p", entry.result, { className: "result", dir: "auto" }));
    for (const file of entry.files ?? []) {
      const picture = box.appendChild(element("img", "", { alt: entry.kind === "alert" ? "The frame of this alert" : "A picture that was sent" }));
      urlOf(file).then((url) => (picture.src = url), () => (picture.alt += " could not be loaded"));
    }
    return box;
  });
  log.replaceChildren(...boxes);
  return (time) => {
    const newest = entries.findLastIndex(({ start }) => start <= time + 0.01);
    if (boxes[newest]?.ariaCurrent === "true") return;
    boxes.forEach((box, index) => (box.ariaCurrent = String(index === newest)));
    const box = boxes[newest];
    const top = box ? box.offsetTop - log.scrollTop : 0;
    if (top < 0 || top + box?.offsetHeight > log.clientHeight) log.scrollTop += top;
  };
}
