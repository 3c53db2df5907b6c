// Plays the chunks of sound that come over a WebSocket, one straight after another.

const CUSHION_S = 0.04;

export class Player {
  #context;
  #output;
  #onPlaying;
  #sources = new Set();
  #playsUntil = 0;
  #reply = { id: null, seconds: 0 };

  constructor(context, onPlaying) {
    this.#context = context;
    this.#output = context.createMediaStreamDestination();
    this.#onPlaying = onPlaying;
  }

  get stream() {
    return this.#output.stream;
  }

  play(id, base64, rate) {
    const context = this.#context;
    const pcm = new Int16Array(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)).buffer);
    const buffer = context.createBuffer(1, pcm.length, rate);
    buffer.copyToChannel(Float32Array.from(pcm, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(this.#output);
    source.onended = () => {
      this.#sources.delete(source);
      this.#onPlaying(this.#sources.size > 0);
    };
    this.#sources.add(source);
    this.#onPlaying(true);
    if (this.#playsUntil < context.currentTime) {
      this.#playsUntil = Math.ceil((context.currentTime + CUSHION_S) * context.sampleRate) / context.sampleRate;
    }
    source.start(this.#playsUntil);
    this.#playsUntil += buffer.duration;
    this.#reply = { id, seconds: buffer.duration + (id === this.#reply.id ? this.#reply.seconds : 0) };
  }

  /** Returns the last reply's `id`, and how many seconds of it were `played` and `unplayed`. */
  stop() {
    const { id, seconds } = this.#reply;
    const unplayed = Math.min(seconds, Math.max(0, this.#playsUntil - this.#context.currentTime));
    for (const source of this.#sources) source.stop();
    this.#playsUntil = 0;
    return { id, played: seconds - unplayed, unplayed };
  }
}
