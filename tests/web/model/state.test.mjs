import assert from "node:assert/strict";
import { test } from "node:test";

import { CONNECT, HANG_UP, SESSION, START, added, done, error, event, health, item, play, playOn, reply, send, typed, watch, watching } from "./events.mjs";
import { floorOf, instructionsStatusOf, isMuted, pictureOf, requestsOf, sourceOf, wantedDevice, watchStatusOf } from "./events.mjs";

const texts = (list) => list.map(({ text }) => text);
const told = (state) => texts(Object.values(state.notices)).join(" ");
const statuses = (state) => state.watches.map((each) => watchStatusOf(state, each));
const kinds = (state) => requestsOf(state).map(({ type }) => type);

test("a mute in a call ends with it, and one before a call lasts until it is undone", () => {
  assert.equal(isMuted(play(START, event("user.muted"), HANG_UP, START)), false);
  assert.equal(isMuted(play(event("user.muted"), send("Hi."), HANG_UP, START)), true);
  assert.equal(isMuted(play(event("user.muted"), START, event("user.unmuted"), HANG_UP)), false);
});

test("a typed call wants no device until the user asks for it", () => {
  const state = play(send("Hi."), CONNECT);
  assert.deepEqual([wantedDevice(state, "audioinput"), wantedDevice(state, "videoinput"), sourceOf(state)], [null, null, "off"]);
  assert.equal(wantedDevice(playOn(state, event("user.unmuted")), "audioinput"), "");
  assert.equal(wantedDevice(playOn(state, event("user.chose", { name: "source", value: "camera" })), "videoinput"), "");
  assert.equal(sourceOf(playOn(state, HANG_UP)), "camera");
});

test("a chosen device is used again once it is plugged back in", () => {
  const listed = (...ids) => event("device.listed", { devices: ids.map((id) => ({ kind: "audioinput", id })) });
  const unplugged = play(listed("usb"), event("user.chose", { name: "audioinput", value: "usb" }), START, listed());
  assert.equal(wantedDevice(unplugged, "audioinput"), "");
  assert.equal(wantedDevice(playOn(unplugged, listed("usb")), "audioinput"), "usb");
});

test("the floor follows the server's events, and a poor connection outranks them", () => {
  const steps = [
    [event("input_audio_buffer.speech_started", { item_id: "a" }), "user"],
    [[event("input_audio_buffer.speech_stopped", { item_id: "a" }), added("a", "user")], "listening"],
    [event("duplex.thinking.updated", { thinking: true }), "thinking"],
    [[reply("b", "So"), event("duplex.thinking.updated", { thinking: false })], "agent"],
    [event("device.voiced", { isVoiced: true }), "both"],
    [event("call.quality", { isPoor: true }), "poor"],
    [event("call.progressed", { phase: "reconnecting" }), "reconnecting"],
    [[CONNECT, done("cancelled", [])], "listening"],
  ];
  let state = play(START);
  for (const [events, floor] of steps) assert.equal(floorOf((state = playOn(state, events))), floor);
});

test("what changes nothing gives the same state, so that nothing is drawn", () => {
  const state = play(START);
  const idle = [event("duplex.pong"), event("response.output_audio.delta"), event("call.quality", { isPoor: false }), health("ok")];
  assert.equal(playOn(state, idle), state);
});

test("a sound with no words, an idle turn and a reply that never sounded leave no caption", () => {
  const noise = ["started", "stopped"].map((step) => event(`input_audio_buffer.speech_${step}`, { item_id: "a" }));
  const idle = [event("input_audio_buffer.timeout_triggered", { item_id: "b" }), added("b", "user")];
  const unheard = [event("duplex.response.unheard", { item_id: null, text: "Hello." }), done("cancelled", [])];
  assert.deepEqual(play(START, noise, idle, unheard, added("c", "assistant"), done("cancelled", [])).captions, []);
});

test("the server's transcript has the last word on a reply", () => {
  const ended = play(START, reply("a", "One two"), done("completed", [item("a", "assistant", "One two three")]));
  assert.deepEqual(texts(ended.captions), ["One two three"]);
  const [cut] = playOn(ended, event("conversation.item.retrieved", { item: item("a", "assistant", "One") })).captions;
  assert.deepEqual([cut.text, cut.unheard], ["One", " two three"]);
});

test("hanging up cuts off a reply and drops a draft, and only a call with captions leaves a break", () => {
  const draft = [event("input_audio_buffer.speech_started", { item_id: "b" }), event("conversation.item.input_audio_transcription.delta", { item_id: "b", delta: "Wai" })];
  const state = play(START, reply("a", "Once"), draft, HANG_UP, START, HANG_UP, START);
  assert.deepEqual(state.captions.map(({ role, ending }) => [role, ending]), [["assistant", "call_ended"], ["break", undefined]]);
});

test("a message is asked for until it is confirmed, and goes back to the box if it is refused", () => {
  const state = play(START, send("One."), send("Two."), typed("message", "Thr"));
  const [first, second] = requestsOf(state);
  const after = playOn(state, added(first.item_id, "user", "One."), error("duplicate_item_id", first.event_id));
  assert.deepEqual([requestsOf(after), told(after)], [[second], ""]);
  const refused = playOn(after, error("invalid_value", second.event_id));
  assert.deepEqual([refused.drafts.message, requestsOf(refused)], ["Two. Thr", []]);
  assert.match(told(refused), /back in the box/);
});

