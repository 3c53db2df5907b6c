// Two scrolling lanes of sound, with each reply's delay between them.

import { byId, element } from "./element.js";
import { STAGES } from "./stages.js";

export const STEP_MS = 50;
export const VOICED = 0.35; // on Sound.level's scale

const KEPT_MS = 30000;
const HEIGHT = 120;
const MARGIN = 48;
const LANES = { user: { label: "You", y: 22 }, agent: { label: "Agent", y: 96 } };
const LANE_HEIGHT = 38;
const DELAY_Y = 59;
const OVERLAP_MS = 200; // gaps between syllables do not break an overlap

const [canvas, legend] = ["timeline", "stages"].map(byId);

export class Timeline {
  #samples = [];
  #delays = [];
  #now = 0;
  #steps = 0;
  #call;
  #stages;

  constructor() {
    new ResizeObserver(() => this.#draw()).observe(canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
  }

  /** `levels` has the user's and the agent's, from 0 to 1. */
  record(levels) {
    const time = (this.#now = performance.now());
    this.#samples = this.#samples.filter((sample) => sample.time > time - KEPT_MS);
    this.#delays = this.#delays.filter((delay) => delay.ends > time - KEPT_MS);
    const speaks = (who) => levels[who] > VOICED;
    const spoke = (who) => this.#samples.some((sample) => sample.time > time - OVERLAP_MS && sample[who] > VOICED);
    const overlap = (speaks("user") && (speaks("agent") || spoke("agent"))) || (speaks("agent") && spoke("user"));
    this.#samples.push({ time, overlap, ...levels });
    // Every other step: the models may share this machine, and a small one has no GPU to draw with.
    if ((this.#steps += 1) % 2) this.#draw();
  }

  follow({ calls, stages }) {
    if (calls !== this.#call) {
      [this.#call, this.#samples, this.#delays] = [calls, [], []];
      this.#draw();
    }
    if (stages === this.#stages) return;
    this.#stages = stages;
    if (stages) this.#delays.push({ ends: performance.now(), stages });
    showLegend(stages ?? {});
  }

  #draw() {
    const zoom = canvas.clientHeight / HEIGHT; // the canvas grows with the page's text
    const [width, ratio] = [canvas.clientWidth / zoom, zoom * devicePixelRatio];
    const size = { width: Math.round(width * ratio), height: Math.round(HEIGHT * ratio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const use = (color) => (pen.fillStyle = style.getPropertyValue(`--${color}`));
    const scale = Math.max(30, (width - MARGIN) / 20) / 1000; // pixels a millisecond
    const x = (time) => width - (this.#now - time) * scale;
    pen.setTransform(ratio, 0, 0, ratio, 0, 0);
    pen.clearRect(0, 0, width, HEIGHT);
    pen.font = `600 12px ${style.fontFamily}`;
    pen.textBaseline = "middle";

    use("overlap");
    pen.globalAlpha = 0.3;
    pen.beginPath();
    this.#samples.forEach(({ time, overlap }, index) => {
      const since = Math.max(this.#samples[index - 1]?.time ?? 0, time - 4 * STEP_MS);
      if (overlap) pen.rect(x(since), 0, (time - since) * scale, HEIGHT);
    });
    pen.fill();
    pen.globalAlpha = 1;

    for (const [who, { y }] of Object.entries(LANES)) {
      use("line");
      pen.fillRect(MARGIN, y - 0.5, width, 1);
      use(who);
      for (const { time, [who]: level } of this.#samples) {
        const tall = LANE_HEIGHT * level ** 1.5;
        if (tall > 1) pen.fillRect(x(time - STEP_MS), y - tall / 2, Math.max(1.5, STEP_MS * scale - 0.6), tall);
      }
    }

    for (const { ends, stages } of this.#delays) {
      const total = Object.values(stages).reduce((sum, ms) => sum + ms, 0);
      let begins = ends - total;
      for (const [stage, ms] of Object.entries(stages)) {
        use(stage);
        pen.fillRect(x(begins), DELAY_Y - 6, ms * scale, 12);
        begins += ms;
      }
      use("text");
      const label = `${(total / 1000).toFixed(2)} s`;
      if (x(ends) + 6 + pen.measureText(label).width <= width) pen.fillText(label, x(ends) + 6, DELAY_Y + 1);
    }

    pen.clearRect(0, 0, MARGIN, HEIGHT);
    for (const [color, { label, y }] of Object.entries({ ...LANES, quiet: { label: "Delay", y: DELAY_Y } })) {
      use(color);
      pen.fillText(label, 0, y + 1);
    }
  }
}

function showLegend(stages) {
  const entries = Object.entries({ ...STAGES, overlap: "Overlap" }).map(([stage, name]) => {
    const [entry, swatch, figure] = ["li", "i", "b"].map((tag) => element(tag));
    Object.assign(swatch.style, { background: `var(--${stage})`, opacity: stage === "overlap" ? 0.4 : 1 });
    figure.textContent = stage in stages ? ` ${stages[stage]} ms` : "";
    entry.append(swatch, name, figure);
    return entry;
  });
  legend.replaceChildren(...entries);
}
