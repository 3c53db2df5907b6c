// Who holds the floor: the server's word, and the microphone's level for what it has not judged yet.

export const VOICED = 0.35; // on Sound.level's scale

const HANGOVER_MS = 300;
const THINKING_MS = 20000; // a turn may get no reply, and no event says so
const LABELS = {
  off: "Press Start, and talk",
  connecting: "Connecting…",
  listening: "Listening",
  muted: "Muted",
  deaf: "Microphone off",
  user: "You are speaking",
  thinking: "Thinking…",
  agent: "The agent is speaking",
  both: "You are cutting in",
};

const label = document.getElementById("floor-text");
const discs = { user: document.querySelector("#voices .user"), agent: document.querySelector("#voices .agent") };

export function showFloor(state, levels = { user: 0, agent: 0 }) {
  if (document.body.dataset.floor !== state) {
    document.body.dataset.floor = state;
    label.textContent = LABELS[state];
  }
  for (const [who, disc] of Object.entries(discs)) disc.style.setProperty("--level", levels[who].toFixed(1));
}

export class Floor {
  #user = false;
  #agent = false;
  #thinksUntil = 0;
  #voicedUntil = 0;

  handle({ type, item }) {
    if (type.startsWith("input_audio_buffer.speech_")) this.#user = type.endsWith("started");
    if (type === "conversation.item.added" && item.role !== "system") {
      this.#agent ||= item.role === "assistant";
      this.#thinksUntil = item.role === "user" ? performance.now() + THINKING_MS : 0;
    }
    if (type === "response.done") this.#agent = false;
    if (type === "error") this.#thinksUntil = 0;
  }

  /** `idle` is what to show when nobody has the floor. */
  show(levels, idle) {
    const now = performance.now();
    if (levels.user > VOICED) this.#voicedUntil = now + HANGOVER_MS;
    if (this.#agent) showFloor(now < this.#voicedUntil ? "both" : "agent", levels);
    else showFloor(this.#user ? "user" : now < this.#thinksUntil ? "thinking" : idle, levels);
  }
}
