// The transcript.

import { captionsOf, hintOf } from "../model/shown.js";
import { byId, drawList, element, update } from "./element.js";
import { frameButton } from "./viewer.js";

const NEAR_THE_END = 60;
const SPEAKERS = { user: "You", assistant: "Agent" };
const BUILDERS = { user: buildCaption, assistant: buildCaption, break: buildBreak, recalled: buildRecalled };
const ENDINGS = {
  turn_detected: "interrupted",
  client_cancelled: "stopped",
  call_ended: "cut off",
  failed: "failed",
  max_output_tokens: "reached its length limit",
};

const log = byId("transcript");
let isFollowing = true;

log.addEventListener("scroll", () => (isFollowing = isAtTheEnd()));
new ResizeObserver(follow).observe(log);

export function drawCaptions(state) {
  update(byId("hint"), { textContent: hintOf(state) });
  isFollowing = isAtTheEnd();
  const added = drawList(log, captionsOf(state), (caption) => BUILDERS[caption.role](caption));
  const hasSent = added.some(({ isWaiting }) => isWaiting);
  isFollowing ||= hasSent || added.some(({ role }) => role === "break");
  follow();
  if (hasSent) log.lastChild.scrollIntoView({ block: "nearest" });
}

function isAtTheEnd() {
  return log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_THE_END;
}

function follow() {
  if (isFollowing) log.scrollTop = log.scrollHeight;
}

function buildCaption({ role }) {
  const box = element("div", "", { className: `caption ${role}` });
  const [note, words] = [element("small"), element("p", "", { dir: "auto" })];
  box.append(element("b", SPEAKERS[role]), note, words);
  const draw = (caption) => {
    const { text, unheard, isOpen, isWaiting } = caption;
    box.ariaBusy = String(Boolean(isOpen || isWaiting)); // while it is busy, a screen reader waits for the whole of it
    box.classList.toggle("waiting", Boolean(isWaiting));
    update(note, { textContent: notesOf(caption).map((each) => ` · ${each}`).join("") });
    words.textContent = text;
    if (!unheard) return;
    words.append(unheard.match(/^\s*/)[0], element("span", " Not heard: ", { className: "unseen" }), element("del", unheard.trim()));
  };
  return { box, draw };
}

function notesOf({ isWaiting, delay, ending, wasPoor, mayBeUnheard, wasDropped, role }) {
  return [
    isWaiting && "waiting to be sent",
    delay !== undefined && `after ${(delay / 1000).toFixed(2)} s`,
    wasDropped && ending === "client_cancelled" ? "cut off" : ENDINGS[ending],
    wasPoor && role === "assistant" && "poor connection",
    mayBeUnheard && role === "assistant" && "some of it may not have been heard",
  ].filter(Boolean);
}

function buildBreak() {
  return { box: element("p", "New call: the agent does not remember what is above", { className: "break" }) };
}

function buildRecalled({ text, image }) {
  const box = element("div", "", { className: "caption recalled" });
  box.append(element("b", "Seen earlier"), frameButton(image, text));
  return { box };
}
