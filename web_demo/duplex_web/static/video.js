// What the agent sees: the camera, the screen or a file, as one track and a preview.

import { choice, listDevices, openCamera, openScreen } from "./devices.js";
import { Problem, dismiss, notify } from "./notices.js";

export const FRAMES_A_SECOND = 5;
const LONGEST_SIDE = 960;
const CHOOSE = { screen: "Choose what to share", file: "Choose a video file" };

const preview = document.getElementById("preview");
const sources = document.getElementById("source");
const choose = document.getElementById("choose");
const filePicker = document.getElementById("file");

/** Copies the preview's picture to `canvas`, and returns whether there is one. */
export function snapshot(canvas) {
  if (preview.hidden || !preview.videoWidth) return false;
  const scale = Math.min(1, LONGEST_SIDE / Math.max(preview.videoWidth, preview.videoHeight));
  const [width, height] = [preview.videoWidth, preview.videoHeight].map((side) => 2 * Math.ceil((side * scale) / 2));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  canvas.getContext("2d").drawImage(preview, 0, 0, width, height);
  return true;
}

/** The camera is on only during a call. A screen or a file may be chosen before it, and a file stays after. */
export class VideoSource {
  track = null;
  #onChange;
  #inCall = false;
  #attempt = 0;
  #painter;

  constructor(onChange) {
    this.#onChange = onChange;
    sources.querySelector("[value=screen]").parentElement.hidden = !navigator.mediaDevices?.getDisplayMedia;
    sources.addEventListener("change", () => this.#switch());
    // Arrow keys pass over these choices, so only a pointer opens their dialog at once.
    sources.addEventListener("click", ({ target, detail }) => {
      if (detail && target.value in CHOOSE) setTimeout(() => choose.click());
    });
    choose.addEventListener("click", () => (this.kind === "file" ? filePicker.click() : this.#share()));
    filePicker.addEventListener("change", () => {
      const [file] = filePicker.files;
      filePicker.value = "";
      if (file) this.#show(() => this.#playFile(file));
    });
    choice("videoinput").addEventListener("change", () => this.kind === "camera" && this.#switch());
    this.#switch();
  }

  get kind() {
    return sources.querySelector(":checked").value;
  }

  /** `camera` is a track that is open already, if there is one. */
  async begin(camera) {
    this.#inCall = true;
    if (this.kind === "camera") await this.#show(camera ? () => camera : openCamera);
    else camera?.stop();
  }

  beginWithoutCamera() {
    this.#inCall = true;
    if (this.kind === "camera") sources.querySelector("[value=off]").checked = true;
  }

  end() {
    this.#inCall = false;
    if (this.kind !== "file") this.#stop();
  }

  #switch() {
    this.#stop();
    dismiss("video");
    choose.textContent = CHOOSE[this.kind] ?? "";
    choose.hidden = !choose.textContent;
    if (this.kind === "camera" && this.#inCall) this.#show(openCamera);
  }

  /** What is being shared stays, if the user cancels. */
  async #share() {
    const attempt = this.#attempt;
    try {
      const track = await openScreen();
      if (attempt === this.#attempt) await this.#show(() => track);
      else track.stop();
    } catch (error) {
      if (!this.track) notify("video", error.message, "warning");
    }
  }

  async #show(open) {
    this.#stop();
    const attempt = this.#attempt;
    try {
      const track = await open();
      if (attempt !== this.#attempt) return track.stop();
      track.addEventListener("ended", () => {
        this.#stop();
        notify("video", "The video has stopped, so the agent no longer sees it.", "warning");
      });
      if (this.kind !== "file") {
        preview.srcObject = new MediaStream([track]);
        preview.play().catch(() => {}); // it rejects when the source changes first
      }
      preview.classList.toggle("mirrored", this.kind === "camera" && track.getSettings().facingMode !== "environment");
      preview.hidden = false;
      dismiss("video");
      this.#onChange((this.track = track));
      listDevices();
    } catch (error) {
      if (attempt === this.#attempt) notify("video", `${error.message} The agent has no picture.`, "warning");
    }
  }

  async #playFile(file) {
    preview.src = URL.createObjectURL(file);
    const plays = await preview.play().then(() => preview.videoWidth > 0, () => false);
    if (!plays) throw new Problem(`This browser cannot play “${file.name}” as video. Try an MP4 or WebM file.`);
    // Through a canvas, since not every browser can capture a video element.
    const canvas = document.createElement("canvas");
    this.#painter = setInterval(() => snapshot(canvas), 1000 / FRAMES_A_SECOND);
    canvas.getContext("2d");
    return canvas.captureStream().getVideoTracks()[0];
  }

  #stop() {
    this.#attempt += 1;
    clearInterval(this.#painter);
    URL.revokeObjectURL(preview.src);
    preview.removeAttribute("src");
    preview.srcObject = null;
    preview.hidden = true;
    if (this.track) {
      this.track.stop();
      this.#onChange((this.track = null));
    }
  }
}
