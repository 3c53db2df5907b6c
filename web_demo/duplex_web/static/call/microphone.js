// Keeps the microphone as the state wants it: open or not, muted or not.

import { isMuted, wantedDevice } from "../model/shown.js";
import { listDevices, openMicrophone } from "./devices.js";

const STOPPED = "The microphone has stopped. Connect it again, or choose another under Devices, and press Unmute.";

export class Microphone {
  track = null;
  #dispatch;
  #wanted = null;
  #attempt = 0;

  constructor(dispatch) {
    this.#dispatch = dispatch;
  }

  follow(state) {
    const wanted = wantedDevice(state, "audioinput");
    if (wanted !== this.#wanted) this.#switchTo((this.#wanted = wanted));
    if (this.track) this.track.enabled = !isMuted(state);
  }

  async #switchTo(id) {
    const attempt = ++this.#attempt;
    const fail = (text) => attempt === this.#attempt && this.#dispatch({ type: "device.microphone.failed", text });
    this.track?.stop(); // first, as some systems cannot have two open
    this.#use(null);
    const track = id !== null && (await openMicrophone(id).catch((error) => void fail(error.message)));
    if (!track) return;
    if (attempt !== this.#attempt) return track.stop();
    track.onended = () => fail(STOPPED);
    this.#use(track);
    listDevices(this.#dispatch);
  }

  #use(track) {
    this.track = track;
    this.#dispatch({ type: "device.microphone", isOpen: track !== null });
  }
}
