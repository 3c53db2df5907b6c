// The standing instructions, and the alerts and tasks, newest first. Instructions outlast a call.
// A watch's `state` is the server's, or null until this call's server has taken it.

import { changed, handedBack, without } from "./lists.js";

export const MOST_WATCHES = 8;
const MOST_FINDINGS = 100;

export function followWatching(state, event, before) {
  const { watches, findings, drafts, serial } = state;
  if (before.call && !state.call) return close(state);
  switch (event.type) {
    case "user.watched": {
      const instruction = drafts.watch.trim();
      if (!instruction || watches.length >= MOST_WATCHES) return;
      const isKnown = watches.some((watch) => watch.instruction === instruction && !watch.isCancelled);
      if (isKnown) return { ...state, drafts: { ...drafts, watch: "" } };
      const name = String(Math.max(serial, ...watches.map((watch) => Number.parseInt(watch.name.slice(0, 6)) || 0)) + 1);
      const watch = { id: `watch_${serial}`, name, instruction, state: null };
      return { ...state, watches: [...watches, watch], drafts: { ...drafts, watch: "" }, serial: Number(name) };
    }
    case "user.cancelled":
      return {
        ...state,
        watches: state.call?.session ? changed(watches, event.id, () => ({ isCancelled: true })) : without(watches, event.id),
        findings: changed(findings, event.id, (task) => (task.state === "running" ? { state: "cancelling" } : {})),
      };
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
      return refused(state, event.error.event_id);
  }
}

function inForce(state, listed) {
  let { serial } = state;
  const taken = listed.map((now) => {
    const known = state.watches.find((watch) => watch.name === now.name && (!watch.state || watch.instruction === now.instruction));
    return { ...(known ?? { id: `watch_${serial++}` }), ...now };
  });
  const waiting = state.watches.filter((watch) => !watch.state && !listed.some(({ name }) => name === watch.name));
  return { ...state, watches: [...taken, ...waiting], serial };
}

/** An instruction that was refused goes back to its box. One that could not be cancelled was gone already. */
function refused(state, eventId) {
  const watch = state.watches.find(({ id }) => eventId === id || eventId === `cancel_${id}`);
  if (!watch) return;
  const drafts = handedBack(state.drafts, "watch", watch.isCancelled ? [] : [watch.instruction]);
  return { ...state, watches: without(state.watches, watch.id), drafts };
}

/** The server's ids are unique only within a call. */
function found(state, { at }, finding) {
  const id = `${state.calls}_${finding.id}`;
  const news = { ...finding, id, serversId: finding.id, call: state.calls };
  const isKnown = state.findings.some((each) => each.id === id);
  const findings = isKnown ? changed(state.findings, id, () => news) : [{ ...news, at }, ...state.findings];
  return { ...state, findings: findings.filter((each, index) => index < MOST_FINDINGS || isRunning(each)) };
}

export function isRunning({ state }) {
  return state === "running" || state === "cancelling";
}

function close(state) {
  const watches = state.watches.filter(({ isCancelled }) => !isCancelled).map((watch) => ({ ...watch, state: null }));
  const findings = state.findings.map((finding) => (isRunning(finding) ? { ...finding, state: "cancelled" } : finding));
  return { ...state, watches, findings };
}
