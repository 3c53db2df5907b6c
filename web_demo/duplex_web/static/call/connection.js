// A call's way to the server: a link by WebRTC or else WebSocket, which is replaced if it drops.

import { refusal } from "./access.js";
import { Heartbeat } from "./heartbeat.js";
import { WebRtcLink } from "./webrtc-link.js";
import { WebSocketLink } from "./websocket-link.js";

const RETRY_MS = 1000;
const PATIENCE_MS = 8000;
const LAST_PATIENCE_MS = 30000; // for a call that cannot be resumed

export class Connection {
  link;
  #sound;
  #dispatch;
  #onFailure;
  #oldLinks = []; // closing one would hang up, until the server has moved to the next
  #heartbeat = null; // while the link is up
  #pass;
  #resume; // the server's token, and how many seconds it waits
  #lastEventId = "";
  #isClosed = false;

  constructor(sound, dispatch, onFailure) {
    this.#sound = sound;
    this.#dispatch = dispatch;
    this.#onFailure = onFailure;
  }

  /** Throws if it cannot connect. */
  open(pass) {
    this.#pass = pass;
    return this.#connect({ duplex: 1 }, pass);
  }

  close() {
    this.#isClosed = true;
    this.#heartbeat?.stop();
    for (const link of [this.link, ...this.#oldLinks]) link?.close();
  }

  async #connect(query, pass) {
    if (this.link instanceof WebSocketLink) await this.#open(WebSocketLink, query, pass);
    else await this.#open(WebRtcLink, query, pass).catch((error) => this.#fallBack(error, query, pass));
    if (this.#isClosed) return;
    for (const link of this.#oldLinks.splice(0)) link.close();
    this.#heartbeat = new Heartbeat({
      send: (event) => this.link.send(event),
      onQuality: (isPoor) => this.#dispatch({ type: "call.quality", isPoor }),
      onSilence: (ms) => ms >= (this.#resume ? PATIENCE_MS : LAST_PATIENCE_MS) && this.#comeBack(),
    });
    this.#dispatch({ type: "call.progressed", phase: "connected", link: this.link.name });
  }

  async #fallBack(error, query, pass) {
    if (error.isFinal || (pass.resumes && !this.link.wasAnswered)) throw error;
    if (!pass.resumes) await this.link.close(); // frees its place on the server
    await this.#open(WebSocketLink, query, pass);
  }

  async #open(Link, query, pass) {
    if (this.#isClosed) return;
    if (this.link) this.#oldLinks.push(this.link);
    const link = (this.link = new Link(this.#sound, {
      onEvent: (event) => link === this.link && this.#receive(event),
      onPlaying: (plays) => this.#dispatch({ type: "call.playing", plays }),
      onLost: () => link === this.link && this.#comeBack(),
    }));
    await link.open(new URLSearchParams(query), pass);
  }

  #receive(event) {
    if (event.type === "session.created") this.#resume = event.resume;
    this.#lastEventId = event.event_id;
    this.#heartbeat?.hear(event);
    this.#dispatch(event);
  }

  async #comeBack() {
    if (this.#isClosed || !this.#heartbeat) return;
    this.#heartbeat.stop();
    this.#heartbeat = null;
    this.#dispatch({ type: "call.progressed", phase: "reconnecting" });
    const deadline = performance.now() + (this.#resume?.seconds ?? 0) * 1000;
    while (!this.#isClosed && performance.now() < deadline) {
      try {
        return await this.#connect({ last_event_id: this.#lastEventId }, { ...this.#pass, secret: this.#resume.token, resumes: true });
      } catch (error) {
        if (error.isFinal) break;
        await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      }
    }
    this.#onFailure(refusal({ code: "lost", message: "the call could not be resumed" }));
  }
}
