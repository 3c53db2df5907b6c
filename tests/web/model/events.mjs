// Events for the state model, and a way to play them that fails if the model changes a state in place.

import { INITIAL, next } from "../../../web_demo/duplex_web/static/model/state.js";

export * from "../../../web_demo/duplex_web/static/model/requests.js";
export * from "../../../web_demo/duplex_web/static/model/shown.js";

export const event = (type, fields) => ({ type, at: 0, ...fields });
export const typed = (box, text) => event("user.typed", { box, text });
export const send = (text) => [typed("message", text), event("user.sent")];
export const watch = (text) => [typed("watch", text), event("user.watched")];
export const health = (status, run = "first") => event("health.checked", { status, run: status === "absent" ? undefined : run });
export const error = (code, id, type = "invalid_request_error") => event("error", { error: { type, code, event_id: id, message: "why" } });
export const item = (id, role, text) => ({ id, role, content: text ? [{ text }] : [] });
export const added = (...parts) => event("conversation.item.added", { item: item(...parts) });
export const done = (status, output, details) => event("response.done", { response: { status, output, status_details: details } });
export const watching = (...watches) => event("duplex.watch.updated", { watches: watches.map(([name, instruction, state = "on"]) => ({ name, instruction, state })) });
export const reply = (id, delta) => [event("response.output_item.added"), added(id, "assistant"), event("response.output_audio_transcript.delta", { item_id: id, delta })];

export const SESSION = { instructions: null, output_modalities: ["audio"], audio: { output: { voice: "" } } };
export const CONNECT = [
  health("ok"),
  event("session.created", { session: SESSION, can_see: true, can_hear: true }),
  event("call.progressed", { phase: "connected", link: "WebRTC" }),
];
export const START = [event("user.started"), event("device.microphone", { isOpen: true }), CONNECT];
export const HANG_UP = event("user.hung_up");

export function play(...events) {
  return playOn(INITIAL, events);
}

export function playOn(state, ...events) {
  return events.flat(Infinity).reduce((before, each) => next(frozen(before), each), state);
}

function frozen(value) {
  if (value && typeof value === "object" && !Object.isFrozen(value)) Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}
