// Failures, in words for the person in the call. The server's own words are for its owner, and may name a model's address.

import { MOST_WATCHES } from "./watching.js";

const LOG = "If it keeps happening, the server's log has the cause.";
const NO_PICTURES = "This model cannot see pictures, or not as many as it was sent.";
const REPLY_FAILURES = {
  context_length_exceeded: "The conversation has grown too long for the model. Hang up, and start a new call.",
  empty_answer: "The agent found nothing to say. Try asking in other words.",
  engine_dead: "The agent's model is restarting. Ask again in a minute.",
  http_429: "The agent's model is too busy to answer. Ask again in a moment.",
  media_limit_exceeded: NO_PICTURES,
};
const RECORDED_FAILURES = {
  bridge_error: "A tool failed.",
  context_length_exceeded: "The conversation had grown too long for the model.",
  empty_answer: "The agent found nothing to say.",
  engine_dead: "The agent's model was restarting.",
  http_429: "A model was too busy to answer.",
  media_limit_exceeded: NO_PICTURES,
  model_error: "A model failed.",
  no_recognizer: "The agent could not hear, as it had no recognizer.",
  too_many_watches: "There was one standing instruction too many.",
};
const REFUSALS = {
  agent_is_private: "This agent keeps its own instructions, so yours were not taken.",
  call_ending: "The agent is ending the call, and takes nothing more.",
  event_too_large: "Something that the server sent, such as a clip, was too large for this connection.",
  rate_limit_exceeded: "The server is getting more than it can take, and dropped some of it. Wait a moment, and try again.",
};
const CALL_FAILURES = {
  lost: "The connection to the server was lost, so the call has ended.",
  no_key: "This server needs a key. Press Start to give one.",
  origin_not_allowed: "This server takes no calls from this address. Ask its owner for the right link.",
  proxy_needs_key: "This server takes no calls through a proxy until it has a key. Tell its owner.",
  quota_exceeded: "This key or link is at its limit of calls. End the other call, and press Start.",
  rate_limit_exceeded: "There were too many tries from your address. Wait a minute, and press Start.",
  server_stopping: "The server has ended the call.",
  session_expired: "The call has ended, because nothing was said for a long time. Press Start to call again.",
  too_many_calls: "The server is at its limit of calls. Wait a moment, and press Start.",
};
const SERVER_TROUBLES = {
  loading: "The models are still loading. The first run downloads them, which can take a few minutes.",
  unavailable: "The server is restarting its model, which can take a few minutes.",
  draining: "The server is restarting or shutting down. This page will say when it is back.",
  absent: "The server cannot be reached. Check your network, and that the server is running. This page will say when it is back.",
  failed: "The server's models did not start. Its log has the cause.",
};

export const NOT_RECOGNIZED = `What you said could not be recognized. Say it again, or type it. ${LOG}`;
export const SERVER_FAILED = `Something failed on the server, and the call goes on. ${LOG}`;
export const CANNOT_HEAR = "This agent cannot hear. Type your message instead.";
export const TOO_MANY_WATCHES = `The agent follows at most ${MOST_WATCHES} instructions. Cancel one first.`;
// Cancelling ends the wait, but cannot stop a thread or another server.
export const TASK_STATES = {
  running: { label: "Running…" },
  cancelling: { label: "Cancelling…" },
  done: { label: "Done" },
  failed: { label: "Failed", outcome: `It did not finish. Ask again. ${LOG}` },
  cancelled: { label: "Stopped waiting", outcome: "It may still finish." },
  unknown: { label: "No result", outcome: "The call ended before its result came." },
};

export function lookFailure({ refusesPictures }, areOthersOn) {
  if (refusesPictures) return `${NO_PICTURES} Nothing will be noticed.`;
  if (areOthersOn) return "The model gives no usable answer for this one, so it will not be noticed. If that lasts, try other words.";
  return "The model gives no usable answer, so nothing will be noticed until it does. The server's log has the cause.";
}

export function recordedFailure(code) {
  return `${RECORDED_FAILURES[code] ?? "Something failed on the server."} The server's log has the cause (${code}).`;
}

export function replyFailure(code) {
  return REPLY_FAILURES[code] ?? `The agent could not answer, because one of its models failed. Ask again. ${LOG}`;
}

export function watchRefusal({ code, message }) {
  return code === "too_many_watches" ? TOO_MANY_WATCHES : (REFUSALS[code] ?? `That cannot be watched for: ${message}.`);
}

export function refusal({ code, event_id: id }) {
  if (code in REFUSALS) return REFUSALS[code];
  if (!id) return SERVER_FAILED;
  if (id.startsWith("typed_")) return "The server did not take your message. It is back in the box.";
  return "The server refused something that this page sent. If the call misbehaves, reload the page.";
}

export function callFailure(code) {
  return CALL_FAILURES[code] ?? "The call could not connect. Check your network, and press Start.";
}

export function serverNotice({ status, wasAway, hasRestarted }, isCalling) {
  if (status === "loading" && hasRestarted) return { kind: "warning", text: "The server has restarted, and is loading its models." };
  if (status in SERVER_TROUBLES) return { kind: ["absent", "failed"].includes(status) ? "problem" : "warning", text: SERVER_TROUBLES[status] };
  if (status !== "ok" || isCalling || !(wasAway || hasRestarted)) return null;
  return { kind: "news", text: `The server ${hasRestarted ? "has restarted, and " : ""}is back. Press Start to call.` };
}
