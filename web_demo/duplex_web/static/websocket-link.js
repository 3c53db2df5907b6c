// A call over a WebSocket, for networks that pass no UDP. webrtc-link.js has the same methods.

import { refusal } from "./access.js";
import { snapshot } from "./video.js";

const HIGHEST_RATE = 48000; // that the server takes
const OPEN_MS = 10000;
const FRAME_MS = 500;
const CUSHION_S = 0.04;
const CONGESTED_BYTES = 64_000; // frames wait, so that they never delay the voice
const STUCK_BYTES = 4_000_000;
const SILENT_MS = 15000;

export class WebSocketLink {
  name = "WebSocket";
  #sound;
  #listener;
  #socket;
  #stride;
  #rate;
  #replyRate;
  #output;
  #playing = new Set();
  #playsUntil = 0;
  #capture;
  #filming;
  #heartbeat;
  #lastHeard = 0;

  constructor(sound, listener) {
    this.#sound = sound;
    this.#listener = listener;
    this.#stride = Math.ceil(sound.context.sampleRate / HIGHEST_RATE);
    this.#rate = Math.round(sound.context.sampleRate / this.#stride);
  }

  async open(query, { secret }) {
    const url = new URL(`v1/realtime?${query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(url, secret ? ["realtime", `openai-insecure-api-key.${secret}`] : []));
    this.#output = this.#sound.context.createMediaStreamDestination();
    const greeting = await new Promise((resolve, reject) => {
      socket.onmessage = ({ data }) => resolve(JSON.parse(data));
      setTimeout(reject, OPEN_MS, new Error("the WebSocket got no answer"));
      socket.onclose = () => reject(new Error("the WebSocket was refused"));
    });
    if (greeting.type === "error") throw refusal(greeting.error);
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = () => this.#listener.onLost();
    this.#sound.play(this.#output.stream);
    const format = { type: "audio/pcm", rate: this.#rate };
    this.send({ type: "session.update", session: { audio: { input: { format }, output: { format } } } });
    this.#watchForLoss();
    this.#receive(greeting);
  }

  send(event) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(event));
  }

  async setMicrophone(track) {
    if (track) await (this.#capture ??= this.#startCapture());
  }

  setVideo(track) {
    const canvas = document.createElement("canvas");
    const sendFrame = () => {
      if (this.#socket.bufferedAmount < CONGESTED_BYTES && snapshot(canvas)) {
        this.send({ type: "duplex.video.append", image: canvas.toDataURL("image/jpeg", 0.8) });
      }
    };
    clearInterval(this.#filming);
    if (track) this.#filming = setInterval(sendFrame, FRAME_MS);
    else this.send({ type: "duplex.video.clear" });
  }

  close() {
    clearInterval(this.#filming);
    clearInterval(this.#heartbeat);
    if (this.#socket.readyState !== WebSocket.CONNECTING) this.#socket.onclose = null;
    this.#socket.close(1000); // with no code, the server would wait for this call to come back
    this.#capture?.then((node) => this.#sound.microphone.disconnect(node)).catch(() => {});
  }

  async #startCapture() {
    const { context, microphone } = this.#sound;
    await context.audioWorklet.addModule(new URL("capture-worklet.js", import.meta.url));
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const node = new AudioWorkletNode(context, "capture", { ...mono, processorOptions: { stride: this.#stride } });
    node.port.onmessage = ({ data }) => {
      const audio = btoa(String.fromCharCode(...new Uint8Array(data.buffer)));
      this.send({ type: "input_audio_buffer.append", audio });
    };
    microphone.connect(node);
    return node;
  }

  #receive(event) {
    this.#lastHeard = performance.now();
    if (event.type === "response.created") this.#replyRate = event.response.audio.output.format.rate;
    if (event.type === "response.output_audio.delta") this.#play(event.delta);
    if (event.type === "response.done" && event.response.status === "cancelled") {
      for (const source of this.#playing) source.stop();
      this.#playsUntil = 0;
    }
    this.#listener.onEvent(event);
  }

  #play(base64) {
    const { context } = this.#sound;
    const pcm = new Int16Array(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)).buffer);
    const buffer = context.createBuffer(1, pcm.length, this.#replyRate);
    buffer.copyToChannel(Float32Array.from(pcm, (sample) => sample / 32768), 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(this.#output);
    source.onended = () => this.#playing.delete(source);
    this.#playing.add(source);
    if (this.#playsUntil < context.currentTime) {
      this.#playsUntil = Math.ceil((context.currentTime + CUSHION_S) * context.sampleRate) / context.sampleRate;
    }
    source.start(this.#playsUntil);
    this.#playsUntil += buffer.duration;
  }

  /** A page cannot ping, and a dead connection may stay open for minutes. An empty update gets an answer. */
  #watchForLoss() {
    let asked = 0;
    this.#heartbeat = setInterval(() => {
      if (this.#lastHeard < asked || this.#socket.bufferedAmount > STUCK_BYTES) return this.#listener.onLost();
      asked = performance.now();
      this.send({ type: "session.update", session: {} });
    }, SILENT_MS);
  }
}
