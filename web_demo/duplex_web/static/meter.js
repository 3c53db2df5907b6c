// Measures both voices while there is a call. Levels change too fast to be state, and are drawn as they come.

import { drawLevels } from "./view/stage.js";
import { STEP_MS, VOICED } from "./view/timeline.js";

const HANGOVER_MS = 600; // about as long as a reply stays paused after a voice

/** Returns a function that stops it. */
export function startMeter(sound, timeline, dispatch) {
  let voicedUntil = 0;
  const timer = setInterval(() => {
    const levels = { user: sound.level("user"), agent: sound.level("agent") };
    if (levels.user > VOICED) voicedUntil = performance.now() + HANGOVER_MS;
    dispatch({ type: "device.voiced", isVoiced: performance.now() < voicedUntil });
    drawLevels(levels);
    timeline.record(levels);
  }, STEP_MS);
  return () => {
    clearInterval(timer);
    drawLevels({ user: 0, agent: 0 });
  };
}
