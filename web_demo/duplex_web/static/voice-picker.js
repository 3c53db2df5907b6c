// Lists the server's voices, and asks each call for the one that is chosen.

import { ask } from "./access.js";

const select = document.getElementById("voice-name");
const languages = new Intl.DisplayNames("en", { type: "language" });

export class VoicePicker {
  #send;
  #chosen; // undefined until the user chooses

  constructor() {
    select.addEventListener("change", () => {
      this.#chosen = select.value;
      this.#ask();
    });
  }

  /** A server that wants a key refuses until a call has its secret, and the picker stays hidden. */
  async list(secret, current) {
    const voices = await ask("GET", "voices", secret).catch(() => null);
    if (!voices) return;
    const options = voices.map(({ name, language }) => new Option(label(name, language), name));
    select.replaceChildren(...options);
    select.value = [this.#chosen, current, voices[0]?.name].find((name) => options.some(({ value }) => value === name));
    select.parentElement.hidden = voices.length < 2;
  }

  begin(session, send, secret) {
    this.#send = send;
    this.#ask();
    this.list(secret, session.audio.output.voice);
  }

  end() {
    this.#send = undefined;
  }

  #ask() {
    const audio = { output: { voice: this.#chosen } };
    if (this.#chosen) this.#send?.({ type: "session.update", session: { type: "realtime", audio } });
  }
}

function label(name, language) {
  return /^[a-z]{2,3}$/.test(language ?? "") ? `${name} (${languages.of(language)})` : name;
}
