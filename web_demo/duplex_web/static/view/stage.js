// The call's controls, who has the floor, and what the agent sees.

import { canStop, connectionOf, floorOf, isMuted, pictureOf, sourceOf } from "../model/shown.js";
import { byId, update } from "./element.js";

const FLOORS = {
  off: "Press Start, and talk",
  devices: "Waiting for your microphone or camera…",
  connecting: "Connecting…",
  reconnecting: "Reconnecting: the agent cannot hear you",
  poor: "Poor connection: the agent may not hear you",
  listening: "Listening",
  muted: "Muted",
  deaf: "Microphone off",
  typing: "This agent cannot hear: type instead",
  user: "You are speaking",
  thinking: "Thinking…",
  agent: "The agent is speaking",
  writing: "The agent is writing",
  both: "You are cutting in",
};
const CHOOSE = { screen: "Choose what to share", file: "Choose a video file" };

const discs = { user: document.querySelector("#voices .user"), agent: document.querySelector("#voices .agent") };

export function drawStage(state) {
  const { call, video } = state;
  const [floor, source, muted] = [floorOf(state), sourceOf(state), isMuted(state)];
  update(document.body.dataset, { floor });
  update(byId("floor-text"), { textContent: FLOORS[floor] });
  update(byId("connection"), { textContent: connectionOf(state), className: ["poor", "reconnecting"].includes(floor) ? "troubled" : "" });
  update(byId("recording"), { textContent: call?.isRecorded ? "Recording" : "" });
  update(byId("call"), { textContent: call ? "Hang up" : "Start" });
  update(byId("mute"), { textContent: muted ? "Unmute" : "Mute", className: muted ? "on" : "" });
  update(byId("stop"), { ariaDisabled: String(!canStop(state)) }); // not `disabled`, which would drop the focus
  update(byId("source"), { disabled: call?.canSee === false });
  update(byId("source").querySelector(`[value=${source}]`), { checked: true });
  update(byId("preview"), { hidden: !video, className: video?.isMirrored ? "mirrored" : "" });
  update(byId("picture-text"), { textContent: pictureOf(state) });
  update(byId("choose"), { textContent: CHOOSE[source] ?? "", hidden: !(source in CHOOSE) });
  update(byId("pause"), { textContent: video?.isPaused ? "Play" : "Pause", hidden: !video?.isFile });
  update(byId("restart"), { hidden: !video?.isFile });
}

/** `levels` has the user's and the agent's, from 0 to 1. */
export function drawLevels(levels) {
  for (const [who, disc] of Object.entries(discs)) disc.style.setProperty("--level", levels[who].toFixed(1));
}
