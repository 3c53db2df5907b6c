// Pings the server, because a browser takes many seconds to notice a stall, and may never notice a dead WebSocket.
// It counts beats and not time, so that a page which was frozen does not blame the network.

const BEAT_MS = 500;
const POOR_BEATS = 2;

export class Heartbeat {
  #listener;
  #timer;
  #sent = 0;
  #answered = 0;
  #silentBeats = 0;

  /** `listener` has send(event), onQuality(isPoor), and onSilence(ms since a ping was answered). */
  constructor(listener) {
    this.#listener = listener;
    this.#timer = setInterval(() => {
      this.#judge();
      listener.send({ type: "duplex.ping", event_id: String(++this.#sent) });
      listener.onSilence(this.#silentBeats++ * BEAT_MS);
    }, BEAT_MS);
  }

  /** A call that resumes is sent the answers to its last connection's pings too. */
  hear({ type, ping_id: id }) {
    if (type !== "duplex.pong" || Number(id) > this.#sent) return;
    this.#answered = Number(id);
    this.#silentBeats = 0;
    this.#judge();
  }

  stop() {
    clearInterval(this.#timer);
  }

  #judge() {
    this.#listener.onQuality(this.#sent - this.#answered >= POOR_BEATS);
  }
}
