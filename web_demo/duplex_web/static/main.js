// Wires the page's controls to a call, and the call's events to the views.

import { Call } from "./call.js";
import { Captions } from "./captions.js";
import { checkOrigin, choice, listDevices } from "./devices.js";
import { Floor, showFloor } from "./floor.js";
import { Problem, dismiss, notify } from "./notices.js";
import { followRecording, showRecording } from "./recording-sign.js";
import { modelsReady } from "./server.js";
import { canChooseSpeaker, chooseSpeaker } from "./sound.js";
import { STEP_MS, Timeline } from "./timeline.js";
import { VideoSource } from "./video.js";
import { VoicePicker } from "./voice-picker.js";
import { Watch } from "./watch.js";

const [callButton, mute, message, instructions, connection] = ["call", "mute", "message", "instructions", "connection"].map(
  (id) => document.getElementById(id),
);
const timeline = new Timeline();
const watch = new Watch();
const voices = new VoicePicker();
const video = new VideoSource((track) => call?.setVideo(track));
const isMuted = () => mute.ariaPressed === "true";

let call = null;
let captions;
let animation;
let begunByTyping;
let serversInstructions; // undefined until the session has begun
const unsent = []; // typed while the call was not connected

async function start(withDevices) {
  dismiss("call", "link", "event", "recording", "microphone", "video");
  begunByTyping = !withDevices;
  if (begunByTyping) mute.ariaPressed = "true"; // releasing it opens the microphone
  const floor = new Floor();
  const onEvent = (event) => {
    if (call !== started) return;
    if (event.type === "session.created" && serversInstructions === undefined) begin(event.session);
    if (event.type === "error") notify("event", `The server reports: ${event.error.message}`);
    if (event.type === "response.done" && event.response.status === "completed") dismiss("event");
    followRecording(event);
    for (const view of [captions, floor, timeline, watch]) view.handle(event);
  };
  const onLink = (name) => {
    connection.textContent = name ? `Connected by ${name}` : "Reconnecting";
    if (name && serversInstructions !== undefined) sendUnsent();
  };
  const started = (call = new Call({ onEvent, onLink, onLost: hangUp }, video, isMuted()));
  captions = new Captions();
  callButton.textContent = "Hang up";
  connection.textContent = "Connecting";
  showFloor("connecting");
  try {
    await started.start(withDevices);
  } catch (error) {
    if (call === started) hangUp(error instanceof Problem ? error.message : `The call could not connect: ${error.message}`);
  }
  if (call !== started) return;
  animation = setInterval(() => {
    const levels = { user: call.sound.level("user"), agent: call.sound.level("agent") };
    if (!call.connected) return showFloor("connecting");
    floor.show(levels, !call.hasMicrophone ? "deaf" : isMuted() ? "muted" : "listening");
    timeline.record(levels);
  }, STEP_MS);
}

function begin(session) {
  serversInstructions = session.instructions ?? "";
  if (instructions.value.trim()) sendInstructions();
  watch.begin((event) => call.send(event));
  voices.begin(session, (event) => call.send(event), call.secret);
  sendUnsent();
}

function hangUp(problem) {
  clearInterval(animation);
  if (begunByTyping) mute.ariaPressed = "false";
  message.value = [...unsent.splice(0), message.value].join(" ").trim();
  serversInstructions = undefined;
  call.end();
  call = null;
  captions.end();
  watch.end();
  voices.end();
  showRecording(false);
  callButton.textContent = "Start";
  connection.textContent = "Not connected";
  showFloor("off");
  dismiss("link", "loading", "microphone", "video", "sound");
  if (problem) notify("call", problem);
}

function sendInstructions() {
  if (serversInstructions === undefined) return;
  const text = instructions.value.trim().toWellFormed() || serversInstructions;
  call.send({ type: "session.update", session: { type: "realtime", instructions: text } });
}

function sendUnsent() {
  for (const text of unsent.splice(0)) {
    const item = { type: "message", role: "user", content: [{ type: "input_text", text }] };
    call.send({ type: "conversation.item.create", item });
    call.send({ type: "response.create" });
  }
}

function useMicrophone() {
  call?.useMicrophone().catch((error) => notify("microphone", error.message));
}

callButton.addEventListener("click", () => (call ? hangUp() : start(true)));

mute.addEventListener("click", () => {
  mute.ariaPressed = String(!isMuted());
  call?.setMuted(isMuted());
  if (call?.connected && !isMuted() && !call.hasMicrophone) useMicrophone();
});

document.getElementById("typing").addEventListener("submit", (submission) => {
  submission.preventDefault();
  const text = message.value.trim().toWellFormed();
  if (!text) return;
  message.value = "";
  unsent.push(text);
  if (!call) start(false);
  else if (call.connected && serversInstructions !== undefined) sendUnsent();
});

instructions.addEventListener("change", sendInstructions);
choice("audioinput").addEventListener("change", useMicrophone);
choice("audiooutput").parentElement.hidden = !canChooseSpeaker;
choice("audiooutput").addEventListener("change", ({ target }) => {
  chooseSpeaker(target.value).catch((error) => notify("call", `That speaker cannot be used: ${error.message}`));
});
navigator.mediaDevices?.addEventListener("devicechange", listDevices);
addEventListener("pagehide", () => call && hangUp());

listDevices();
try {
  checkOrigin();
  await modelsReady();
  await voices.list("");
} catch (error) {
  notify("call", error.message);
}
