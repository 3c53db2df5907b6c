// Opens the microphone, camera and screen, and says why when one will not open.

import { Problem } from "./notices.js";

const KINDS = { audioinput: "Microphone", videoinput: "Camera", audiooutput: "Speaker" };
const INSECURE =
  "Browsers allow the microphone and camera only over HTTPS or on localhost, and this address is plain HTTP. " +
  "Open the page at localhost, or restart the server with --tls-self-signed and use its https:// address.";

export const choice = (kind) => document.getElementById(kind);

export function checkOrigin() {
  if (!isSecureContext) throw new Problem(INSECURE);
}

export function openMicrophone() {
  return open("microphone", () => navigator.mediaDevices.getUserMedia({ audio: microphoneSettings() }));
}

export function openCamera() {
  return open("camera", () => navigator.mediaDevices.getUserMedia({ video: cameraSettings() }));
}

export function openScreen() {
  const video = { width: { max: 1280 }, frameRate: { max: 10 } };
  return open("screen", () => navigator.mediaDevices.getDisplayMedia({ video }));
}

/** One prompt for both. If that fails, opening each by itself finds the cause. */
export async function openBoth() {
  const both = { audio: microphoneSettings(), video: cameraSettings() };
  const stream = await navigator.mediaDevices?.getUserMedia(both).catch(() => null);
  return [stream?.getAudioTracks()[0], stream?.getVideoTracks()[0]];
}

/** Devices have names only once the user has allowed one. */
export async function listDevices() {
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  for (const [kind, name] of Object.entries(KINDS)) {
    const select = choice(kind);
    const chosen = select.value;
    const options = devices
      .filter((device) => device.kind === kind && device.deviceId && device.deviceId !== "default")
      .map((device, index) => new Option(device.label || `${name} ${index + 1}`, device.deviceId));
    select.replaceChildren(new Option("System default", ""), ...options);
    select.value = options.some((option) => option.value === chosen) ? chosen : "";
  }
}

function microphoneSettings() {
  return { ...chosenDevice("audioinput"), echoCancellation: true, noiseSuppression: true };
}

function cameraSettings() {
  return { ...chosenDevice("videoinput"), width: 640, height: 480, frameRate: 15 };
}

function chosenDevice(kind) {
  return choice(kind).value ? { deviceId: { exact: choice(kind).value } } : {};
}

async function open(name, ask) {
  checkOrigin();
  try {
    return (await ask()).getTracks()[0];
  } catch (error) {
    throw new Problem(explain(name, error));
  }
}

function explain(name, error) {
  switch (error.name) {
    case "NotAllowedError":
    case "SecurityError":
      return name === "screen"
        ? "The screen was not shared. To share it, choose a window or screen when the browser asks."
        : `Permission to use the ${name} was refused. Allow it in this site's settings, beside the address bar, and try again.`;
    case "NotFoundError":
    case "OverconstrainedError":
      return `No ${name} was found. Connect one, or choose another under Devices.`;
    case "NotReadableError":
    case "AbortError":
      return `The ${name} would not start. Close other apps that use it, and try again.`;
    default:
      return `The ${name} cannot be used: ${error.message}`;
  }
}
