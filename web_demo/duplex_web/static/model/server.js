// Whether the server takes calls. `status` is that of /health, or "absent" if there was no answer.

const isDown = (status) => ["draining", "absent", "failed"].includes(status);

export function followServer(state, event, before) {
  const { server } = state;
  if (state.call && !before.call) return { ...state, server: { ...server, status: "unknown", wasAway: false, hasRestarted: false } };
  if ((event.error ?? event).code === "server_stopping") return { ...state, server: { ...server, status: "draining", wasAway: true } };
  if (event.type !== "health.checked") return;
  // A server that said it was stopping, and is now silent, has done just that.
  const status = event.status === "absent" && server.status === "draining" ? "draining" : event.status;
  const run = event.run ?? server.run;
  if (status === server.status && run === server.run) return;
  const hasRestarted = server.hasRestarted || (server.status !== "unknown" && server.run !== null && run !== server.run);
  const call = isDown(status) && !state.call?.session ? null : state.call;
  return { ...state, call, server: { status, run, hasRestarted, wasAway: server.wasAway || isDown(status) } };
}
