// What the agent sees: the camera, the screen or a file, as one track and a preview.

import { sourceOf, wantedDevice } from "../model/shown.js";
import { listDevices, openCamera, openScreen } from "./devices.js";
import { isCutShort } from "./webm.js";

export const FRAMES_A_SECOND = 5;
const LONGEST_SIDE = 960;
const QUALITIES = [0.8, 0.5, 0.2, 0.05];
const ENVELOPE_BYTES = 100;

const preview = document.getElementById("preview");
const still = document.createElement("canvas");

/** The preview's picture as an event of at most `mostBytes`, if there is one. */
export function frameEvent(mostBytes = Infinity) {
  if (!paint(still)) return null;
  for (const quality of QUALITIES) {
    const image = still.toDataURL("image/jpeg", quality);
    if (image.length + ENVELOPE_BYTES <= mostBytes) return { type: "duplex.video.append", image };
  }
  return null;
}

/** The camera is on only during a call. A screen or a file may be chosen before it, and a file stays after. */
export class Video {
  track = null;
  #dispatch;
  #wanted;
  #isInCall = false;
  #attempt = 0;
  #painter;

  constructor(dispatch) {
    this.#dispatch = dispatch;
  }

  follow(state) {
    const [source, camera] = [sourceOf(state), wantedDevice(state, "videoinput")];
    const wanted = `${source} ${camera}`;
    const endsSharing = source === "screen" && this.#isInCall && !state.call;
    this.#isInCall = state.call !== null;
    if (wanted === this.#wanted && !endsSharing) return;
    this.#wanted = wanted;
    if (camera === null) this.#stop();
    else this.#show("Camera", () => openCamera(camera));
  }

  /** What is being shared stays, if the user cancels. */
  async share() {
    const attempt = this.#attempt;
    try {
      const track = await openScreen();
      if (attempt === this.#attempt) await this.#show("Shared screen", () => track);
      else track.stop();
    } catch (error) {
      if (attempt === this.#attempt && !this.track) this.#fail(error.message);
    }
  }

  async playFile(file) {
    this.#stop();
    const attempt = this.#attempt;
    preview.src = URL.createObjectURL(file);
    const plays = await preview.play().then(() => preview.videoWidth > 0, () => false);
    const video = { name: file.name, isFile: true, isCutShort: await isCutShort(file) };
    if (attempt !== this.#attempt) return;
    if (!plays) return this.#fail(`This browser cannot play “${file.name}” as video. Try an MP4 or WebM file.`);
    // Through a canvas, since not every browser can capture a video element, and a paused one gives no frames.
    const canvas = document.createElement("canvas");
    paint(canvas);
    this.#painter = setInterval(paint, 1000 / FRAMES_A_SECOND, canvas);
    this.track = canvas.captureStream().getVideoTracks()[0];
    const report = () => this.#dispatch({ type: "device.video", video: { ...video, isPaused: preview.paused } });
    preview.onplay = preview.onpause = report;
    preview.onerror = () => this.#fail(`“${file.name}” is damaged or cut short, so it has stopped. Choose another file.`);
    if (preview.error) preview.onerror();
    else report();
  }

  togglePause() {
    if (preview.paused) play();
    else preview.pause();
  }

  restart() {
    preview.currentTime = 0;
    play();
  }

  async #show(name, open) {
    this.#stop();
    const attempt = this.#attempt;
    try {
      const track = await open();
      if (attempt !== this.#attempt) return track.stop();
      track.onended = () => this.#fail(`The ${name.toLowerCase()} has stopped.`);
      preview.srcObject = new MediaStream([(this.track = track)]);
      play();
      const isMirrored = name === "Camera" && track.getSettings().facingMode !== "environment";
      this.#dispatch({ type: "device.video", video: { name, isMirrored } });
      listDevices(this.#dispatch);
    } catch (error) {
      if (attempt === this.#attempt) this.#fail(error.message);
    }
  }

  #fail(text) {
    this.#stop();
    this.#dispatch({ type: "device.video.failed", text });
  }

  #stop() {
    this.#attempt += 1;
    clearInterval(this.#painter);
    preview.onplay = preview.onpause = preview.onerror = null;
    URL.revokeObjectURL(preview.src);
    preview.removeAttribute("src");
    preview.srcObject = null;
    this.track?.stop();
    this.track = null;
    this.#dispatch({ type: "device.video", video: null });
  }
}

function play() {
  preview.play().catch(() => {}); // it rejects when the source changes first
}

/** Copies the preview's picture to `canvas`, and returns whether there is one. */
function paint(canvas) {
  if (!preview.videoWidth) return false;
  const scale = Math.min(1, LONGEST_SIDE / Math.max(preview.videoWidth, preview.videoHeight));
  const [width, height] = [preview.videoWidth, preview.videoHeight].map((side) => 2 * Math.ceil((side * scale) / 2));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(preview, 0, 0, width, height);
  return true;
}
