// Messages for the user. They are part of the page, and cover nothing.

import { byId, drawList, element, onPress } from "./element.js";

const board = byId("notices");

/** `notices` has a `kind` and a `text` for each topic. */
export function drawNotices(notices, dismiss) {
  const listed = Object.entries(notices).map(([topic, notice]) => ({ ...notice, topic, id: `${topic} ${notice.text}` }));
  const added = drawList(board, listed, ({ topic, kind, text }) => {
    const box = element("p", "", { className: kind });
    box.append(element("span", text), onPress(element("button", "", { type: "button", ariaLabel: "Dismiss" }), () => dismiss(topic)));
    return { box };
  });
  if (added.some(({ kind }) => kind === "problem")) board.scrollIntoView({ block: "nearest" });
}
