// Tells the caller that the call is being recorded.

import { notify } from "./notices.js";

const sign = document.getElementById("recording");

export function followRecording(event) {
  if (event.type === "session.created") showRecording(event.session.recording);
  if (event.type !== "duplex.recording.updated") return;
  showRecording(event.recording);
  if (!event.recording) notify("recording", "The recording has stopped. The call goes on.", "warning");
}

export function showRecording(isOn) {
  sign.textContent = isOn ? "Recording" : "";
}
