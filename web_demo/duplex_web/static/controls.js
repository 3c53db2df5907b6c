// Turns what the user does into events.

import { canChooseSpeaker } from "./call/sound.js";
import { canStop, isMuted } from "./model/shown.js";
import { byId, onPress } from "./view/element.js";
import { BOXES } from "./view/page.js";
import { DEVICE_KINDS } from "./view/settings.js";

export function wireControls(store, video, stopReply) {
  const { dispatch } = store;
  const choose = (name, value) => dispatch({ type: "user.chose", name, value });

  onPress(byId("call"), () => dispatch({ type: store.state.call ? "user.hung_up" : "user.started" }));
  onPress(byId("stop"), () => canStop(store.state) && stopReply());
  byId("mute").addEventListener("click", () => dispatch({ type: isMuted(store.state) ? "user.unmuted" : "user.muted" }));
  addEventListener("pagehide", () => dispatch({ type: "user.hung_up" }));

  for (const [box, input] of Object.entries(BOXES)) {
    const typed = () => dispatch({ type: "user.typed", box, text: input.value.toWellFormed() });
    input.addEventListener("input", typed);
    typed(); // before the page had loaded, or before a reload
  }
  for (const [form, type] of Object.entries({ typing: "user.sent", watching: "user.watched" })) {
    byId(form).addEventListener("submit", (submission) => {
      submission.preventDefault();
      dispatch({ type });
    });
  }
  const instruct = () => dispatch({ type: "user.instructed" });
  BOXES.instructions.addEventListener("blur", instruct);
  instruct();

  for (const kind of Object.keys(DEVICE_KINDS)) byId(kind).addEventListener("change", ({ target }) => choose(kind, target.value));
  byId("voice-name").addEventListener("change", ({ target }) => choose("voice", target.value));
  byId("audiooutput").parentElement.hidden = !canChooseSpeaker;

  const pick = () => (store.state.choices.source === "file" ? byId("file").click() : video.share());
  byId("source").querySelector("[value=screen]").parentElement.hidden = !navigator.mediaDevices?.getDisplayMedia;
  byId("source").addEventListener("click", ({ target, detail }) => {
    if (target.type !== "radio") return;
    choose("source", target.value);
    // Arrow keys pass over these choices, so only a pointer opens their dialog at once.
    if (detail === 1 && ["screen", "file"].includes(target.value)) pick();
  });
  onPress(byId("choose"), pick);
  byId("file").addEventListener("change", ({ target }) => {
    const [file] = target.files;
    target.value = "";
    if (file) video.playFile(file);
  });
  byId("pause").addEventListener("click", () => video.togglePause());
  byId("restart").addEventListener("click", () => video.restart());
}
