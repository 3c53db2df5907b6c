import assert from "node:assert/strict";
import { test } from "node:test";

import { CONNECT, HANG_UP, SESSION, START, added, done, error, event, health, item, play, playOn, reply, send, typed, watch, watching } from "./events.mjs";
import { captionsOf, floorOf, hintOf, instructionsStatusOf, isMuted, pictureOf, requestsOf, sourceOf, wantedDevice, watchStatusOf, watchTroubleOf } from "./events.mjs";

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
  assert.equal(told(playOn(refused, event("user.sent"))), "");
});

test("instructions are in force only once the server says so, and clearing them restores the server's", () => {
  const instruct = (text) => [typed("instructions", text), event("user.instructed")];
  const session = (type, instructions) => event(type, { session: { ...SESSION, instructions }, can_see: true, can_hear: true });
  const asked = play(instruct("Be brief."), event("user.started"), session("session.created", "Usual."), CONNECT);
  assert.equal(instructionsStatusOf(asked), "Sending…");
  const refused = playOn(asked, error("agent_is_private", "instructions"));
  assert.match(instructionsStatusOf(refused), /Not taken/);
  assert.match(told(refused), /yours were not taken/);
  assert.equal(told(playOn(refused, instruct(""))), "");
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

test("an instruction is added once, and stays in its box if it is one too many", () => {
  assert.equal(play(START, watch("A cat"), watch("A cat ")).watches.length, 1);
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
  assert.deepEqual([running.findings.length, kinds(cancelling)], [31, ["duplex.task.cancel"]]);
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
  const blind = play(START, event("device.video", { video: { name: "Camera" } }), event("session.created", { session: SESSION, can_see: false, can_hear: true }));
  assert.deepEqual([pictureOf(blind), wantedDevice(blind, "videoinput")], ["This agent cannot see video", null]);
  assert.doesNotMatch(hintOf(blind), /sees/);
  assert.equal(sourceOf(playOn(blind, HANG_UP)), "camera");
});

test("an agent that cannot hear asks for typing", () => {
  const deaf = play(START, event("session.created", { session: SESSION, can_see: true, can_hear: false }));
  assert.deepEqual([floorOf(deaf), wantedDevice(deaf, "audioinput")], ["typing", null]);
  assert.doesNotMatch(hintOf(deaf), /Talk/);
  const unheard = [event("conversation.item.input_audio_transcription.failed"), done("failed", [], { error: { code: "no_recognizer" } })];
  assert.match(told(playOn(deaf, event("user.unmuted"), unheard)), /cannot hear. Type/);
});

test("a model that refuses a watch's pictures is said not to see, whenever the watch fails", () => {
  const failing = play(START, watching(["1", "A cat", "failing"]));
  assert.match(watchTroubleOf(failing, failing.watches[0]), /nothing will be noticed/);
  const blind = playOn(failing, error("media_limit_exceeded", null, "server_error"));
  for (const words of [watchTroubleOf(blind, blind.watches[0]), pictureOf(blind)]) assert.match(words, /cannot see pictures/);
  const on = playOn(blind, watching(["1", "A cat"]));
  assert.doesNotMatch(pictureOf(on), /cannot see/);
  assert.match(pictureOf(playOn(on, watching(["1", "A cat", "failing"]))), /cannot see/);
});

test("refused instructions stay as typed, and can be cancelled or asked for again", () => {
  const asked = play(watch("A cat"), watch("A dog"), START);
  const refused = playOn(asked, requestsOf(asked).map((each) => error("unsupported_content", each.event_id)), watching());
  assert.deepEqual(refused.watches.map(({ instruction }) => instruction), ["A cat", "A dog"]);
  assert.deepEqual([statuses(refused), kinds(refused), refused.drafts.watch], [["Not taken", "Not taken"], [], ""]);
  assert.match(watchTroubleOf(refused, refused.watches[0]), /cannot be watched for: why/);
  assert.deepEqual(statuses(playOn(refused, event("user.cancelled", { id: refused.watches[0].id }))), ["Not taken"]);
  assert.deepEqual(statuses(playOn(refused, watch("A cat"))), ["Not taken", "Sending…"]);
  assert.equal(kinds(playOn(refused, HANG_UP, START)).length, 2);
});

test("the page asks for no name that the server may give, and drops its copy of the agent's instruction", () => {
  const state = play(START, watching(["1", "A dog"]), HANG_UP, START, watch("A cat"));
  const [dog, cat] = requestsOf(state).map(({ name }) => name);
  for (const name of [dog, cat]) assert.doesNotMatch(name, /^\d+$/);
  const doubled = playOn(state, watching(["1", "A dog"], [dog, "A dog"], [cat, "A cat"]));
  assert.deepEqual(requestsOf(doubled).map(({ type, name }) => [type, name]), [["duplex.watch.cancel", dog]]);
});

test("one instruction's alerts never push out another's", () => {
  const alert = (id, name) => event("duplex.alert", { alert_id: id, watch: name });
  const flood = Array.from({ length: 150 }, (_, id) => alert(id, "2"));
  const { findings } = play(START, watching(["1", "A fall"], ["2", "Anything"]), alert("fall", "1"), flood);
  assert.deepEqual([findings.length, findings.at(-1).instruction], [31, "A fall"]);
});

test("the agent's own ninth instruction blames neither the page nor a model", () => {
  const full = play(START, watching(...[..."12345678"].map((name) => [name, name])));
  const ninth = playOn(full, error("too_many_watches", null), done("failed", [], { error: { code: "too_many_watches" } }));
  assert.equal(told(ninth), "The agent follows at most 8 instructions. Cancel one first.");
  assert.doesNotMatch(told(playOn(full, error("invalid_value", null))), /this page sent/);
  assert.match(told(playOn(full, error("invalid_value", "voice"))), /this page sent/);
});

test("a reply shows only once it has words", () => {
  assert.deepEqual(captionsOf(play(START, added("a", "assistant"))), []);
  assert.deepEqual(texts(captionsOf(play(START, reply("a", "So")))), ["So"]);
});

test("a hang-up leaves a task's result unknown, and marks an alert whose clip had not come", () => {
  const alert = (id) => event("duplex.alert", { alert_id: id, image: "frame" });
  const task = event("duplex.task.updated", { task_id: "t", state: "running" });
  const { findings } = play(START, alert("a"), event("duplex.alert.clip", { alert_id: "a", video: "clip" }), alert("b"), task, HANG_UP);
  assert.deepEqual(findings.map(({ state, missesClip }) => state ?? missesClip), ["unknown", true, undefined]);
  assert.match(pictureOf(play()), /when you press Start/);
});

test("a reply may have gone unheard in a stall over WebRTC, but not over a WebSocket", () => {
  const stalled = (link) => play(START, event("call.progressed", { phase: "connected", link }), reply("a", "So"), event("call.quality", { isPoor: true }));
  assert.deepEqual(["WebRTC", "WebSocket"].map((link) => stalled(link).captions[0].mayBeUnheard), [true, false]);
});

test("an instruction that fails alone says nothing of the others", () => {
  const state = play(START, watching(["1", "A door"], ["2", "An oven", "failing"]));
  assert.deepEqual(statuses(state), ["On", "Watching is failing"]);
  assert.match(watchTroubleOf(state, state.watches[1]), /this one/);
});

test("a reply that is still playing when the call ends was cut off", () => {
  const ended = (plays) => play(START, reply("a", "Once."), done("completed", [item("a", "assistant", "Once.")]), event("call.playing", { plays }), HANG_UP);
  assert.deepEqual([true, false].map((plays) => ended(plays).captions[0].ending), ["call_ended", "completed"]);
});

test("words typed during a spoken turn come before it, as in the history", () => {
  const speech = event("input_audio_buffer.speech_started", { item_id: "spoken" });
  const state = play(START, speech, added("typed", "user", "No, three."), added("spoken", "user", "Two tickets."));
  assert.deepEqual(texts(captionsOf(state)), ["No, three.", "Two tickets."]);
});
