// A call's audio graph: the level of each side, and the way to the loudspeaker.

import { deviceOf } from "../model/shown.js";

const voice = document.getElementById("voice");

export const canChooseSpeaker = "setSinkId" in voice;

/** Returns a follower of the state, which plays through the chosen speaker. */
export function speakerFollower(dispatch) {
  let current = "";
  return (state) => {
    const wanted = deviceOf(state, "audiooutput");
    if (wanted !== current) voice.setSinkId((current = wanted)).catch(() => wanted && dispatch({ type: "device.speaker.failed" }));
  };
}

/** Make it in a click's handler, or the browser keeps it silent. */
export class Sound {
  #dispatch;
  #meters;
  #sources = {};
  #window = new Float32Array(2048);

  constructor(dispatch) {
    this.#dispatch = dispatch;
    this.context = new AudioContext();
    this.#meters = { user: new AnalyserNode(this.context), agent: new AnalyserNode(this.context) };
  }

  /** The microphone's sound, whichever device it comes from. */
  get microphone() {
    return this.#meters.user;
  }

  listenTo(track) {
    this.#meter("user", track && new MediaStream([track]));
  }

  /** Through an element, so that the browser's echo canceller hears it. */
  play(stream) {
    voice.srcObject = stream;
    this.#startPlaying();
    this.#meter("agent", stream);
  }

  /** From 0, at 55 dB under full scale, to 1 at 10 dB under. */
  level(who) {
    this.#meters[who].getFloatTimeDomainData(this.#window);
    const power = this.#window.reduce((sum, sample) => sum + sample * sample, 0) / this.#window.length;
    return Math.min(1, Math.max(0, (10 * Math.log10(power) + 55) / 45));
  }

  close() {
    voice.srcObject = null;
    this.context.close();
  }

  async #startPlaying() {
    const isHeld = await voice.play().catch((error) => error.name === "NotAllowedError");
    this.#dispatch({ type: "device.sound", isHeld });
    if (isHeld) addEventListener("click", () => this.#startPlaying(), { once: true });
  }

  #meter(who, stream) {
    this.#sources[who]?.disconnect();
    this.#sources[who] = stream && this.context.createMediaStreamSource(stream);
    this.#sources[who]?.connect(this.#meters[who]);
  }
}
