// A recording as one list in order of time: what was said, tool calls, tasks, alerts and failures.

import { TASK_STATES, recordedFailure } from "../model/wording.js";

const SPEAKERS = { user: "Caller", assistant: "Agent", system: "System" };
const ENDINGS = { interrupted: "interrupted", cancelled: "cut off", failed: "failed" };

/** Each has `kind`, `label`, `start`, `end`, `text` and `notes`, and may have `unheard`, `result`, `files` and `stages`. */
export function entriesOf({ transcript, events }) {
  const parts = transcript.flatMap((line) => line.item.content.map((part) => ({ ...part, at: line.start })));
  const results = new Map(parts.filter((part) => part.type === "tool_result").map((part) => [part.call_id, part]));
  const index = (type, key) => new Map(events.filter((event) => event.type === type).map((event) => [event[key], event]));
  const [endings, timings, tasks] = [index("reply_ended", "item_id"), index("reply_timed", "reply_id"), index("task_changed", "task_id")];

  const said = transcript.filter(({ item }) => item.role in SPEAKERS).map(({ item, start, end, is_deleted }) => {
    const ending = endings.get(item.id);
    const stages = timings.get(ending?.reply_id)?.stages;
    return {
      kind: item.role,
      label: SPEAKERS[item.role],
      start,
      end,
      stages,
      text: item.content.map((part) => part.text ?? "").join(" ").trim(),
      unheard: ending?.unheard,
      files: item.content.filter((part) => part.type === "image").map((part) => part.file),
      notes: [stages && `after ${delayOf(stages).toFixed(2)} s`, ENDINGS[ending?.status], is_deleted && "deleted"],
    };
  });
  const calls = parts.filter((part) => part.type === "tool_call").map(({ call_id: id, name, arguments: given, at }) => {
    const [task, result] = [tasks.get(id), results.get(id)];
    const end = task?.t ?? result?.at ?? at;
    const notes = [TASK_STATES[task?.state]?.label.toLowerCase()];
    return { kind: "tool", label: task ? "Task" : "Tool", start: at, end, text: `${name} ${given}`, result: result?.text ?? task?.result, notes };
  });
  const others = events.map(noteOf).filter(Boolean);
  return [...said.filter(({ text, files }) => text || files.length), ...calls, ...others].sort((a, b) => a.start - b.start);
}

export function delayOf(stages) {
  return Object.values(stages).reduce((sum, seconds) => sum + seconds, 0);
}

export function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

function noteOf(event) {
  const note = (kind, label, text, files = []) => ({ kind, label, start: event.t, end: event.t, text, files, notes: [] });
  if (event.type === "alert") return note("alert", "Alert", event.text, event.file ? [event.file] : []);
  if (event.type === "watch_changed") return note("system", "Watching", event.instruction ?? "Stopped");
  if (event.type === "hung_up") return note("system", "Agent", "Hung up");
  if (event.type === "failure") return note("failure", "Failure", recordedFailure(event.error.code));
}
