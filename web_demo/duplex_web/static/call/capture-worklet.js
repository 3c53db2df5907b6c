// Runs on the audio thread, and posts the microphone's sound as 20 ms chunks of 16-bit samples.
// Each is the mean of `stride` samples, for devices that run faster than the server takes.

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    #stride;
    #sums;
    #taken = 0;

    constructor({ processorOptions: { stride } }) {
      super();
      this.#stride = stride;
      this.#sums = new Float32Array(Math.round(sampleRate / stride / 50));
    }

    process([[samples = []]]) {
      for (const sample of samples) {
        this.#sums[Math.floor(this.#taken++ / this.#stride)] += Math.max(-1, Math.min(1, sample));
        if (this.#taken === this.#sums.length * this.#stride) {
          this.port.postMessage(Int16Array.from(this.#sums, (sum) => (sum / this.#stride) * 32767));
          this.#sums.fill(0);
          this.#taken = 0;
        }
      }
      return true;
    }
  },
);
