// Carries out one call that the state holds: connects it, and sends what the server has yet to be told.

import { requestsOf } from "../model/requests.js";
import { isConnected, sourceOf } from "../model/shown.js";
import { obtainPass } from "./access.js";
import { Connection } from "./connection.js";
import { checkHealth, listVoices } from "./server.js";
import { Sound } from "./sound.js";

export class Call {
  sound;
  #store;
  #devices;
  #connection;
  #heard; // the microphone's track that the sound has
  #told = { link: null };
  #hasEnded = false;

  /** `devices` has the `microphone` and the `video`, each with its `track`. */
  constructor(store, devices) {
    this.#store = store;
    this.#devices = devices;
    this.sound = new Sound(this.#dispatch);
    this.#connection = new Connection(this.sound, this.#dispatch, this.#fail);
    this.#start().catch(this.#fail);
  }

  follow(state) {
    try {
      const { track } = this.#devices.microphone;
      if (track !== this.#heard) this.sound.listenTo((this.#heard = track));
      if (isConnected(state)) this.#tell(state);
    } catch (error) {
      this.#fail(error);
    }
  }

  stopReply() {
    this.#connection.link.send({ type: "response.cancel" });
    this.#connection.link.stopReply();
  }

  end() {
    this.#hasEnded = true;
    this.#connection.close();
    this.sound.close();
    if (this.#store.state.server.status !== "ok") checkHealth(this.#store.dispatch);
  }

  /** Work that was under way when the call ended must not touch the next one. */
  #dispatch = (event) => this.#hasEnded || this.#store.dispatch(event);

  #fail = (error) => {
    if (this.#hasEnded) return;
    console.warn("The call failed:", error);
    this.#dispatch({ type: "call.failed", code: error.code });
    checkHealth(this.#store.dispatch);
  };

  async #start() {
    const until = (test) => this.#store.until((state) => this.#hasEnded || !state.call || test(state));
    await checkHealth(this.#store.dispatch);
    if (this.#hasEnded) return;
    await obtainPass(); // any key is asked for before a device opens
    this.#dispatch({ type: "call.progressed", phase: "devices" });
    await until((state) => (state.call.hasMicrophone || !state.call.usesMicrophone) && (state.video || sourceOf(state) !== "camera"));
    this.#dispatch({ type: "call.progressed", phase: "connecting" });
    await until(({ server }) => server.status === "ok");
    if (this.#hasEnded) return;
    const pass = await obtainPass(); // anew, as the models may have loaded for longer than a secret lasts
    await this.#connection.open(pass);
    if (pass.secret) listVoices(this.#dispatch, pass.secret);
  }

  /** A new link has been told nothing. Video goes first, so that a question about it finds it there. */
  #tell(state) {
    const { link } = this.#connection;
    const { microphone, video } = this.#devices;
    const told = (this.#told = this.#told.link === link ? this.#told : { link, requests: new Map() });
    if (told.video !== video.track) link.setVideo((told.video = video.track)).catch(this.#fail);
    if (told.microphone !== microphone.track) link.setMicrophone((told.microphone = microphone.track)).catch(this.#fail);
    const requests = requestsOf(state).map((request) => [request, JSON.stringify(request)]);
    for (const [request, json] of requests) if (told.requests.get(request.event_id) !== json) link.send(request);
    told.requests = new Map(requests.map(([request, json]) => [request.event_id, json]));
  }
}
