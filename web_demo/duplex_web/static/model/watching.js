// The standing instructions, and the alerts and tasks, newest first. Instructions outlast a call.
// A watch's `state` is the server's, or null until this call's server has taken it. One that it refused has that `error`.

import { changed, without } from "./lists.js";

export const MOST_WATCHES = 8;
const MOST_FINDINGS_EACH = 30;

export function followWatching(state, event, before) {
  const { watches, findings, drafts, serial } = state;
  if (before.call && !state.call) return close(state);
  switch (event.type) {
    case "user.watched": {
      const instruction = drafts.watch.trim();
      const others = watches.filter((watch) => !watch.error || watch.instruction !== instruction);
      if (!instruction || others.length >= MOST_WATCHES) return;
      const isKnown = others.some((watch) => watch.instruction === instruction && !watch.isCancelled);
      if (isKnown) return { ...state, drafts: { ...drafts, watch: "" } };
      const id = `watch_${serial}`; // also its name, as the server's own names are numbers
      const watch = { id, name: id, instruction, state: null };
      return { ...state, watches: [...others, watch], drafts: { ...drafts, watch: "" }, serial: serial + 1 };
    }
    case "user.cancelled": {
      const mayBeInForce = state.call?.session && !watches.find(({ id }) => id === event.id)?.error;
      return {
        ...state,
        watches: mayBeInForce ? changed(watches, event.id, () => ({ isCancelled: true })) : without(watches, event.id),
        findings: changed(findings, event.id, (task) => (task.state === "running" ? { state: "cancelling" } : {})),
      };
    }
  }
  if (!state.call) return;
  switch (event.type) {
    case "duplex.watch.updated":
      return inForce(state, event.watches);
    case "duplex.alert": {
      const watch = watches.find(({ name }) => name === event.watch);
      const { alert_id: id, text, image } = event;
      return found(state, event, { id, kind: "alert", text, image, watch: watch?.id, instruction: watch?.instruction });
    }
    case "duplex.alert.clip":
      return { ...state, findings: changed(findings, `${state.calls}_${event.alert_id}`, () => ({ clip: event.video })) };
    case "duplex.task.updated":
      return found(state, event, { id: event.task_id, kind: "task", text: event.title, state: event.state, result: event.result });
    case "error":
      return refused(state, event.error);
  }
}

function inForce(state, listed) {
  let { serial } = state;
  const taken = listed.map((now) => {
    const known = state.watches.find((watch) => watch.name === now.name && (!watch.state || watch.instruction === now.instruction));
    return { ...(known ?? { id: `watch_${serial++}` }), ...now };
  });
  const waiting = state.watches.filter((watch) => !watch.state && !listed.some(({ name }) => name === watch.name));
  // An agent may add in each call what the page has carried over, and nothing should be told twice.
  const agents = taken.filter(({ id, name, isCancelled }) => name !== id && !isCancelled).map(({ instruction }) => instruction);
  const once = taken.map((watch) => (watch.name === watch.id && agents.includes(watch.instruction) ? { ...watch, isCancelled: true } : watch));
  return { ...state, watches: [...once, ...waiting], serial };
}

/** An instruction that was refused stays, to say why. One that could not be cancelled was gone already. */
function refused(state, error) {
  const watch = state.watches.find(({ id }) => [id, `cancel_${id}`].includes(error.event_id));
  if (!watch) return;
  const watches = watch.isCancelled ? without(state.watches, watch.id) : changed(state.watches, watch.id, () => ({ error }));
  return { ...state, watches };
}

/** The server's ids are unique only within a call. */
function found(state, { at }, finding) {
  const id = `${state.calls}_${finding.id}`;
  const news = { ...finding, id, serversId: finding.id, call: state.calls };
  const isKnown = state.findings.some((each) => each.id === id);
  const findings = isKnown ? changed(state.findings, id, () => news) : [{ ...news, at }, ...state.findings];
  return { ...state, findings: newest(findings, state.watches) };
}

/** Each instruction has its own allowance. So have the tasks, and all other alerts together. */
function newest(findings, watches) {
  const counts = {};
  return findings.filter((finding) => {
    const group = watches.some(({ id }) => id === finding.watch) ? finding.watch : finding.kind;
    counts[group] = (counts[group] ?? 0) + 1;
    return counts[group] <= MOST_FINDINGS_EACH || isRunning(finding);
  });
}

export function isFailing({ watches }) {
  return watches.some(({ state }) => state === "failing");
}

export function isRunning({ state }) {
  return state === "running" || state === "cancelling";
}

/** The next call's server numbers its instructions from 1 again, so no number is carried over. */
function close(state) {
  const watches = state.watches
    .filter(({ isCancelled }) => !isCancelled)
    .map(({ id, name, instruction }) => ({ id, name: /^\d+$/.test(name) ? id : name, instruction, state: null }));
  const findings = state.findings.map((finding) => {
    if (isRunning(finding)) return { ...finding, state: "unknown" };
    return finding.image && !finding.clip ? { ...finding, missesClip: true } : finding;
  });
  return { ...state, watches, findings };
}
