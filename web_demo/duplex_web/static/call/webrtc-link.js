// A call over WebRTC. websocket-link.js has the same methods.

import { authorization, refusalIn } from "./access.js";
import { FRAMES_A_SECOND, frameEvent } from "./video.js";

const GATHER_MS = 2000;
const ANSWER_MS = 10000;
const CONNECT_MS = 4000;
const STILL_MS = 2000;
const IN_FLIGHT_MS = 400;

export class WebRtcLink {
  name = "WebRTC";
  wasAnswered = false;
  #sound;
  #listener;
  #peer;
  #channel;
  #senders;
  #hangUp; // for a new call that has not connected
  #closed = false;
  #filming;

  /** `listener` has onEvent(event), onPlaying(plays) and onLost(). */
  constructor(sound, listener) {
    this.#sound = sound;
    this.#listener = listener;
  }

  async open(query, { iceServers, ...pass }) {
    const peer = (this.#peer = new RTCPeerConnection({ iceServers, bundlePolicy: "max-bundle" }));
    const sendEncodings = [{ maxFramerate: FRAMES_A_SECOND, maxBitrate: 800_000 }];
    // Both tracks are negotiated now, so that either can come and go with no second offer.
    this.#senders = {
      audio: peer.addTransceiver("audio").sender,
      video: peer.addTransceiver("video", { direction: "sendonly", sendEncodings }).sender,
    };
    peer.ontrack = ({ track }) => this.#sound.play(new MediaStream([track]));
    const channel = (this.#channel = peer.createDataChannel("oai-events"));
    channel.onmessage = ({ data }) => this.#listener.onEvent(JSON.parse(data));

    await peer.setLocalDescription();
    await until(peer, "icegatheringstatechange", () => peer.iceGatheringState === "complete", iceServers.length ? GATHER_MS : 200);
    await peer.setRemoteDescription({ type: "answer", sdp: await this.#exchange(peer.localDescription.sdp, query, pass) });
    if (!(await until(channel, "open", () => channel.readyState === "open", CONNECT_MS))) {
      throw new Error("no UDP path to the server");
    }
    this.#hangUp = null;
    const lost = () => this.#closed || this.#listener.onLost();
    channel.onclose = lost;
    peer.onconnectionstatechange = () => peer.connectionState === "failed" && lost();
  }

  send(event) {
    if (this.#channel.readyState === "open") this.#channel.send(JSON.stringify(event));
  }

  /** The server holds the sound that is still to play. */
  stopReply() {}

  setMicrophone(track) {
    return this.#senders.audio.replaceTrack(track);
  }

  async setVideo(track) {
    clearInterval(this.#filming);
    if (track) {
      track.contentHint = "detail"; // a model needs a sharp picture more than a smooth one
      this.#filming = this.#keepFramesComing();
    } else {
      const clear = () => this.send({ type: "duplex.video.clear" });
      clear();
      this.#filming = setTimeout(clear, IN_FLIGHT_MS); // frames that are still on their way undo the first
    }
    await this.#senders.video.replaceTrack(track);
  }

  async close() {
    this.#closed = true;
    clearInterval(this.#filming);
    this.#peer?.close();
    // The server hears a connected peer close. One that never connected must say so.
    const hangUp = this.#hangUp;
    this.#hangUp = null;
    await hangUp?.().catch(() => {});
  }

  async #exchange(offer, query, { secret, resumes }) {
    const post = (path, options) => fetch(`v1/realtime/calls${path}`, { method: "POST", signal: AbortSignal.timeout(ANSWER_MS), ...options });
    const response = await post(`?${query}`, { headers: { "Content-Type": "application/sdp", ...authorization(secret) }, body: offer });
    if (!response.ok) throw await refusalIn(response);
    const id = response.headers.get("Location").split("/").pop();
    this.wasAnswered = true;
    if (!resumes) this.#hangUp = () => post(`/${id}/hangup`, { headers: authorization(secret), keepalive: true });
    if (this.#closed) this.close();
    return response.text();
  }

  /** A screen that does not change sends no frames, and the server would take it for off. */
  #keepFramesComing() {
    let sentBefore = 0;
    return setInterval(async () => {
      const stats = await this.#senders.video.getStats();
      const sent = [...stats.values()].find(({ type }) => type === "outbound-rtp")?.framesSent ?? 0;
      const frame = sent === sentBefore && !this.#channel.bufferedAmount && frameEvent(this.#peer.sctp.maxMessageSize);
      if (frame) this.send(frame);
      sentBefore = sent;
    }, STILL_MS);
  }
}

/** Whether `test` came true in time. */
function until(target, eventName, test, milliseconds) {
  return new Promise((resolve) => {
    const check = () => test() && resolve(true);
    target.addEventListener(eventName, check);
    setTimeout(resolve, milliseconds, false);
    check();
  });
}
