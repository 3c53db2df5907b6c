// One call, from Start to its end: the microphone, and a link by WebRTC or else WebSocket.

import { listDevices, openBoth, openMicrophone } from "./devices.js";
import { dismiss, notify } from "./notices.js";
import { modelsReady } from "./server.js";
import { Sound } from "./sound.js";
import { WebRtcLink } from "./webrtc-link.js";
import { WebSocketLink } from "./websocket-link.js";

export class Call {
  sound = new Sound();
  microphone = null;
  connected = false;
  #link;
  #listener;
  #video;
  #muted;
  #ended = false;
  #unsent = [];

  /** `listener` has onEvent(event) and onLost(). */
  constructor(listener, video, muted) {
    this.#listener = listener;
    this.#video = video;
    this.#muted = muted;
  }

  get linkName() {
    return this.#link.name;
  }

  /** Throws if it cannot connect. A call that was begun by typing asks for no device. */
  async start(withDevices) {
    if (withDevices) await this.#openDevices();
    await modelsReady(() => !this.#ended);
    try {
      await this.#connect(WebRtcLink);
    } catch (error) {
      this.#link.close();
      await this.#connect(WebSocketLink);
      if (!this.#ended) notify("link", `WebRTC could not connect (${error.message}), so this call uses a WebSocket.`, "warning");
    }
    if (this.#ended) return;
    this.connected = true;
    for (const event of this.#unsent.splice(0)) this.send(event);
    await Promise.all([this.#link.setMicrophone(this.microphone), this.#link.setVideo(this.#video.track)]);
  }

  send(event) {
    if (this.connected) this.#link.send(event);
    else this.#unsent.push(event);
  }

  async useMicrophone(opened) {
    this.microphone?.stop(); // some systems cannot have two open
    const track = opened ?? (await openMicrophone());
    if (this.#ended) return track.stop();
    this.microphone?.stop();
    this.microphone = track;
    track.enabled = !this.#muted;
    track.onended = () => notify("microphone", "The microphone has stopped. Choose another under Devices.");
    dismiss("microphone");
    this.sound.listenTo(track);
    listDevices();
    if (this.connected) await this.#link.setMicrophone(track);
  }

  setMuted(muted) {
    this.#muted = muted;
    if (this.microphone) this.microphone.enabled = !muted;
  }

  setVideo(track) {
    if (this.connected) this.#link.setVideo(track);
  }

  end() {
    this.#ended = true;
    this.connected = false;
    this.#link?.close();
    this.microphone?.stop();
    this.#video.end();
    this.sound.close();
  }

  async #openDevices() {
    const [microphone, camera] = this.#video.kind === "camera" ? await openBoth() : [];
    await this.useMicrophone(microphone);
    if (this.#ended) camera?.stop();
    else await this.#video.begin(camera);
  }

  async #connect(Link) {
    if (this.#ended) return;
    this.#link = new Link(this.sound, this.#listener);
    await this.#link.open();
  }
}
