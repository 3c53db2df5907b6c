// The running tasks, each standing instruction with its alerts, and then the ended tasks and the other alerts.

import { watchStatusOf, watchTroubleOf } from "../model/shown.js";
import { isRunning } from "../model/watching.js";
import { TASK_STATES } from "../model/wording.js";
import { byId, drawList, element, onPress, update } from "./element.js";
import { frameButton, playClip } from "./viewer.js";

const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

const [panel, runningList, watchList, findingList] = ["noticed", "running", "watches", "findings"].map(byId);
let drawnKeys = new Set();

export function drawWatching(state, cancel) {
  const findings = state.findings.map((finding) => ({ ...finding, isEarlier: finding.call !== state.calls }));
  const watches = state.watches.map((watch) => ({
    ...watch,
    status: watchStatusOf(state, watch),
    trouble: watchTroubleOf(state, watch),
    alerts: findings.filter((finding) => finding.watch === watch.id),
  }));
  const others = findings.filter((finding) => !isRunning(finding) && !watches.some(({ id }) => id === finding.watch));
  drawList(runningList, findings.filter(isRunning), (task) => buildTask(task, cancel));
  drawList(watchList, watches, (watch) => buildWatch(watch, cancel));
  drawList(findingList, others, (finding) => (finding.kind === "task" ? buildTask(finding, cancel) : buildAlert(finding, finding.instruction)));
  revealNews([...findings, ...watches]);
}

/** A task is news again when it ends. Only the panel scrolls: `scrollIntoView` would move the page under the user. */
function revealNews(things) {
  const keyOf = (thing) => `${thing.id} ${isRunning(thing)}`;
  const news = things.find((thing) => !drawnKeys.has(keyOf(thing)));
  drawnKeys = new Set(things.map(keyOf));
  if (!news) return;
  const box = panel.querySelector(`[data-id="${CSS.escape(news.id)}"]`).getBoundingClientRect();
  const { top, bottom } = panel.getBoundingClientRect();
  panel.scrollTop += Math.min(box.top - top, Math.max(0, box.bottom - bottom));
}

function buildWatch({ id }, cancel) {
  const [box, head, words] = [element("li", "", { className: "watch" }), element("div"), element("div")];
  const [text, state] = [element("p", "", { dir: "auto" }), element("b", "", { ariaLive: "polite" })];
  const [why, newest] = [element("small"), element("ul", "", { ariaLabel: "Its newest alert" })];
  // Folded, or one instruction's alerts would push the others out of view.
  const [fold, count, earlier] = [element("details"), element("summary"), element("ul")];
  const button = onPress(element("button", "Cancel", { type: "button" }), () => cancel(id));
  words.append(text, state, why);
  head.append(words, button);
  fold.append(count, earlier);
  box.append(head, newest, fold);
  const draw = ({ instruction, status, trouble, alerts, isCancelled = false }) => {
    update(text, { textContent: instruction });
    update(state, { textContent: status });
    update(box.dataset, { id, status });
    update(why, { textContent: trouble && ` · ${trouble}` });
    update(button, { ariaLabel: `Cancel: ${instruction}`, disabled: isCancelled });
    update(fold, { hidden: alerts.length < 2 });
    update(count, { textContent: `Earlier alerts (${alerts.length - 1})` });
    drawList(newest, alerts.slice(0, 1), buildAlert);
    drawList(earlier, alerts.slice(1), buildAlert);
  };
  return { box, draw };
}

function buildAlert({ id, text, image }, instruction) {
  const { box, words, label, stamp } = buildEntry("alert", id, text);
  const button = element("button", "Play clip", { type: "button", ariaLabel: `Play clip: ${text}` });
  let video;
  label.textContent = "Alert";
  if (instruction) words.append(element("p", `For: ${instruction}`, { className: "result", dir: "auto" }));
  const why = words.appendChild(element("small"));
  if (image) box.prepend(frameButton(image, text));
  box.append(onPress(button, () => playClip(video, text)));
  const draw = (alert) => {
    stamp(alert);
    video = alert.clip;
    update(button, { hidden: !video });
    update(why, { textContent: alert.missesClip ? "The call ended before its clip came." : "" });
  };
  return { box, draw };
}

function buildTask({ id, text }, cancel) {
  const { box, words, label, stamp } = buildEntry("task", id, text);
  const outcome = words.appendChild(element("p", "", { className: "result", dir: "auto" }));
  const button = box.appendChild(element("button", "Cancel", { type: "button", ariaLabel: `Cancel: ${text}` }));
  onPress(button, () => cancel(id));
  const draw = (task) => {
    stamp(task);
    update(box.dataset, { state: task.state });
    update(label, { textContent: `Task · ${TASK_STATES[task.state].label}` });
    update(outcome, { textContent: (task.state === "done" ? task.result : TASK_STATES[task.state].outcome) ?? "" });
    update(button, { hidden: !isRunning(task), disabled: task.state === "cancelling" });
  };
  return { box, draw };
}

function buildEntry(className, id, text) {
  const [box, words, label, time] = [element("li", "", { className }), element("div"), element("b"), element("small")];
  box.dataset.id = id;
  words.append(label, time, element("p", text, { dir: "auto" }));
  box.append(words);
  const stamp = ({ at, isEarlier }) => update(time, { textContent: ` · ${TIME.format(at)}${isEarlier ? " · an earlier call" : ""}` });
  return { box, words, label, stamp };
}
