// Messages at the top of the page. Each topic shows one at a time.

const board = document.getElementById("notices");
const shown = new Map();

/** An error whose message is written for the user. */
export class Problem extends Error {}

export function notify(topic, text, kind = "problem") {
  if (shown.get(topic)?.textContent === text) return;
  dismiss(topic);
  const notice = Object.assign(document.createElement("p"), { textContent: text, className: kind });
  const close = Object.assign(document.createElement("button"), { ariaLabel: "Dismiss", onclick: () => notice.remove() });
  notice.append(close);
  shown.set(topic, board.appendChild(notice));
}

export function dismiss(...topics) {
  for (const topic of topics) {
    shown.get(topic)?.remove();
    shown.delete(topic);
  }
}
