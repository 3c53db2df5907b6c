// A call's audio graph: the level of each side, and the way to the loudspeaker.

import { dismiss, notify } from "./notices.js";

const voice = document.getElementById("voice");

export const canChooseSpeaker = "setSinkId" in voice;

export function chooseSpeaker(id) {
  return voice.setSinkId(id);
}

function startPlaying() {
  dismiss("sound");
  voice.play().catch((error) => {
    if (error.name !== "NotAllowedError") return; // the call ended first
    notify("sound", "The browser is holding back the agent's voice. Tap anywhere to hear it.", "warning");
    addEventListener("click", startPlaying, { once: true });
  });
}

/** Make it in a click's handler, or the browser keeps it silent. */
export class Sound {
  #meters;
  #sources = {};
  #window = new Float32Array(2048);

  constructor() {
    this.context = new AudioContext();
    this.#meters = { user: new AnalyserNode(this.context), agent: new AnalyserNode(this.context) };
  }

  /** The microphone's sound, whichever device it comes from. */
  get microphone() {
    return this.#meters.user;
  }

  listenTo(track) {
    this.#meter("user", new MediaStream([track]));
  }

  /** Through an element, so that the browser's echo canceller hears it. */
  play(stream) {
    voice.srcObject = stream;
    startPlaying();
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

  #meter(who, stream) {
    this.#sources[who]?.disconnect();
    this.#sources[who] = this.context.createMediaStreamSource(stream);
    this.#sources[who].connect(this.#meters[who]);
  }
}
