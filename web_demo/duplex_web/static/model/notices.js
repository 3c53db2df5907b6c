// Messages for the user, one for each topic. Each goes when it is dismissed, or stops being true.

import { MOST_WATCHES, isFailing } from "./watching.js";
import { CANNOT_HEAR, NOT_RECOGNIZED, SERVER_FAILED, TOO_MANY_WATCHES, callFailure, refusal, replyFailure, serverNotice } from "./wording.js";

const TOPICS_OF_A_CALL = ["failure", "refusal", "message", "instructions", "link", "microphone", "camera", "recording", "sound"];
const OF_A_CALL = Object.fromEntries(TOPICS_OF_A_CALL.map((topic) => [topic, null]));
// What was asked for is so already: the message came before the drop, or the thing to stop had just ended.
const HARMLESS = ["duplicate_item_id", "item_retrieve_invalid_item_id", "response_cancel_not_active"];

const problem = (text) => ({ kind: "problem", text });
const warning = (text) => ({ kind: "warning", text });

export function followNotices(state, event, before) {
  const changes = {
    ...(Boolean(state.call) !== Boolean(before.call) && { ...OF_A_CALL, call: null }),
    ...(state.server !== before.server && { server: serverNotice(state.server, Boolean(state.call)) }),
    ...(state.watches.length < MOST_WATCHES && { watch: null }),
    ...(!state.drafts.message.trim() && { message: null }),
    ...(state.choices.instructions !== before.choices.instructions && { instructions: null }),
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
      return state.drafts.watch.trim() && before.watches.length >= MOST_WATCHES && { watch: warning(TOO_MANY_WATCHES) };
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
      return { failure: problem(state.call.canHear ? NOT_RECOGNIZED : CANNOT_HEAR) };
    case "response.done": {
      const { status, status_details: details } = event.response;
      if (status === "completed") return { failure: null };
      if (status !== "failed" || [NOT_RECOGNIZED, CANNOT_HEAR].includes(state.notices.failure?.text)) return;
      const { code } = details.error;
      return code === "too_many_watches" ? { watch: warning(TOO_MANY_WATCHES) } : { failure: problem(replyFailure(code)) };
    }
    case "error":
      return ofAnError(state, event.error);
  }
}

function ofAnError(state, error) {
  if (!state.call) return { call: problem(callFailure(error.code)) };
  const id = error.event_id ?? "";
  if (HARMLESS.includes(error.code) || /^(cancel|watch)_/.test(id)) return; // a watch that is refused says so itself
  if (error.code === "too_many_watches") return { watch: warning(TOO_MANY_WATCHES) };
  const topic = id.startsWith("typed_") ? "message" : id === "instructions" ? id : "refusal";
  if (error.type !== "server_error") return { [topic]: problem(refusal(error)) };
  return !isFailing(state) && { failure: problem(SERVER_FAILED) }; // a watch that fails says so itself
}
