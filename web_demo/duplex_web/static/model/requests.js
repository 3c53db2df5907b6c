// What the server should be told, and has not confirmed. Sending any of it again after a drop does no harm.

export function requestsOf({ call, choices, unsent, watches, findings }) {
  const { instructions, voice } = choices;
  const update = (id, session) => ({ type: "session.update", event_id: id, session: { type: "realtime", ...session } });
  return [
    (instructions || (call.session.instructions ?? "") !== call.usualInstructions) &&
      update("instructions", { instructions: instructions || call.usualInstructions }),
    voice && update("voice", { audio: { output: { voice } } }),
    ...watches.map(({ id, name, instruction, state, error, isCancelled }) => {
      if (isCancelled) return { type: "duplex.watch.cancel", event_id: `cancel_${id}`, name };
      return !state && !error && { type: "duplex.watch.add", event_id: id, name, instruction };
    }),
    ...findings
      .filter(({ state }) => state === "cancelling")
      .map(({ id, serversId }) => ({ type: "duplex.task.cancel", event_id: `cancel_${id}`, task_id: serversId })),
    ...unsent.map(({ id, text }) => ({ type: "duplex.text.send", event_id: id, item_id: id, text })),
  ].filter(Boolean);
}
