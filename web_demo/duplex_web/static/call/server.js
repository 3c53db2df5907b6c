// Asks how the server is, and keeps asking while it takes no calls.

import { ask } from "./access.js";

const ANSWER_MS = 10000;
const AGAIN_MS = 1000;
const STATUSES = ["ok", "loading", "unavailable", "draining", "failed"];

let again;

export async function checkHealth(dispatch) {
  const response = await fetch("health", { cache: "no-store", signal: AbortSignal.timeout(ANSWER_MS) }).catch(() => null);
  const health = await response?.json().catch(() => null);
  const status = STATUSES.includes(health?.status) ? health.status : "absent"; // a proxy may answer in its place
  dispatch({ type: "health.checked", status, run: response?.headers.get("Duplex-Run") });
  clearTimeout(again);
  if (status === "ok") listVoices(dispatch, "");
  else again = setTimeout(checkHealth, AGAIN_MS, dispatch);
}

/** A server that wants a key refuses until a call has its secret. */
export async function listVoices(dispatch, secret) {
  const voices = await ask("GET", "voices", secret).catch(() => null);
  if (voices) dispatch({ type: "call.voices", voices });
}
