// One call, from Start to its end: the microphone, and a link by WebRTC or else WebSocket, which is
// replaced if it drops.

import { obtainPass } from "./access.js";
import { listDevices, openBoth, openMicrophone } from "./devices.js";
import { Problem, dismiss, notify } from "./notices.js";
import { modelsReady } from "./server.js";
import { Sound } from "./sound.js";
import { WebRtcLink } from "./webrtc-link.js";
import { WebSocketLink } from "./websocket-link.js";

const LOST = "The connection to the server was lost. Check that it is running, and press Start to call again.";
const FAREWELLS = ["server_stopping", "session_expired"];
const RETRY_MS = 1000;

export class Call {
  sound = new Sound();
  #microphone;
  connected = false;
  #link;
  #oldLinks = []; // closing one would hang up, until the server has moved to the next
  #pass;
  #resume; // the server's token, and how many seconds it waits
  #lastEventId = "";
  #unsent = [];
  #playing; // the reply's item, when it began, and when more of it last came
  #listener;
  #video;
  #muted;
  #ended = false;
  #microphoneAttempt = 0;

  /** `listener` has onEvent(event), onLink(name or null) and onLost(message), which has none if the agent hung up. */
  constructor(listener, video, muted) {
    this.#listener = listener;
    this.#video = video;
    this.#muted = muted;
  }

  get hasMicrophone() {
    return this.#microphone?.readyState === "live";
  }

  get secret() {
    return this.#pass.secret;
  }

  /** Throws if it cannot connect. A call that was begun by typing asks for no device. */
  async start(withDevices) {
    // Any key is asked for before a device opens. The pass is taken later, as models may load for long.
    await obtainPass().catch((error) => error instanceof Problem && Promise.reject(error));
    if (this.#ended) return;
    if (withDevices) await this.#openDevices();
    else this.#video.beginWithoutCamera();
    await modelsReady(() => !this.#ended);
    if (this.#ended) return;
    this.#pass = await obtainPass();
    await this.#connect({ duplex: 1 }, this.#pass);
  }

  send(event) {
    if (this.connected) this.#link.send(event);
    else this.#unsent.push(event);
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
    for (const link of [this.#link, ...this.#oldLinks]) link?.close();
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

  async #connect(query, pass) {
    if (this.#link instanceof WebSocketLink) await this.#open(WebSocketLink, query, pass);
    else await this.#open(WebRtcLink, query, pass).catch((error) => this.#fallBack(error, query, pass));
    if (this.#ended) return;
    this.connected = true;
    for (const link of this.#oldLinks.splice(0)) link.close();
    for (const event of this.#unsent.splice(0)) this.#link.send(event);
    await Promise.all([this.#link.setMicrophone(this.#microphone ?? null), this.#link.setVideo(this.#video.track)]);
    if (this.connected) this.#listener.onLink(this.#link.name);
  }

  async #fallBack(error, query, pass) {
    if (error instanceof Problem || (pass.resumes && !this.#link.wasAnswered)) throw error;
    if (!pass.resumes) await this.#link.close(); // frees its place on the server
    await this.#open(WebSocketLink, query, pass);
    if (!this.#ended) notify("link", `WebRTC could not connect (${error.message}), so this call uses a WebSocket.`, "warning");
  }

  async #open(Link, query, pass) {
    if (this.#ended) return;
    if (this.#link) this.#oldLinks.push(this.#link);
    const link = (this.#link = new Link(this.sound, {
      onEvent: (event) => link === this.#link && this.#receive(event),
      onLost: () => link === this.#link && this.connected && this.#comeBack(),
    }));
    await link.open(new URLSearchParams(query), pass);
  }

  #receive(event) {
    if (event.type === "session.created") this.#resume = event.resume;
    if (event.type === "duplex.call.ended") return this.#listener.onLost();
    if (FAREWELLS.includes(event.error?.code)) return this.#listener.onLost(`The call has ended: ${event.error.message}.`);
    this.#lastEventId = event.event_id;
    if (event.type === "response.output_audio_transcript.delta") {
      const began = this.#playing?.id === event.item_id ? this.#playing.began : performance.now();
      this.#playing = { id: event.item_id, began, until: performance.now() };
    }
    if (event.type === "response.done") this.#playing = null;
    this.#listener.onEvent(event);
  }

  async #comeBack() {
    this.connected = false;
    this.#listener.onLink(null);
    if (this.#playing) {
      // The server talks on until it notices, and would take all of that as heard.
      const { id, began, until } = this.#playing;
      this.send({ type: "conversation.item.truncate", item_id: id, content_index: 0, audio_end_ms: Math.round(until - began) });
    }
    const deadline = performance.now() + (this.#resume?.seconds ?? 0) * 1000;
    while (!this.#ended && performance.now() < deadline) {
      try {
        return await this.#connect({ last_event_id: this.#lastEventId }, { ...this.#pass, secret: this.#resume.token, resumes: true });
      } catch (error) {
        if (error instanceof Problem) break;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    if (!this.#ended) this.#listener.onLost(LOST);
  }
}
