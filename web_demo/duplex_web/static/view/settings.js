// The lists of devices and voices, and whether the instructions are in force.

import { deviceOf, instructionsStatusOf, voiceOf } from "../model/shown.js";
import { byId, drawList, update } from "./element.js";

export const DEVICE_KINDS = { audioinput: "Microphone", videoinput: "Camera", audiooutput: "Speaker" };

const languages = new Intl.DisplayNames("en", { type: "language" });

export function drawSettings(state) {
  for (const [kind, name] of Object.entries(DEVICE_KINDS)) {
    const devices = state.devices.filter((device) => device.kind === kind);
    const named = devices.map(({ id, label }, index) => ({ id, label: label || `${name} ${index + 1}` }));
    drawSelect(byId(kind), [{ id: "", label: "System default" }, ...named], deviceOf(state, kind));
  }
  drawSelect(byId("voice-name"), state.voices.map((voice) => ({ id: voice.name, label: labelOf(voice) })), voiceOf(state));
  update(byId("voice-name").parentElement, { hidden: state.voices.length < 2 });
  update(byId("instructions-status"), { textContent: instructionsStatusOf(state) });
}

function drawSelect(select, options, value) {
  drawList(select, options, ({ id }) => {
    const box = new Option("", id);
    return { box, draw: ({ label }) => update(box, { textContent: label }) };
  });
  update(select, { value });
}

function labelOf({ name, language }) {
  return /^[a-z]{2,3}$/.test(language ?? "") ? `${name} (${languages.of(language)})` : name;
}