test("instructions are in force only once the server says so, and clearing them restores the server's", () => {
  const instruct = (text) => [typed("instructions", text), event("user.instructed")];
  const session = (type, instructions) => event(type, { session: { ...SESSION, instructions } });
  const asked = play(instruct("Be brief."), event("user.started"), session("session.created", "Usual."), CONNECT);
  assert.equal(instructionsStatusOf(asked), "Sending…");
  assert.match(instructionsStatusOf(playOn(asked, error("agent_is_private", "instructions"))), /Not taken/);
  const taken = playOn(asked, session("session.updated", "Be brief."));
  assert.equal(instructionsStatusOf(taken), "In force");
  assert.equal(requestsOf(playOn(taken, instruct("")))[0].session.instructions, "Usual.");
});

test("a watch shows the server's state, and is asked for again in the next call", () => {
  const asked = play(watch("A cat"), START);
  const [{ name }] = requestsOf(asked);
  assert.deepEqual(statuses(asked), ["Sending…"]);
  const on = playOn(asked, watching([name, "A cat", "waiting_for_video"], ["door", "The door", "failing"]));
  assert.deepEqual([statuses(on), kinds(on)], [["Waiting for video", "Watching is failing"], []]);
  assert.equal(told(playOn(on, error("model_error", null, "server_error"))), "");
  const later = playOn(on, event("user.cancelled", { id: on.watches[0].id }), HANG_UP);
  assert.deepEqual(statuses(later), ["Begins with the call"]);
  assert.deepEqual(requestsOf(playOn(later, START)).map((each) => [each.name, each.instruction]), [["door", "The door"]]);
});

test("an instruction is added once, and stays in its box if it is refused or is one too many", () => {
  const asked = play(START, watch("A cat"), watch("A cat "));
  const refused = playOn(asked, error("invalid_value", requestsOf(asked)[0].event_id));
  assert.deepEqual([refused.watches, refused.drafts.watch], [[], "A cat"]);
  const full = play([..."123456789"].map(watch));
  assert.deepEqual([new Set(full.watches.map(({ name }) => name)).size, full.drafts.watch], [8, "9"]);
  assert.match(told(full), /at most 8/);
  assert.equal(told(playOn(full, event("user.cancelled", { id: full.watches[0].id }))), "");
});

test("an alert stays with its own instruction when another takes the name", () => {
  const alert = event("duplex.alert", { alert_id: "x", watch: "1", text: "A cat." });
  const state = play(START, watching(["1", "A cat"]), alert, watching(["1", "A dog"]), event("duplex.alert.clip", { alert_id: "x", video: "clip" }));
  const [{ watch: id, instruction, clip }] = state.findings;
  assert.deepEqual([id === state.watches[0].id, instruction, clip], [false, "A cat", "clip"]);
});

test("a task that ends as it is cancelled gives no error, and a running one outlasts a flood of alerts", () => {
  const task = (state) => event("duplex.task.updated", { task_id: "t", title: "Work", state });
  const alerts = Array.from({ length: 150 }, (_, id) => event("duplex.alert", { alert_id: id, watch: null }));
  const running = play(START, task("running"), alerts);
  const cancelling = playOn(running, event("user.cancelled", { id: running.findings.at(-1).id }));
  assert.deepEqual([running.findings.length, kinds(cancelling)], [101, ["duplex.task.cancel"]]);
  assert.equal(told(playOn(cancelling, task("done"), error("task_not_found", requestsOf(cancelling)[0].event_id))), "");
});

test("a server that stops is followed until it is back", () => {
  const steps = [
    [error("server_stopping", null, "server_error"), /is restarting/],
    [health("absent"), /is restarting/],
    [health("loading", "second"), /has restarted, and is loading/],
    [health("ok", "second"), /has restarted, and is back/],
    [[event("user.started"), health("ok", "third")], /^$/],
    [[event("call.failed", { code: "lost" }), health("absent"), health("ok", "third")], /was lost.* The server is back/],
  ];
  let state = play(START);
  for (const [events, words] of steps) assert.match(told((state = playOn(state, events))), words);
});

test("a notice that was dismissed stays away until its cause comes again", () => {
  const dismissed = play(health("absent"), event("user.dismissed", { topic: "server" }), health("absent"));
  assert.equal(told(dismissed), "");
  assert.match(told(playOn(dismissed, event("user.started"), health("absent"))), /cannot be reached/);
});

test("the apology for a turn that was not recognized does not blame the reply", () => {
  const failed = done("failed", [], { error: { code: "model_error" } });
  const deaf = play(START, error("model_error", null, "server_error"), event("conversation.item.input_audio_transcription.failed"), failed);
  assert.match(told(deaf), /could not be recognized/);
  assert.match(told(playOn(deaf, error("model_error", null, "server_error"), failed)), /could not answer/);
});

test("an agent that cannot see is not said to", () => {
  const blind = play(START, event("device.video", { video: { name: "Camera" } }), event("session.created", { session: SESSION, can_see: false }));
  assert.equal(pictureOf(blind), "This agent cannot see video");
});
