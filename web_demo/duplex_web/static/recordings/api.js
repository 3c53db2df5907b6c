// Fetches from the recordings' routes. The key stays in memory and travels in a header, so media come as blobs.

import { askForKey } from "../view/key-dialog.js";

let key = "";
let asking;

export async function fetchRecordings(path, signal) {
  while (true) {
    const headers = key ? { Authorization: `Bearer ${key}` } : {};
    const response = await fetch(`v1/recordings${path}`, { method: "POST", headers, signal });
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({}));
    if (error?.code !== "invalid_api_key") throw new Error(error?.message ?? `the server answered ${response.status}`);
    asking ??= askForKey(key && "The server refused that key. A link's secret does not open recordings.").finally(() => (asking = null));
    const typed = await asking;
    if (typed === null) throw new Error("they need the server's key. Reload the page to give it");
    key = typed;
  }
}

/** The URL holds until `signal` aborts. */
export async function mediaUrl(name, file, signal) {
  const blob = await (await fetchRecordings(`/${encodeURIComponent(name)}/${encodeURIComponent(file)}`, signal)).blob();
  signal.throwIfAborted();
  const url = URL.createObjectURL(blob);
  signal.addEventListener("abort", () => URL.revokeObjectURL(url));
  return url;
}
