// The whole call on one timeline: who spoke when, each reply's delay by stage, tools and alerts.

import { element } from "../view/element.js";
import { STAGES } from "../view/stages.js";
import { clock, delayOf } from "./entries.js";

const LANES = { Caller: ["user"], Delay: [], Agent: ["assistant"], Tools: ["tool"], Alerts: ["alert", "failure"] };

const lanes = document.getElementById("lanes");

/** Returns a function that moves the cursor to a moment. */
export function showLanes(entries, seconds, seek) {
  const share = (time) => `${(100 * time) / (seconds || 1)}%`;
  const bar = (start, end, title, className = "") => {
    const made = element("i", "", { className, title });
    Object.assign(made.style, { left: `min(${share(start)}, 100% - 3px)`, width: share(end - start) });
    return made;
  };
  const delay = ({ start, stages }) => {
    let at = start - delayOf(stages);
    return Object.entries(stages).map(([stage, length]) => {
      const made = bar(Math.max(0, at), Math.max(0, (at += length)), `${STAGES[stage] ?? stage}: ${Math.round(length * 1000)} ms`);
      if (stage in STAGES) made.style.background = `var(--${stage})`;
      return made;
    });
  };
  lanes.replaceChildren();
  for (const [label, kinds] of Object.entries(LANES)) {
    const lane = element("div", "", { role: "img", ariaLabel: `${label}, over the whole call` });
    lane.onclick = ({ clientX }) => seek(((clientX - lane.getBoundingClientRect().left) / lane.clientWidth) * seconds);
    for (const entry of entries) {
      if (kinds.includes(entry.kind)) lane.append(bar(entry.start, entry.end, `${clock(entry.start)} ${entry.text}`, entry.kind));
      if (label === "Delay" && entry.stages) lane.append(...delay(entry));
    }
    lanes.append(element("small", label), lane);
  }
  return (time) => lanes.style.setProperty("--played", share(Math.min(time, seconds)));
}
