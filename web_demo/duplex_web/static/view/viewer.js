// Shows a frame, or plays a clip, over the page.

import { byId, element, onPress } from "./element.js";

const [dialog, title, holder] = ["viewer", "viewer-title", "viewed"].map(byId);

dialog.addEventListener("close", () => dialog.open || holder.replaceChildren());

export function frameButton(src, text) {
  const button = element("button", "", { type: "button", className: "frame", ariaLabel: `Open the frame: ${text}` });
  button.append(element("img", "", { src, alt: "" }));
  return onPress(button, () => show(element("img", "", { src, alt: text }), text));
}

export function playClip(src, text) {
  const clip = element("video", "", { src, controls: true, autoplay: true, muted: true, playsInline: true, ariaLabel: text });
  clip.onerror = () => clip.replaceWith(element("p", "This browser cannot play the clip."));
  show(clip, text);
}

function show(media, text) {
  title.textContent = text;
  holder.replaceChildren(media);
  dialog.showModal();
}
