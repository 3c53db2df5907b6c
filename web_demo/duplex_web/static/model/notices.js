// Messages for the user, one for each topic. Each goes when it is dismissed, or stops being true.

import { MOST_WATCHES } from "./watching.js";
import { NOT_RECOGNIZED, SERVER_FAILED, callFailure, refusal, replyFailure, serverNotice } from "./wording.js";

const OF_A_CALL = { failure: null, refusal: null, link: null, microphone: null, camera: null, recording: null, sound: null };
// What was asked for is so already: the message came before the drop, or the thing to stop had just ended.
const HARMLESS = ["duplicate_item_id", "item_retrieve_invalid_item_id", "response_cancel_not_active"];
const TOO_MANY = `The agent follows at most ${MOST_WATCHES} instructions. Cancel one first.`;

const problem = (text) => ({ kind: "problem", text });
const warning = (text) => ({ kind: "warning", text });

export function followNotices(state, event, before) {
  const changes = {
    ...(Boolean(state.call) !== Boolean(before.call) && { ...OF_A_CALL, call: null }),
    ...(state.server !== before.server && { server: serverNotice(state.server, Boolean(state.call)) }),
    ...(state.watches.length < MOST_WATCHES && { watch: null }),
    ...ofThePage(state, event, before),
    ...(before.call && ofTheCall(state, event, before)),
  };
  if (Object.entries(changes).every(([topic, notice]) => !notice && !state.notices[topic])) return;
  return { ...state, notices: Object.fromEntries(Object.entries({ ...state.notices, ...changes }).filter(([, notice]) => notice)) };
}

function ofThePage(state, event, before) {
  switch (event.type) {
    case "user.dismissed":
      return { [event.topic]: null };
    case "user.chose":
      return event.name === "source" ? { video: null, camera: null } : { speaker: null };
    case "user.watched":
      return before.watches.length >= MOST_WATCHES && { watch: warning(TOO_MANY) };
    case "device.video":
      return event.video && { video: null, camera: null };
    case "device.video.failed":
      return { [state.choices.source === "camera" ? "camera" : "video"]: warning(`${event.text} The agent has no picture.`) };
    case "device.speaker.failed":
      return { speaker: problem("That speaker cannot be used, so the system's default plays. Choose another under Devices.") };
    case "device.insecure":
      return { microphone: problem(event.text) };
  }
}

function ofTheCall(state, event, before) {
  switch (event.type) {
    case "call.failed":
      return event.code !== "server_stopping" && { call: problem(callFailure(event.code)) };
    case "duplex.call.ended":
      return { call: { kind: "news", text: "The agent has ended the call." } };
    case "call.progressed": {
      const isFallback = event.link === "WebSocket" && before.call.link !== event.link;
      return isFallback && { link: warning("WebRTC could not connect, so this call uses a WebSocket, and may lag more.") };
    }
    case "device.microphone":
      return event.isOpen && { microphone: null };
    case "device.microphone.failed":
      return { microphone: problem(event.text) };
    case "device.sound":
      return { sound: event.isHeld && warning("The browser is holding back the agent's voice. Tap anywhere to hear it.") };
    case "duplex.recording.updated":
      return { recording: !event.recording && warning("The recording has stopped. The call goes on.") };
    case "duplex.watch.updated":
      return isFailing(state) && state.notices.failure?.text === SERVER_FAILED && { failure: null };
    case "conversation.item.input_audio_transcription.failed":
      return { failure: problem(NOT_RECOGNIZED) };
    case "response.done": {
      const { status, status_details: details } = event.response;
      if (status === "completed") return { failure: null };
      return status === "failed" && state.notices.failure?.text !== NOT_RECOGNIZED && { failure: problem(replyFailure(details.error.code)) };
    }
    case "error":
      return ofAnError(state, event.error);
  }
}

function ofAnError(state, error) {
  if (!state.call) return { call: problem(callFailure(error.code)) };
  if (HARMLESS.includes(error.code) || error.event_id?.startsWith("cancel_")) return;
  if (error.type !== "server_error") return { refusal: problem(refusal(error)) };
  return !isFailing(state) && { failure: problem(SERVER_FAILED) }; // a watch that fails says so itself
}

function isFailing({ watches }) {
  return watches.some(({ state }) => state === "failing");
}
