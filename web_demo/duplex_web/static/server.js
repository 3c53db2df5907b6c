// Whether the server is there, and its models are ready.

import { Problem, dismiss, notify } from "./notices.js";

const LOADING = "The models are still loading. The first run downloads them, which can take a few minutes.";
const ABSENT = "The server cannot be reached. Check that duplex serve is running, and press Start.";

/** Resolves when the models are warm, or `wanted()` turns false. Throws a Problem if they never will be. */
export async function modelsReady(wanted = () => true) {
  try {
    while (wanted()) {
      const health = await fetch("health", { cache: "no-store", signal: AbortSignal.timeout(15000) })
        .then((response) => response.json())
        .catch(() => null);
      if (health?.status === "ok") return;
      if (health?.status === "failed") throw new Problem(`The models did not start: ${health.error}`);
      if (health?.status !== "loading") throw new Problem(ABSENT);
      notify("loading", LOADING, "warning");
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  } finally {
    if (wanted()) dismiss("loading");
  }
}
