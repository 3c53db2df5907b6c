// The user's choices, the devices, and the call. Whatever lasts for one call is in `state.call`, and goes with it.

import { isFailing } from "./watching.js";

export function followCall(state, event) {
  const { call, choices, drafts } = state;
  const choose = (change) => ({ ...state, choices: { ...choices, ...change } });
  switch (event.type) {
    case "user.started":
      return call ? state : begin(state, true);
    case "user.sent":
      return call || !drafts.message.trim() ? state : begin(state, false);
    case "user.typed":
      return { ...state, drafts: { ...drafts, [event.box]: event.text } };
    case "user.instructed":
      return choose({ instructions: drafts.instructions.trim() });
    case "user.chose":
      return withCall(choose({ [event.name]: event.value }), event.value === "camera" ? { usesCamera: true } : {});
    case "user.muted":
      return call ? withCall(state, { muted: true }) : choose({ muted: true });
    case "user.unmuted":
      return withCall(choose({ muted: false }), { muted: false, usesMicrophone: true });
    case "device.listed":
      return { ...state, devices: event.devices };
    case "device.video":
      return { ...state, video: event.video };
    case "device.video.failed":
      return withCall({ ...state, video: null }, choices.source === "camera" ? { usesCamera: false } : {});
    case "device.speaker.failed":
      return choose({ audiooutput: "" });
    case "call.voices":
      return { ...state, voices: event.voices };
  }
  if (call) return ends(call, event) ? { ...state, call: null } : withCall(state, changeOf(state, event));
}

/** A call that is begun by typing opens no device until the user asks for one. */
function begin(state, withDevices) {
  const call = {
    phase: "checking", // then "devices", "connecting", and "connected" or "reconnecting"
    link: null,
    isPoor: false,
    needsMicrophone: withDevices,
    usesMicrophone: withDevices,
    usesCamera: withDevices,
    hasMicrophone: false,
    muted: !withDevices || state.choices.muted,
    session: null,
    usualInstructions: null,
    refusesInstructions: false,
    canSee: true,
    canHear: true,
    refusesPictures: false, // kept for the call, as the server does not give the cause of each failed look
    isRecorded: false,
    userSpeaks: false,
    isVoiced: false,
    thinks: false,
    replies: false,
    plays: false,
  };
  return { ...state, call, calls: state.calls + 1, stages: null };
}

function ends(call, { type, error }) {
  if (type === "device.microphone.failed") return call.needsMicrophone && call.phase === "devices";
  if (type === "error") return ["server_stopping", "session_expired"].includes(error.code);
  return ["user.hung_up", "call.failed", "duplex.call.ended"].includes(type);
}

function changeOf(state, event) {
  const { call } = state;
  const { session } = event;
  switch (event.type) {
    case "call.progressed":
      return { phase: event.phase, link: event.link ?? call.link, isPoor: false };
    case "call.quality":
      return { isPoor: event.isPoor };
    case "call.playing":
      return { plays: event.plays };
    case "device.voiced":
      return { isVoiced: event.isVoiced };
    case "device.microphone":
      return { hasMicrophone: event.isOpen };
    case "device.microphone.failed":
      return { hasMicrophone: false, usesMicrophone: false, muted: true };
    case "session.created": {
      const usualInstructions = call.usualInstructions ?? session.instructions ?? "";
      const senses = { canSee: event.can_see, canHear: event.can_hear, ...(!event.can_hear && { usesMicrophone: false, muted: true }) };
      return { session, usualInstructions, ...senses, isRecorded: Boolean(session.recording) };
    }
    case "session.updated":
      return { session };
    case "duplex.recording.updated":
      return { isRecorded: event.recording };
    case "input_audio_buffer.speech_started":
    case "input_audio_buffer.speech_stopped":
      return { userSpeaks: event.type.endsWith("started") };
    case "duplex.thinking.updated":
      return { thinks: event.thinking };
    case "response.output_item.added":
    case "response.done":
      return { replies: event.type !== "response.done" };
    case "error":
      if (event.error.code === "media_limit_exceeded" && isFailing(state)) return { refusesPictures: true };
      return event.error.code === "agent_is_private" ? { refusesInstructions: true } : {};
    default:
      return {};
  }
}

function withCall(state, change) {
  const isNews = state.call && Object.entries(change).some(([name, value]) => state.call[name] !== value);
  return isNews ? { ...state, call: { ...state.call, ...change } } : state;
}
