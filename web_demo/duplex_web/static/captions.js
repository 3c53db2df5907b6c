// The transcript. All text goes in as text nodes, never as HTML.

import { element } from "./element.js";

const MOST_CAPTIONS = 500;
const ENDINGS = { cancelled: " · interrupted", failed: " · failed", incomplete: " · reached its length limit" };
const TRANSCRIPTION = "conversation.item.input_audio_transcription";

const log = document.getElementById("transcript");
const showNewest = () => (log.scrollTop = log.scrollHeight);
new ResizeObserver(showNewest).observe(log);

export class Captions {
  #open = new Map(); // by item id: captions whose words are not final
  #reply;

  constructor() {
    if (log.lastChild && log.lastChild.tagName !== "HR") log.append(element("hr", "", { ariaLabel: "New call" }));
  }

  handle(event) {
    const following = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
    this.#apply(event);
    if (following) showNewest();
  }

  end() {
    if (this.#reply?.box.ariaBusy === "true") this.#reply.note.append(" · cut off");
    for (const id of this.#open.keys()) this.#finish(id);
  }

  #apply(event) {
    const { item, item_id: id } = event;
    switch (event.type) {
      case "input_audio_buffer.speech_started":
        return this.#caption(id, "user");
      case "input_audio_buffer.speech_stopped": // if it held words, they follow at once
        return setTimeout(() => this.#open.get(id)?.isItem || this.#finish(id), 500);
      case "conversation.item.added": {
        if (item.role === "system") return;
        const caption = Object.assign(this.#caption(item.id, item.role), { isItem: true });
        if (item.role === "assistant") this.#reply = caption;
        if (item.content[0]?.type === "input_text") this.#finish(item.id, item.content[0].text);
        return;
      }
      case `${TRANSCRIPTION}.delta`:
        return this.#open.get(id)?.words.append(event.delta);
      case `${TRANSCRIPTION}.completed`:
        return this.#finish(id, event.transcript);
      case `${TRANSCRIPTION}.failed`:
      case "conversation.item.deleted":
        return this.#finish(id);
      case "response.output_audio_transcript.delta":
      case "response.output_text.delta":
        return this.#reply.words.append(event.delta);
      case "duplex.response.timing": {
        const total = Object.values(event.stages_ms).reduce((sum, ms) => sum + ms, 0);
        return this.#reply.note.append(` · after ${(total / 1000).toFixed(2)} s`);
      }
      case "duplex.response.unheard": {
        const [space] = event.text.match(/^\s*/);
        const label = element("span", " Not heard: ", { className: "unseen" });
        // A reply that was cut before its first sound has no caption.
        return this.#open.get(id)?.words.append(space, label, element("del", event.text.trim()));
      }
      case "response.done":
        for (const { id } of event.response.output) {
          this.#reply.note.append(ENDINGS[event.response.status] ?? "");
          this.#finish(id);
        }
    }
  }

  #caption(id, role) {
    if (!this.#open.has(id)) {
      // While it is busy, a screen reader waits for the whole of it.
      const box = element("div", "", { className: `caption ${role}`, ariaBusy: "true" });
      const [note, words] = [element("small"), element("p", "", { dir: "auto" })];
      box.append(element("b", role === "user" ? "You" : "Agent"), note, words);
      log.append(box);
      if (log.childElementCount > MOST_CAPTIONS) log.firstChild.remove();
      this.#open.set(id, { box, note, words, role });
    }
    return this.#open.get(id);
  }

  #finish(id, text = "") {
    const caption = this.#open.get(id);
    if (!this.#open.delete(id)) return;
    if (text || caption.role === "user") caption.words.textContent = text; // partial words never stay
    caption.box.ariaBusy = "false";
    if (!caption.words.textContent) caption.box.remove();
  }
}
