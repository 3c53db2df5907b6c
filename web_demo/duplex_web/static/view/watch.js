// Each standing instruction with its alerts, and below them the tasks and the other alerts.

import { watchStatusOf } from "../model/shown.js";
import { isRunning } from "../model/watching.js";
import { LOOKS_FAIL, TASK_FAILED } from "../model/wording.js";
import { byId, drawList, element, onPress, update } from "./element.js";
import { frameButton, playClip } from "./viewer.js";

const TASK_STATES = { running: "Running…", cancelling: "Cancelling…", done: "Done", failed: "Failed", cancelled: "Cancelled" };
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

const [watchList, findingList] = ["watches", "findings"].map(byId);

export function drawWatching(state, cancel) {
  const findings = state.findings.map((finding) => ({ ...finding, isEarlier: finding.call !== state.calls }));
  const watches = state.watches.map((watch) => ({
    ...watch,
    status: watchStatusOf(state, watch),
    alerts: findings.filter((finding) => finding.watch === watch.id),
  }));
  const others = findings.filter((finding) => !watches.some(({ id }) => id === finding.watch));
  drawList(watchList, watches, (watch) => buildWatch(watch, cancel));
  drawList(findingList, others, (finding) => (finding.kind === "task" ? buildTask(finding, cancel) : buildAlert(finding, finding.instruction)));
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
  const draw = ({ instruction, status, alerts, isCancelled = false }) => {
    update(text, { textContent: instruction });
    update(state, { textContent: status });
    update(box.dataset, { status });
    update(why, { textContent: status === "Watching is failing" ? ` · ${LOOKS_FAIL}` : "" });
    update(button, { ariaLabel: `Cancel: ${instruction}`, disabled: isCancelled });
    update(fold, { hidden: alerts.length < 2 });
    update(count, { textContent: `Earlier alerts (${alerts.length - 1})` });
    drawList(newest, alerts.slice(0, 1), buildAlert);
    drawList(earlier, alerts.slice(1), buildAlert);
  };
  return { box, draw };
}

function buildAlert({ text, image }, instruction) {
  const { box, words, label, stamp } = buildEntry("alert", text);
  const button = element("button", "Play clip", { type: "button", ariaLabel: `Play clip: ${text}` });
  let video;
  label.textContent = "Alert";
  if (instruction) words.append(element("p", `For: ${instruction}`, { className: "result", dir: "auto" }));
  if (image) box.prepend(frameButton(image, text));
  box.append(onPress(button, () => playClip(video, text)));
  const draw = (alert) => {
    stamp(alert);
    video = alert.clip;
    update(button, { hidden: !video });
  };
  return { box, draw };
}

function buildTask({ id, text }, cancel) {
  const { box, words, label, stamp } = buildEntry("task", text);
  const outcome = words.appendChild(element("p", "", { className: "result", dir: "auto" }));
  const button = box.appendChild(element("button", "Cancel", { type: "button", ariaLabel: `Cancel: ${text}` }));
  onPress(button, () => cancel(id));
  const draw = (task) => {
    stamp(task);
    update(box.dataset, { state: task.state });
    update(label, { textContent: `Task · ${TASK_STATES[task.state]}` });
    update(outcome, { textContent: { done: task.result, failed: TASK_FAILED }[task.state] ?? "" });
    update(button, { hidden: !isRunning(task), disabled: task.state === "cancelling" });
  };
  return { box, draw };
}

function buildEntry(className, text) {
  const [box, words, label, time] = [element("li", "", { className }), element("div"), element("b"), element("small")];
  words.append(label, time, element("p", text, { dir: "auto" }));
  box.append(words);
  const stamp = ({ at, isEarlier }) => update(time, { textContent: ` · ${TIME.format(at)}${isEarlier ? " · an earlier call" : ""}` });
  return { box, words, label, stamp };
}
