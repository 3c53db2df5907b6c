// Any order of the user's actions, the server's answers, drops and failures.

import assert from "node:assert/strict";
import { test } from "node:test";

import { CONNECT, HANG_UP, added, done, error, event, health, item, play, playOn, reply, send, watch, watching } from "./events.mjs";
import { canStop, floorOf, isConnected, requestsOf, wantedDevice, watchStatusOf } from "./events.mjs";

const [SEEDS, STEPS] = [200, 150];
const SECRET = "http://models.test (SomeError)";

function pickerFor(seed) {
  return (options) => options[Math.floor(((seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32) * options.length)];
}

/** The server's answer to the oldest request. */
function answer(state, isRefused) {
  const [request] = isConnected(state) ? requestsOf(state) : [];
  if (!request) return [];
  if (isRefused) return error("invalid_value", request.event_id);
  const others = state.watches.filter((each) => each.state && each.name !== request.name).map((each) => [each.name, each.instruction]);
  if (request.type === "duplex.text.send") return added(request.item_id, "user", request.text);
  return watching(...others, ...(request.instruction ? [[request.name, request.instruction]] : []));
}

function nextEvents(state, step, pick) {
  const failure = { type: "server_error", code: "model_error", message: SECRET };
  const open = state.captions.find(({ role, isOpen }) => role === "assistant" && isOpen);
  const anytime = [
    () => event(pick(["user.started", "user.started", "user.muted", "user.unmuted"])),
    () => send(`message-${step}.`),
    () => !state.drafts.watch && watch(`watch-${step}.`),
    () => event("user.cancelled", { id: pick(state.watches)?.id }),
    () => event("user.dismissed", { topic: pick(Object.keys(state.notices)) }),
    () => event("user.chose", { name: "source", value: pick(["camera", "file", "off"]) }),
    () => health(pick(["ok", "ok", "ok", "loading", "draining", "absent"]), pick(["first", "second"])),
  ];
  const inACall = [
    () => CONNECT,
    () => event("call.progressed", { phase: state.call.session ? "reconnecting" : "devices" }),
    () => event(pick(["device.microphone.failed", "device.video.failed"]), { text: "It failed." }),
    () => pick([HANG_UP, event("call.failed", { code: "lost" }), event("duplex.call.ended"), error("server_stopping")]),
  ];
  const connected = [
    () => answer(state, false),
    () => answer(state, false),
    () => answer(state, pick([false, true])),
    () => event("call.quality", { isPoor: pick([true, false]) }),
    () => event("duplex.thinking.updated", { thinking: pick([true, false]) }),
    () => event("input_audio_buffer.speech_started", { item_id: `turn-${step}` }),
    () => (open ? done("completed", [item(open.id, "assistant", open.text)]) : reply(`reply-${step}`, "Words.")),
    () => [event("error", { error: failure }), done("failed", [], { error: failure })],
    () => event("duplex.task.updated", { task_id: "task", title: "Work", state: pick(["running", "done"]) }),
  ];
  const events = pick([...anytime, ...(state.call ? inACall : []), ...(isConnected(state) ? connected : [])])() || [];
  // The user types after what the box holds.
  return [events].flat().map((each) => (each.box === "message" ? { ...each, text: `${state.drafts.message} ${each.text}` } : each));
}

function check(before, events, state, messages) {
  const everywhere = [...state.captions, ...state.unsent, { text: state.drafts.message }].map(({ text }) => text).join(" ");
  for (const message of messages) assert.equal(everywhere.split(message).length - 1, 1, `${message} is on the page once`);
  for (const list of [[...state.captions, ...state.unsent], state.watches, state.findings]) {
    assert.equal(new Set(list.map(({ id }) => id)).size, list.length, "ids are unique");
  }
  if (!events.some(({ type }) => /^user\.(chose|muted|unmuted)$/.test(type))) assert.deepEqual(state.choices, before.choices);
  assert.ok(!JSON.stringify(state.notices).includes(SECRET));
  if (!isConnected(state) || state.call.isPoor) {
    assert.match(floorOf(state), /off|devices|connecting|poor/);
    assert.ok(state.watches.every((each) => watchStatusOf(state, each) !== "On"));
  }
  if (state.call) return;
  assert.deepEqual([state.unsent, canStop(state), wantedDevice(state, "audioinput"), wantedDevice(state, "videoinput")], [[], false, null, null]);
  assert.ok(!state.captions.some(({ isOpen }) => isOpen) && state.findings.every((task) => /done|unknown/.test(task.state)));
  const [again, fresh] = [state, { ...play(), choices: state.choices }].map((each) => playOn(each, event("user.started")));
  assert.deepEqual([again.call, again.stages], [fresh.call, fresh.stages], "a call starts clean");
}

test("nothing typed is lost or doubled, choices are the user's, and nothing outlasts its call", () => {
  for (let seed = 1; seed <= SEEDS; seed++) {
    const [pick, messages] = [pickerFor(seed * 7919), []];
    let state = play();
    for (let step = 0; step < STEPS; step++) {
      const [before, events] = [state, nextEvents(state, step, pick)];
      if (events.some(({ type }) => type === "user.sent")) messages.push(`message-${step}.`);
      state = playOn(before, events);
      try {
        check(before, events, state, messages);
      } catch (cause) {
        throw new Error(`seed ${seed}, step ${step}: ${JSON.stringify(events)}: ${cause.message}`, { cause });
      }
    }
  }
});
