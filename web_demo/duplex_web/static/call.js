// One call, from Start to its end: the microphone, and a link by WebRTC or else WebSocket.

import { listDevices, openBoth, openMicrophone } from "./devices.js";
import { dismiss, notify } from "./notices.js";
import { modelsReady } from "./server.js";
import { Sound } from "./sound.js";
import { WebRtcLink } from "./webrtc-link.js";
import { WebSocketLink } from "./websocket-link.js";

export class Call {
  sound = new Sound();
  #microphone;
  connected = false;
  #link;
  #listener;
  #video;
  #muted;
  #ended = false;
  #microphoneAttempt = 0;

  /** `listener` has onEvent(event) and onLost(). */
  constructor(listener, video, muted) {
    this.#listener = listener;
    this.#video = video;
    this.#muted = muted;
  }

  get hasMicrophone() {
    return this.#microphone?.readyState === "live";
  }

  get linkName() {
    return this.#link.name;
  }

  /** Throws if it cannot connect. A call that was begun by typing asks for no device. */
  async start(withDevices) {
    if (withDevices) await this.#openDevices();
    else this.#video.beginWithoutCamera();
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
    await Promise.all([this.#link.setMicrophone(this.#microphone ?? null), this.#link.setVideo(this.#video.track)]);
  }

  send(event) {
    this.#link.send(event);
  }

  async useMicrophone(opened) {
    this.#microphone?.stop(); // some systems cannot have two open
    const attempt = ++this.#microphoneAttempt;
    const track = opened ?? (await openMicrophone());
    if (this.#ended || attempt !== this.#microphoneAttempt) return track.stop();
    this.#microphone = track;
    track.enabled = !this.#muted;
    track.onended = () => notify("microphone", "The microphone has stopped. Choose another under Devices.");
    dismiss("microphone");
    this.sound.listenTo(track);
    listDevices();
    if (this.connected) await this.#link.setMicrophone(track);
  }

  setMuted(muted) {
    this.#muted = muted;
    if (this.#microphone) this.#microphone.enabled = !muted;
  }

  setVideo(track) {
    if (this.connected) this.#link.setVideo(track);
  }

  end() {
    this.#ended = true;
    this.connected = false;
    this.#link?.close();
    this.#microphone?.stop();
    this.#video.end();
    this.sound.close();
  }

  async #openDevices() {
    const [microphone, camera] = this.#video.kind === "camera" ? await openBoth() : [];
    try {
      if (this.#ended) microphone?.stop();
      else await this.useMicrophone(microphone);
    } catch (error) {
      camera?.stop();
      throw error;
    }
    if (this.#ended) camera?.stop();
    else await this.#video.begin(camera);
  }

  async #connect(Link) {
    if (this.#ended) return;
    this.#link = new Link(this.sound, this.#listener);
    await this.#link.open();
  }
}
