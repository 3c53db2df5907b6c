// The captions, and the typed messages that the server has not confirmed yet.

import { changed, handedBack, without } from "./lists.js";

const MOST_CAPTIONS = 500;
const TRANSCRIPTION = "conversation.item.input_audio_transcription";

export function followConversation(state, event, before) {
  if (before.call && !state.call) return close(state, before.call);
  if (!state.call) return;
  if (!before.call && state.captions.length) {
    state = { ...state, captions: added(state.captions, { id: `call_${state.calls}`, role: "break" }) };
  }
  const { drafts, unsent, serial } = state;
  const refused = event.type === "error" && unsent.find(({ id }) => id === event.error.event_id);
  if (refused) return { ...state, unsent: without(unsent, refused.id), drafts: handedBack(drafts, "message", [refused.text]) };
  if (event.type === "user.sent" && drafts.message.trim()) {
    const message = { id: `typed_${serial}`, role: "user", text: drafts.message.trim(), isWaiting: true };
    return { ...state, unsent: [...unsent, message], drafts: { ...drafts, message: "" }, serial: serial + 1 };
  }
  if (event.type === "duplex.response.timing") state = { ...state, stages: event.stages_ms };
  if (event.type === "conversation.item.added") state = { ...state, unsent: without(unsent, event.item.id) };
  const captions = captionsAfter(state, event);
  return captions ? { ...state, captions } : state;
}

function captionsAfter({ captions, call }, event) {
  const { item, item_id: id } = event;
  const reply = () => captions.findLast(({ role, isOpen }) => role === "assistant" && isOpen);
  switch (event.type) {
    case "input_audio_buffer.speech_started":
      return added(captions, { id, role: "user", text: "", isOpen: true });
    case "input_audio_buffer.timeout_triggered": // the turn that follows is empty, and no transcript will say so
      return added(captions, { id, role: "user", text: "" });
    case "conversation.item.added": {
      if (!["user", "assistant"].includes(item.role)) return;
      const text = textOf(item);
      // A spoken turn joins the history when it ends, so after anything that was typed meanwhile.
      const draft = captions.find((caption) => caption.id === item.id);
      const fresh = { id: item.id, role: item.role, text: "", isOpen: true, ...(call.isPoor && poorOn(call)) };
      const all = added(without(captions, item.id), draft ?? fresh);
      return text ? finished(all, item.id, { text }) : withWords(all, item.id, true);
    }
    case `${TRANSCRIPTION}.delta`:
    case "response.output_audio_transcript.delta":
    case "response.output_text.delta":
      return changed(captions, id, ({ text }) => ({ text: text + event.delta }));
    case `${TRANSCRIPTION}.completed`:
    case `${TRANSCRIPTION}.failed`:
      return finished(captions, id, { text: event.transcript ?? "" });
    case "input_audio_buffer.speech_stopped": // if it held words after all, its item follows
    case "conversation.item.deleted":
      return withWords(captions, id);
    case "duplex.response.timing":
      return changed(captions, reply()?.id, () => ({ delay: Object.values(event.stages_ms).reduce((sum, ms) => sum + ms, 0) }));
    case "duplex.response.unheard":
      return changed(captions, id, () => ({ unheard: event.text }));
    case "call.quality":
      return event.isPoor && changed(captions, reply()?.id, () => poorOn(call));
    case "call.progressed":
      return event.phase === "reconnecting" && changed(captions, reply()?.id, () => ({ ...poorOn(call), wasDropped: true }));
    case "response.done": {
      const { output, status, status_details: details } = event.response;
      const said = output.find((each) => each.id === reply()?.id);
      return finished(captions, reply()?.id, { text: said ? textOf(said) : "", ending: details?.reason ?? status });
    }
    case "conversation.item.retrieved":
      return changed(captions, item.id, ({ text, unheard = "" }) => {
        const rest = text.slice(textOf(item).length);
        return rest ? { text: textOf(item), unheard: rest + unheard, ending: "turn_detected" } : {};
      });
    case "duplex.recalled":
      return event.image && added(captions, { id: event.event_id, role: "recalled", text: event.text, image: event.image });
  }
}

/** A WebSocket delays what it cannot deliver, and WebRTC loses it. */
function poorOn({ link }) {
  return { wasPoor: true, mayBeUnheard: link === "WebRTC" };
}

/** Words that were only a draft never stay, and no typed message is lost. */
function close(state, { plays }) {
  const playing = plays && state.captions.findLast(({ role }) => role === "assistant");
  const captions = state.captions
    .filter(({ isOpen, role, text }) => !isOpen || (role === "assistant" && text))
    .map((caption) => (caption.isOpen || (caption === playing && caption.ending === "completed") ? { ...caption, isOpen: false, ending: "call_ended" } : caption));
  if (captions.at(-1)?.role === "break") captions.pop();
  const texts = state.unsent.map(({ text }) => text);
  return { ...state, captions, unsent: [], drafts: handedBack(state.drafts, "message", texts) };
}

function added(captions, caption) {
  return [...captions.slice(1 - MOST_CAPTIONS), caption];
}

function finished(captions, id, change) {
  return withWords(changed(captions, id, () => ({ ...change, isOpen: false })), id);
}

/** Drops that caption if it has no words, unless it `mayGetSome`. */
function withWords(captions, id, mayGetSome = false) {
  return captions.filter((each) => each.id !== id || each.text || each.unheard || (mayGetSome && each.isOpen));
}

function textOf({ content }) {
  return content.map((part) => part.text ?? part.transcript ?? "").join("");
}
