// Messages at the top of the page. Each topic shows one at a time.

import { element } from "./element.js";

const board = document.getElementById("notices");
const shown = new Map();

/** An error whose message is written for the user. */
export class Problem extends Error {}

export function notify(topic, text, kind = "problem") {
  if (shown.get(topic)?.textContent === text) return;
  dismiss(topic);
  const notice = element("p", text, { className: kind });
  const close = element("button", "", { ariaLabel: "Dismiss", onclick: () => notice.remove() });
  notice.append(close);
  shown.set(topic, board.appendChild(notice));
}

export function dismiss(...topics) {
  for (const topic of topics) {
    shown.get(topic)?.remove();
    shown.delete(topic);
  }
}
