// All that the page knows. `next` is pure: a state and an event in, a state out, and the same one if nothing changed.
// An event is the server's, or the page's own: `user.*`, `call.*`, `device.*` and `health.checked`.

import { followCall } from "./call.js";
import { followConversation } from "./conversation.js";
import { followNotices } from "./notices.js";
import { followServer } from "./server.js";
import { followWatching } from "./watching.js";

export const INITIAL = {
  choices: { muted: false, source: "camera", audioinput: "", videoinput: "", audiooutput: "", voice: "", instructions: "" },
  drafts: { message: "", watch: "", instructions: "" },
  devices: [],
  voices: [],
  video: null,
  server: { status: "unknown", run: null, wasAway: false, hasRestarted: false },
  call: null,
  calls: 0,
  stages: null,
  captions: [],
  unsent: [],
  watches: [],
  findings: [],
  notices: {},
  serial: 0,
};

export function next(state, event) {
  const parts = [followCall, followServer, followConversation, followWatching, followNotices];
  return parts.reduce((soFar, follow) => follow(soFar, event, state) ?? soFar, state);
}
