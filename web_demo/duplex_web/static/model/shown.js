// What follows from the state: the words on the page, and the devices that should be open.

import { isFailing } from "./watching.js";
import { lookFailure, watchRefusal } from "./wording.js";

export const isConnected = ({ call }) => call?.phase === "connected" && call.session !== null;
export const isMuted = ({ call, choices }) => (call ?? choices).muted;
export const canStop = (state) => isConnected(state) && (state.call.thinks || state.call.replies || state.call.plays);

/** Who has the floor. */
export function floorOf(state) {
  const { call } = state;
  if (!call) return "off";
  if (call.phase === "devices") return "devices";
  if (!isConnected(state)) return call.phase === "reconnecting" ? "reconnecting" : "connecting";
  if (call.isPoor) return "poor";
  if (call.userSpeaks && !call.muted && call.canHear) return "user";
  if (call.thinks) return "thinking";
  if (call.replies && call.session.output_modalities.includes("text")) return "writing";
  if (call.replies || call.plays) return call.isVoiced && !call.muted ? "both" : "agent";
  if (!call.canHear) return "typing";
  if (call.muted) return call.usesMicrophone ? "muted" : "deaf";
  return call.hasMicrophone ? "listening" : "devices";
}

export function connectionOf(state) {
  const { call } = state;
  if (isConnected(state)) return call.isPoor ? "Poor connection" : `Connected by ${call.link}`;
  return !call ? "Not connected" : call.phase === "reconnecting" ? "Reconnecting" : "Connecting";
}

/** A call that does not use the camera shows as having no video, and leaves the user's choice for the next one. */
export function sourceOf({ call, choices }) {
  if (call && !call.canSee) return "off";
  return choices.source === "camera" && call && !call.usesCamera ? "off" : choices.source;
}

/** "" is the system's default, which stands in for a chosen device while that is unplugged. */
export function deviceOf({ choices, devices }, kind) {
  return devices.some((device) => device.kind === kind && device.id === choices[kind]) ? choices[kind] : "";
}

/** The id of the device that should be open, or null. None opens before the server has let the caller in. */
export function wantedDevice(state, kind) {
  const { call } = state;
  const isUsed = kind === "audioinput" ? call?.usesMicrophone : sourceOf(state) === "camera";
  return call && call.phase !== "checking" && isUsed ? deviceOf(state, kind) : null;
}

export function voiceOf({ call, choices, voices }) {
  const wishes = [choices.voice, call?.session?.audio.output.voice];
  return wishes.find((wish) => voices.some(({ name }) => name === wish)) ?? voices[0]?.name ?? "";
}

export function instructionsStatusOf({ call, choices, drafts }) {
  if (drafts.instructions.trim() !== choices.instructions) return "Applies when you leave this box";
  if (!choices.instructions) return "";
  if (!call?.session) return "Begins with the call";
  if (call.refusesInstructions) return "Not taken: this agent keeps its own instructions";
  return call.session.instructions === choices.instructions ? "In force" : "Sending…";
}

export function watchStatusOf(state, watch) {
  if (!state.call?.session) return "Begins with the call";
  if (watch.error) return "Not taken";
  if (watch.isCancelled) return "Cancelling…";
  if (!isConnected(state) || state.call.isPoor) return "Waiting for the connection";
  return { on: "On", waiting_for_video: "Waiting for video", failing: "Watching is failing" }[watch.state] ?? "Sending…";
}

export function watchTroubleOf(state, watch) {
  if (watch.error) return watchRefusal(watch.error);
  return watchStatusOf(state, watch) === "Watching is failing" ? lookFailure(state.call, state.watches.some((each) => each.state === "on")) : "";
}

/** A reply shows once it has words: an apology or a holding phrase may never have any. */
export function captionsOf({ captions, unsent }) {
  return [...captions, ...unsent].filter(({ role, text, unheard, isOpen }) => text || unheard || (isOpen && role === "user") || role === "break");
}

export function hintOf({ call }) {
  const sees = !call || (call.canSee && !call.refusesPictures);
  const how = call?.canHear === false ? "Type your message below." : "Talk over it whenever you like.";
  return `Ask anything${sees ? ", or ask what it sees" : ""}.\n${how}`;
}

export function pictureOf(state) {
  const { call, video } = state;
  if (call && !call.canSee) return "This agent cannot see video";
  if (call?.refusesPictures && isFailing(state)) return "This model cannot see pictures";
  if (video) {
    const notes = [video.isCutShort && "cut short, so only its start plays", video.isPaused && "paused", !call && "sent once a call begins"];
    return [video.name, ...notes].filter(Boolean).join(" · ");
  }
  const source = sourceOf(state);
  return source !== "camera" ? "No picture" : call ? "Opening the camera…" : "The camera turns on when you press Start";
}
