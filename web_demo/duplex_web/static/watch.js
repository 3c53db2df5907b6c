// The standing instruction, and the list of alerts and tasks, newest first.

import { element } from "./element.js";

const MOST_ENTRIES = 100;
const STATES = { running: "Running…", done: "Done", failed: "Failed", cancelled: "Cancelled" };

const [form, input, stop, state, list] = ["watching", "watch-for", "stop-watching", "watch-state", "findings"].map((id) =>
  document.getElementById(id),
);

export class Watch {
  #instruction = null; // kept between calls
  #send = null; // while there is a session
  #running = new Map();

  constructor() {
    form.addEventListener("submit", (submission) => {
      submission.preventDefault();
      this.#set(input.value.trim().toWellFormed() || null);
    });
    stop.addEventListener("click", () => {
      this.#set(null);
      input.focus();
    });
  }

  begin(send) {
    this.#send = send;
    if (this.#instruction) this.#set(this.#instruction);
  }

  end() {
    this.#send = null;
    for (const id of this.#running.keys()) this.#task({ task_id: id, state: "cancelled" });
    this.#show(this.#instruction, input.value);
  }

  handle(event) {
    if (event.type === "duplex.watch.updated") this.#show(event.instruction);
    if (event.type === "duplex.alert") this.#alert(event);
    if (event.type === "duplex.task.updated") this.#task(event);
  }

  #set(instruction) {
    if (this.#send) this.#send({ type: "duplex.watch.set", instruction });
    else this.#show(instruction);
  }

  #show(instruction, typed = instruction ?? "") {
    this.#instruction = instruction;
    input.value = typed;
    stop.hidden = !instruction;
    state.textContent = !instruction ? "" : this.#send ? "On" : "Begins with the call";
  }

  #alert({ text, image }) {
    const entry = this.#add("alert", "Alert", text);
    if (image) entry.prepend(element("img", "", { src: image, alt: "The frame of this alert" }));
  }

  #task({ task_id: id, title, state, result }) {
    const entry = this.#running.get(id) ?? this.#add("task", "Task", title);
    entry.dataset.state = state;
    entry.querySelector("b").textContent = `Task · ${STATES[state]}`;
    entry.querySelector("button")?.remove();
    if (state === "running") {
      const onclick = () => this.#send({ type: "duplex.task.cancel", task_id: id });
      entry.append(element("button", "Cancel", { type: "button", ariaLabel: `Cancel: ${title}`, onclick }));
      this.#running.set(id, entry);
    } else {
      if (state !== "cancelled") entry.lastChild.append(element("p", result, { className: "result", dir: "auto" }));
      this.#running.delete(id);
    }
  }

  #add(className, label, text) {
    const [entry, words] = [element("li", "", { className }), element("div")];
    const time = element("small", ` · ${new Date().toLocaleTimeString()}`);
    words.append(element("b", label), time, element("p", text, { dir: "auto" }));
    entry.append(words);
    list.prepend(entry);
    if (list.childElementCount > MOST_ENTRIES) list.lastChild.remove();
    return entry;
  }
}
