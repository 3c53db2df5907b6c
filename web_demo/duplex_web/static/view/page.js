// Draws the whole page from the state.

import { drawCaptions } from "./captions.js";
import { byId, update } from "./element.js";
import { drawNotices } from "./notices.js";
import { drawSettings } from "./settings.js";
import { drawStage } from "./stage.js";
import { drawWatching } from "./watch.js";

export const BOXES = { message: byId("message"), watch: byId("watch-for"), instructions: byId("instructions") };

export function drawPage(state, dispatch) {
  drawStage(state);
  drawCaptions(state);
  drawWatching(state, (id) => {
    byId("noticed").focus({ preventScroll: true }); // the button that had the focus is about to go
    dispatch({ type: "user.cancelled", id });
  });
  drawSettings(state);
  drawNotices(state.notices, (topic) => dispatch({ type: "user.dismissed", topic }));
  for (const [name, box] of Object.entries(BOXES)) update(box, { value: state.drafts[name] });
}
