// A call over a WebSocket, for networks that pass no UDP. webrtc-link.js has the same methods.

import { refusal } from "./access.js";
import { Player } from "./player.js";
import { frameEvent } from "./video.js";

const HIGHEST_RATE = 48000; // that the server takes
const OPEN_MS = 10000;
const FRAME_MS = 500;
const CONGESTED_BYTES = 64_000; // frames wait, so that they never delay the voice
const NOTABLE_S = 0.3; // of unplayed sound: more than the server sends ahead

const withWorklet = new WeakSet(); // of audio contexts

export class WebSocketLink {
  name = "WebSocket";
  #sound;
  #listener;
  #socket;
  #stride;
  #rate;
  #replyRate;
  #player;
  #capture;
  #filming;
  #isClosed = false;
  #response = null; // the id of the one under way
  #stopped = null;

  constructor(sound, listener) {
    this.#sound = sound;
    this.#listener = listener;
    this.#player = new Player(sound.context, listener.onPlaying);
    this.#stride = Math.ceil(sound.context.sampleRate / HIGHEST_RATE);
    this.#rate = Math.round(sound.context.sampleRate / this.#stride);
  }

  async open(query, { secret }) {
    await this.#loadWorklet();
    if (this.#isClosed) throw new Error("the call has ended");
    const url = new URL(`v1/realtime?${query}`, location.href);
    url.protocol = url.protocol.replace("http", "ws");
    const socket = (this.#socket = new WebSocket(url, secret ? ["realtime", `openai-insecure-api-key.${secret}`] : []));
    const greeting = await new Promise((resolve, reject) => {
      socket.onmessage = ({ data }) => resolve(JSON.parse(data));
      setTimeout(reject, OPEN_MS, new Error("the WebSocket got no answer"));
      socket.onclose = () => reject(new Error("the WebSocket was refused"));
    });
    if (greeting.type === "error") throw refusal(greeting.error);
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = () => this.#listener.onLost();
    this.#sound.play(this.#player.stream);
    const format = { type: "audio/pcm", rate: this.#rate };
    this.send({ type: "session.update", session: { audio: { input: { format }, output: { format } } } });
    this.#receive(greeting);
  }

  send(event) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(event));
  }

  /** In a stall, the rest of the reply may be on its way already. */
  stopReply() {
    this.#stopped = { response: this.#response, heard: this.#hush(), missed: 0 };
  }

  async setMicrophone(track) {
    if (track) await (this.#capture ??= this.#startCapture());
  }

  async setVideo(track) {
    const sendFrame = () => {
      const frame = this.#socket.bufferedAmount < CONGESTED_BYTES && frameEvent();
      if (frame) this.send(frame);
    };
    clearInterval(this.#filming);
    if (!track) return this.send({ type: "duplex.video.clear" });
    this.#filming = setInterval(sendFrame, FRAME_MS);
    sendFrame();
  }

  close() {
    this.#isClosed = true;
    if (!this.#socket) return;
    clearInterval(this.#filming);
    if (this.#socket.readyState !== WebSocket.CONNECTING) this.#socket.onclose = null;
    this.#socket.close(1000); // with no code, the server would wait for this call to come back
    this.#capture?.then((node) => this.#sound.microphone.disconnect(node)).catch(() => {});
  }

  /** Before the call is up, so that a drop cannot fail this fetch. An insecure page has no worklets, and no microphone. */
  async #loadWorklet() {
    const { context } = this.#sound;
    if (!withWorklet.has(context)) await context.audioWorklet?.addModule(new URL("capture-worklet.js", import.meta.url));
    withWorklet.add(context);
  }

  async #startCapture() {
    const { context, microphone } = this.#sound;
    const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
    const node = new AudioWorkletNode(context, "capture", { ...mono, processorOptions: { stride: this.#stride } });
    node.port.onmessage = ({ data }) => {
      const audio = btoa(String.fromCharCode(...new Uint8Array(data.buffer)));
      this.send({ type: "input_audio_buffer.append", audio });
    };
    microphone.connect(node);
    return node;
  }

  /** After a stall, sound is played late, and the server would take all of it as heard. */
  #hush() {
    const heard = this.#player.stop();
    if (heard.unplayed >= NOTABLE_S) this.#truncate(heard.id, heard.played);
    return heard;
  }

  #truncate(id, seconds) {
    this.send({ type: "conversation.item.truncate", item_id: id, content_index: 0, audio_end_ms: Math.round(seconds * 1000) });
    this.send({ type: "conversation.item.retrieve", item_id: id });
  }

  #play({ response_id: response, item_id: id, delta }) {
    if (response !== this.#stopped?.response) return this.#player.play(id, delta, this.#replyRate);
    this.#stopped.id = id;
    this.#stopped.missed += atob(delta).length / 2 / this.#replyRate;
  }

  #finish({ id, status }) {
    const stopped = this.#stopped;
    this.#response = null;
    if (status === "cancelled") this.#hush();
    if (id !== stopped?.response || stopped.missed < NOTABLE_S) return;
    this.#truncate(stopped.id, stopped.id === stopped.heard.id ? stopped.heard.played : 0);
  }

  #receive(event) {
    const isCutIn =
      event.type === "input_audio_buffer.speech_started" ||
      (event.type === "conversation.item.added" && event.item.role === "user");
    if (event.type === "response.created") {
      this.#response = event.response.id;
      this.#replyRate = event.response.audio.output.format.rate;
    }
    if (event.type === "response.output_audio.delta") this.#play(event);
    if (event.type === "response.done") this.#finish(event.response);
    if (isCutIn) this.#hush();
    this.#listener.onEvent(event);
  }
}
